"""Simulates a wrist camera, a gripper, the parts that it picks, and a calibration board."""
