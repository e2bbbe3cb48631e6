"""What a Python planner needs to run `picking.loop` over ROS 2."""
