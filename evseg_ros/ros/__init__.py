"""What the nodes, the simulated cell and the client share of ROS."""
