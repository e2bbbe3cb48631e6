"""Models the DAVIS346, adds real noise to its output, and writes that output as a driver's bag."""
