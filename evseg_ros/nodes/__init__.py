"""The two ROS 2 lifecycle nodes that run on the robot: `synchronizer` and `inference`.

They only connect the pipeline to ROS. `process.py` starts both in one process. To follow an event,
read these files in order:

1. `subscriptions.py` receives the driver's message as bytes.
2. `driver.py` decodes it with `evseg_ros.sensor`.
3. `sources.py` cuts the events into windows with `evseg_ros.windows`.
4. `synchronizer.py` passes each window to the other node.
5. `inputs.py` receives the window there, and queues it in `backlog.py`.
6. `inference.py` runs `Pipeline.step` on it, and publishes the masks and grasps.

`planner_server.py` answers a planner's requests from those results.
"""
