"""A robot cell with a wrist camera: a scan, a single pick, and a calibration board."""
