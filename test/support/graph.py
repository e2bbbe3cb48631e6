"""This process's side of a ROS graph: a stand-in driver and a subscriber, on real DDS."""

import signal
import subprocess
import sys
import time
from collections import defaultdict
from importlib import import_module
from itertools import count

import numpy as np
import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from evseg_ros.sensor.definitions import header, image, serialise
from evseg_ros.windows.synchronizer import Synchronizer
from support.streams import arrival_us, demo_start, shifted
from support.wire import IMAGE

DIAGNOSTICS = "diagnostic_msgs/msg/DiagnosticArray"
NODES = sys.executable, "-m", "evseg_ros.nodes.main"

_TIMEOUT_S = 40


def message_type(name):
    package, folder, kind = name.split("/")
    return getattr(import_module(f"{package}.{folder}"), kind)


def pixels(image, dtype):
    return np.frombuffer(image.data, dtype).reshape(image.height, image.width, -1).squeeze()


def stamp_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def mask_message(stamp_ns, labels):
    return serialise(IMAGE, image(header(stamp_ns, "camera"), labels, "mono8"))


def warnings(diagnostics):
    return " ".join(status.message for array in diagnostics for status in array.status)


def values(diagnostics, name):
    """The newest of that node, or none yet."""
    found = [status for array in diagnostics for status in array.status if status.name == name]
    return {each.key: each.value for each in found[-1].values} if found else {}


def offer(graph, driver, reliable=None):
    """The driver's publishers, by topic. By default they are as reliable as the real one's."""
    are_events_reliable = driver.name != "libcaer" if reliable is None else reliable
    return {
        driver.events_topic: graph.publisher(
            driver.events_topic, driver.events_type, are_events_reliable
        ),
        driver.frames_topic: graph.publisher(driver.frames_topic, IMAGE, reliable is not False),
    }


def connect(graph, driver):
    publishers = offer(graph, driver)
    graph.wait_until(lambda: all(p.get_subscription_count() for p in publishers.values()))
    # Matching is not mutual at the same instant.
    graph.spin_for(0.5)
    return publishers


def play(graph, publishers, driver, items, masks, mirror=None):
    """Waits for each window that is due, so that even a slow computer drops none."""
    mirror, due = mirror or Synchronizer(live=True), len(masks)
    for item in items:
        topic, _, raw = driver.message(item)
        publishers[topic].publish(raw)
        due += len(list(mirror.push(item)))
        graph.wait_until(lambda due=due: len(masks) >= due)


def endless(items=None):
    """The demo's first 0.3 s over and over, on one clock."""
    for lap in count():
        yield from shifted(items or demo_start(), 300_000 * lap)


def stream_until(graph, publishers, driver, items, condition):
    """At about the pace of the sensor."""
    deadline, last_us = time.monotonic() + _TIMEOUT_S, None
    for item in items:
        topic, _, raw = driver.message(item)
        publishers[topic].publish(raw)
        graph.spin_for(min(max(arrival_us(item) - (last_us or 0), 0), 25_000) / 1e6)
        last_us = arrival_us(item)
        if condition():
            return
        assert time.monotonic() < deadline, graph.log
    raise AssertionError(graph.log)


class Graph:
    """`process` is the newest that was started. All share one log."""

    def __init__(self, log_path):
        self.node = rclpy.create_node("tester")
        self.received = defaultdict(list)
        self.process, self._processes, self._clients = None, [], {}
        self._log_path = log_path
        log_path.touch()

    @property
    def log(self):
        return self._log_path.read_text()

    def start(self, *ros_arguments, program=NODES, **parameters):
        settings = [
            part for name, value in parameters.items() for part in ("-p", f"{name}:={value}")
        ]
        self.run(*program, "--ros-args", *ros_arguments, *settings)

    def run(self, *command, env=None):
        with self._log_path.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        self._processes.append(self.process)

    def call(self, service, kind, **fields):
        if service not in self._clients:
            self._clients[service] = self.node.create_client(message_type(kind), service)
            self.wait_until(self._clients[service].service_is_ready)
            # A reply that is sent before the server has matched this client is lost.
            self.spin_for(1)
        reply = self._clients[service].call_async(message_type(kind).Request(**fields))
        self.wait_until(reply.done)
        return reply.result()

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
            assert all(each.poll() is None for each in self._processes), self.log
            assert time.monotonic() < deadline, self.log
            rclpy.spin_once(self.node, timeout_sec=0.002)

    def interrupt(self, process=None):
        process = process or self.process
        self._processes.remove(process)
        process.send_signal(signal.SIGINT)
        return process.wait(_TIMEOUT_S)

    def close(self):
        while self._processes:
            self.interrupt(self._processes[-1])
        self.node.destroy_node()
