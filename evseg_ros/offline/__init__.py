"""What never runs on the robot: simulation, training, labelling, evaluation and calibration."""
