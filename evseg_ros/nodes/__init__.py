"""The ROS 2 nodes that run on the robot."""
