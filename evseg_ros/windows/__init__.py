"""Cuts the decoded events and frames into 25 ms windows, and filters each window's events.

The data comes from `evseg_ros.sensor`. Read `window.py` first, for what a window is and how it
becomes an event frame or a voxel grid. Then read `synchronizer.py`. It sends each event through
`timeline.py`, which repairs timestamps, then `cutter.py`, which closes windows, and then
`filters.py`. The finished window goes to `Pipeline.step` in `evseg_ros/pipeline.py`.

On the robot, `messages.py` carries each window from one node to the other.
"""
