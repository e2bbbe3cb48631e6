"""Decodes driver messages and recordings into events, frames, calibration and transforms.

An event enters the program here, and nothing in this package imports ROS. Read `data.py` first, for
the types that every source is decoded into. Then read `messages.py`, which takes a serialised ROS
message and passes its events to `packets.py` or `event_array.py`, and its pixels to `images.py`.
The decoded events go on to `evseg_ros.windows`.

`recordings.py` opens bags and aedat4 files, and `camera.py` reads a camera without a driver.
`rig.py` holds the calibration and the TF history that grasps in metres need.
"""
