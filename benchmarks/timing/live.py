"""Runs the nodes in processes of their own, with a stand-in driver and a subscriber in this one."""

import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image

from evseg_ros.errors import EvsegError
from evseg_ros.resources import shipped_file
from evseg_ros.sensor.messages import header_stamp_ns
from timing.faulty_driver import FaultyDriver
from timing.playback import STEP_US, Playback, demo_playback

Process = subprocess.Popen[bytes]
OWN_CORE, *_, NODES_CORE = sorted(os.sched_getaffinity(0)) * 2
_PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"


@contextmanager
def running_nodes(
    parameters: dict[str, str], cores: Sequence[int] = (), log: Path = Path(os.devnull)
) -> Iterator[Process]:
    command = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
    command += [sys.executable, "-m", "evseg_ros.nodes.main", "--ros-args"]
    for name, value in ({"support_frame": "base_link"} | parameters).items():
        command += ["-p", f"{name}:={value}"]
    plain = {name: value for name, value in os.environ.items() if name != _PROFILE}
    with log.open("w") as file, subprocess.Popen(command, env=plain, stderr=file) as nodes:
        try:
            yield nodes
        finally:
            nodes.send_signal(signal.SIGCONT)
            nodes.send_signal(signal.SIGINT)


def cpu_seconds(process: Process) -> float:
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


class LiveHarness:
    """A node that plays the driver's part, and listens to the nodes under test.

    `masks_ns` has the stamp and the arrival time of each mask with objects, and `steps_ns` the time
    at which each of the driver's steps began. `counts` has each node's newest diagnostics.
    """

    def __init__(self, playback: Playback | None = None) -> None:
        if not rclpy.ok():
            os.environ[_PROFILE] = str(shipped_file("config/fastdds.xml"))
            rclpy.init()
        self.node = rclpy.create_node("stand")
        self.driver = FaultyDriver(self.node, playback or demo_playback())
        self.counts: dict[str, dict[str, str]] = defaultdict(dict)
        self.masks_ns: list[tuple[int, int]] = []
        self.steps_ns: list[int] = []
        self.node.create_subscription(Image, "/evseg/masks", self._take_mask, 10)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._take_counts, 10)
        self.watched: list[Process] = []
        self._due: float | None = None

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            rclpy.spin_once(self.node, timeout_sec=left)
        for process in self.watched:
            if process.poll() is not None:
                raise EvsegError(f"the nodes ended with status {process.returncode}")

    def play(self, seconds: float, fault: str = "") -> None:
        for _ in range(max(1, round(seconds * 1e6 / STEP_US))):
            self._due = (self._due or time.monotonic()) + STEP_US / 1e6
            self.wait(self._due - time.monotonic())
            self.steps_ns.append(time.time_ns())
            self.driver.step(fault)

    def skip_missed_steps(self) -> None:
        """Lets `play` go on from now, where it would otherwise catch up."""
        self._due = None

    def play_until_masks(self) -> None:
        while not self.masks_ns:
            self.play(0.1)

    def close(self) -> None:
        self.node.destroy_node()

    def _take_mask(self, mask: Image) -> None:
        if np.frombuffer(mask.data, np.uint16).any():
            self.masks_ns.append((header_stamp_ns(mask.header), time.time_ns()))

    def _take_counts(self, message: DiagnosticArray) -> None:
        for status in message.status:
            self.counts[status.name.split("/")[-1]] = {
                pair.key: pair.value for pair in status.values
            }
