"""Answers a planner's requests, and runs a pick loop. It imports neither ROS nor a simulator.

Open `loop.py` first. It scans along `paths`, and drives a robot through `interfaces`. What it gets
when it asks for grasps is defined in `answers`.

Open `picker.py` next, which gives those answers. It plans each object's grasps with `offers`, and
asks `contents` whether anything is left in the workspace. While nothing can be taken, `rescans`
chooses where to scan next.
"""
