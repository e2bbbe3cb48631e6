"""Times a planner's `ask` over DDS, from the end of a scan to the arrival of the reply."""

import json
import os
import time
from contextlib import closing

import numpy as np
from diagnostic_msgs.msg import KeyValue

from evseg_ros.picking.answers import State
from timing.bench import Bench, print_table
from timing.clips import scan_and_rest
from timing.live import NODES_CORE, OWN_CORE, LiveHarness, running_nodes
from timing.playback import STEP_US, DriverStep, Playback, scan_playback

# The nodes start during the first scans, which are not timed.
UNTIMED_SCANS, TIMED_SCANS = 2, 10
REST_STEPS = 80
ROWS = {
    "answers": ("Jaws, one core", "jaws", [NODES_CORE]),
    "answers_shared": ("Jaws, free to use the driver's core too", "jaws", [OWN_CORE, NODES_CORE]),
    "answers_both": ("Jaws and suction, on both cores", "both", [OWN_CORE, NODES_CORE]),
}


def with_rests(playback: Playback) -> Playback:
    """Adds a rest at each end of a scan that goes forth and back."""
    half = len(playback.steps) // 2
    steps: list[DriverStep] = []
    for scan in (playback.steps[:half], playback.steps[half:]):
        steps += scan + scan[-1:] * REST_STEPS
    return playback._replace(steps=steps)


def answer_row(title: str, gripper: str, cores: list[int], playback: Playback) -> list[object]:
    scan_s = (len(playback.steps) // 2 - REST_STEPS) * STEP_US / 1e6
    ends_ns: dict[str, int] = {}
    replies: list[tuple[float, bool]] = []

    def take(reply: KeyValue) -> None:
        if reply.key in ends_ns:
            delay_ms = (time.time_ns() - ends_ns[reply.key]) / 1e6
            replies.append((delay_ms, json.loads(reply.value).get("state") == State.READY.value))

    with (
        closing(LiveHarness(playback)) as harness,
        running_nodes({"gripper": gripper}, cores) as process,
    ):
        harness.watched.append(process)
        requests = harness.node.create_publisher(KeyValue, "/evseg/request", 10)
        harness.node.create_subscription(KeyValue, "/evseg/reply", take, 10)
        for scan in range(UNTIMED_SCANS + TIMED_SCANS):
            requests.publish(KeyValue(key=f"start {scan}", value="start_scan"))
            harness.play(scan_s)
            if scan >= UNTIMED_SCANS:
                ends_ns[str(scan)] = harness.steps_ns[-1]
                requests.publish(KeyValue(key=str(scan), value="ask"))
            harness.play(REST_STEPS * STEP_US / 1e6, "arm at rest")
    delays_ms = [delay_ms for delay_ms, _ in replies] or [np.nan]
    ready = sum(is_ready for _, is_ready in replies)
    return [title, float(np.median(delays_ms)), max(delays_ms), f"{ready} of {TIMED_SCANS}"]


def report(bench: Bench) -> None:
    playback = with_rests(scan_playback(scan_and_rest(bench)))
    os.sched_setaffinity(0, {OWN_CORE})
    head = "Set-up", "Median ms", "Longest", "Answers with grasps"
    print_table("Answers", head, (answer_row(*row, playback) for row in bench.choose(ROWS)))
