"""Answers a planner's requests, and runs a pick loop. It imports neither ROS nor a simulator."""
