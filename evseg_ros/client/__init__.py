"""The client classes with which a Python planner runs `picking.loop` over ROS 2.

They run in the planner's process, and take a grasp from the inference node to the arm. Read
`perceiver.py` first, which asks the node for grasps. `moveit.py` and `gripper.py` then move a real
arm and its jaws, and `cell.py` moves the simulated ones.
"""
