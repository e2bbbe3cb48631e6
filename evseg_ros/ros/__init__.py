"""The rclpy helpers that the nodes, the simulated cell and the planner's client share.

`context.py` starts and stops ROS, and `poses.py` converts poses. No event passes through here.
"""
