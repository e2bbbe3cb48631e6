"""Turns the pipeline's results into ROS messages, pictures and files, without importing ROS.

A grasp leaves the program here. Read `topics.py` first, which lists every topic. `messages.py` then
builds those messages from a `Result`, for the nodes and for bags alike, and `replies.py` builds the
replies to a planner. `folder.py` writes the results of `evseg run`, and `page.py` writes the HTML
reports.
"""
