"""The picking benchmark: simulated scans, faults of the rig, and a judge of every grasp."""
