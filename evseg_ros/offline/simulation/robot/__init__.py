"""Simulates a robot with a wrist camera: its cell, gripper, scan and calibration board."""
