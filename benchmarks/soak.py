"""Feeds the nodes 2 M events/s over loopback DDS, with a fault every few seconds.

Prints how soon masks came back after each kind of fault, the nodes' memory, and their counters
against what was sent. It exits with 1 if any of those is out of bounds. Freezing the nodes is no
fault of the input, and has no bound.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from endurance import resident_mb
from faulty_driver import FAULTS, PACKET_EVENTS, STEP_US, FaultyDriver
from sensor_msgs.msg import Image

from evseg_ros.resources import shipped_file
from evseg_ros.sensor.messages import header_stamp_ns

CALM_S, FAULT_S = 3.0, 1.0
FROZEN = "nodes frozen"
# These are over as soon as they have happened.
INSTANT = "clock restarts", "clock jumps to now"
MAX_RECOVERY_MS, MAX_MEMORY_GROWTH = 100, 0.05
PARTS = 6


class Soak:
    def __init__(self, nodes: subprocess.Popen[bytes]) -> None:
        self._nodes, self._node = nodes, rclpy.create_node("soak")
        self.driver = FaultyDriver(self._node)
        self.counts: dict[str, dict[str, str]] = defaultdict(dict)
        # Of each mask with objects: its stamp and its arrival.
        self._masks_ns: list[tuple[int, int]] = []
        self._node.create_subscription(Image, "/evseg/masks", self._take_mask, 10)
        self._node.create_subscription(DiagnosticArray, "/diagnostics", self._take_counts, 10)
        while not (self.driver.is_heard and self.counts):
            self.wait(0.5)
        self.wait(1)
        self._due = time.monotonic()

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            rclpy.spin_once(self._node, timeout_sec=left)
        if self._nodes.poll() is not None:
            raise SystemExit(f"the nodes ended with status {self._nodes.returncode}")

    def play(self, seconds: float, fault: str = "") -> None:
        for _ in range(max(1, round(seconds * 1e6 / STEP_US))):
            self._due += STEP_US / 1e6
            self.wait(self._due - time.monotonic())
            self.driver.step(fault)

    def suffer(self, fault: str) -> tuple[float, list[float]]:
        """In ms: from the fault's end to the first mask of a later time, and the ages of the
        masks in the calm that follows.
        """
        if fault == FROZEN:
            self._nodes.send_signal(signal.SIGSTOP)
        self.play(0 if fault in INSTANT else FAULT_S, fault)
        self._nodes.send_signal(signal.SIGCONT)
        self._masks_ns, ended_ns = [], time.time_ns()
        self.play(CALM_S)
        later = [(stamp, arrival) for stamp, arrival in self._masks_ns if stamp > ended_ns]
        recovery_ms = (later[0][1] - ended_ns) / 1e6 if later else float("inf")
        return recovery_ms, [(arrival - stamp) / 1e6 for stamp, arrival in later]

    def _take_mask(self, mask: Image) -> None:
        if np.frombuffer(mask.data, np.uint16).any():
            self._masks_ns.append((header_stamp_ns(mask.header), time.time_ns()))

    def _take_counts(self, message: DiagnosticArray) -> None:
        for status in message.status:
            self.counts[status.name.split("/")[-1]] = {v.key: v.value for v in status.values}


def run(nodes: subprocess.Popen[bytes], minutes: float) -> bool:
    soak, recoveries_ms, ages_ms, memory_mb = Soak(nodes), defaultdict(list), [], []
    soak.play(CALM_S)
    deadline, faults = time.monotonic() + 60 * minutes, cycle((*FAULTS, FROZEN))
    while time.monotonic() < deadline:
        recovery_ms, ages = soak.suffer(fault := next(faults))
        recoveries_ms[fault].append(recovery_ms)
        ages_ms += ages
        memory_mb.append(resident_mb(nodes.pid))
    soak.wait(3)

    print("| Fault | Times | Masks back after, median ms | Worst |\n" + "|---" * 4 + "|")
    for fault, times in recoveries_ms.items():
        print(f"| {fault} | {len(times)} | {np.median(times):.0f} | {max(times):.0f} |")
    late = {name: sum(t > MAX_RECOVERY_MS for t in times) for name, times in recoveries_ms.items()}
    print(f"\nLater than {MAX_RECOVERY_MS} ms:", {name: n for name, n in late.items() if n})
    print("Age of masks, p50 and p99 ms:", *np.percentile(ages_ms, [50, 99]).round(1))
    parts_mb = [float(np.median(part)) for part in np.array_split(memory_mb, PARTS)]
    # Not the spread: the system may take idle pages back.
    growth = max(parts_mb) / parts_mb[0] - 1
    print("MB, by sixths of the run:", *np.round(parts_mb), f"(growth {growth:.1%})")
    print("Most MB:", round(max(memory_mb)))

    counts = soak.counts["synchronizer"]
    fates = {
        fate: int(counts[f"events_{fate}"])
        for fate in ("windowed", "filtered", "dropped", "waiting")
    }
    fates["in lost or damaged packets"] = PACKET_EVENTS * int(counts["packets_lost"])
    missing = soak.driver.events_sent - sum(fates.values())
    print(f"Events sent: {soak.driver.events_sent:,}; unaccounted for: {missing:,}")
    print(*(f"  {fate}: {count:,}" for fate, count in fates.items()), sep="\n")
    print(f"Windows: {counts['windows']}; dropped: {soak.counts['inference']['windows_dropped']}")
    is_late = any(late.get(fault) for fault in FAULTS)
    return not (is_late or missing or growth > MAX_MEMORY_GROWTH)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--mode", choices=("segnet", "egmm"), default="segnet")
    parser.add_argument("--log", type=Path, default=os.devnull, help="for the nodes' output")
    options = parser.parse_args()
    if not 0.5 <= options.minutes <= 24 * 60:
        parser.error("--minutes must be between 0.5 and 1440")

    os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "29"}
    command = [sys.executable, "-m", "evseg_ros.nodes.main", "--ros-args"]
    command += ["-p", f"mode:={options.mode}", "-p", "support_frame:=base_link"]
    with options.log.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as nodes:
        try:
            os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(shipped_file("config/fastdds.xml"))
            rclpy.init()
            return 0 if run(nodes, options.minutes) else 1
        finally:
            nodes.send_signal(signal.SIGCONT)
            nodes.send_signal(signal.SIGINT)


if __name__ == "__main__":
    sys.exit(main())
