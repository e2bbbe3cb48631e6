"""The checks behind `evseg doctor` that need no running ROS graph.

`install.py` checks the libraries and the model, and `recording.py` checks a recording.
`evseg_ros/nodes/inspection.py` checks the live graph, and `evseg_ros/cli/doctor.py` prints all
three.
"""
