"""Runs the simulated cell as a ROS 2 node. It needs MuJoCo, but not PyTorch."""
