"""This process's side of a ROS graph: a stand-in driver and a subscriber, on real DDS."""

import signal
import subprocess
import sys
import time
from collections import defaultdict
from importlib import import_module

import numpy as np
import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

_TIMEOUT_S = 40


def message_type(name):
    package, _, kind = name.split("/")
    return getattr(import_module(f"{package}.msg"), kind)


def pixels(image, dtype):
    return np.frombuffer(image.data, dtype).reshape(image.height, image.width, -1).squeeze()


def stamp_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


class Graph:
    def __init__(self, log_path):
        self.node = rclpy.create_node("tester")
        self.received = defaultdict(list)
        self.process = None
        self._log_path = log_path

    @property
    def log(self):
        return self._log_path.read_text()

    def start(self, *ros_arguments, **parameters):
        settings = [
            part for name, value in parameters.items() for part in ("-p", f"{name}:={value}")
        ]
        self.run(
            sys.executable, "-m", "evseg_ros.nodes.main", "--ros-args", *ros_arguments, *settings
        )

    def run(self, *command):
        with self._log_path.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def listen(self, topic, kind="sensor_msgs/msg/Image"):
        self.node.create_subscription(message_type(kind), topic, self.received[topic].append, 200)
        return self.received[topic]

    def publisher(self, topic, kind, reliable=True, latched=False):
        durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        return self.node.create_publisher(
            message_type(kind),
            topic,
            QoSProfile(depth=1000, reliability=reliability, durability=durability),
        )

    def spin_for(self, seconds):
        deadline = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() >= deadline)

    def wait_until(self, condition):
        deadline = time.monotonic() + _TIMEOUT_S
        while not condition():
            assert self.process.poll() is None, self.log
            assert time.monotonic() < deadline, self.log
            rclpy.spin_once(self.node, timeout_sec=0.002)

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(_TIMEOUT_S)

    def close(self):
        if self.process and self.process.poll() is None:
            self.interrupt()
        self.node.destroy_node()
