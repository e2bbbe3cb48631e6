"""Judges every grasp from simulated scans, with and without faults of the rig."""
