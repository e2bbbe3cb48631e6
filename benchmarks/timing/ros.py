"""Times the nodes over DDS at 2 M events/s, with the driver and the subscriber on another core."""

import os
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

from evseg_ros.nodes.outputs import message_class
from evseg_ros.output.topics import RESULTS
from timing.bench import EGMM, SEGNET, SLIM, Bench, memory_mb, print_table
from timing.clips import scan_and_rest
from timing.live import NODES_CORE, OWN_CORE, LiveHarness, cpu_seconds, running_nodes
from timing.playback import STEP_US, Playback, scan_playback

SETTLING_S, TIMED_S = 2, 20
ONE_CORE, SHARED = {"both": [NODES_CORE]}, {"both": [OWN_CORE, NODES_CORE]}
SPLIT = {"synchronizer": [OWN_CORE], "inference": [NODES_CORE]}


class NodeSetup(NamedTuple):
    """One way to run the nodes.

    `topics` are subscribed to beside the masks, and `cores` has the cores that each process may
    use.
    """

    title: str
    settings: dict[str, str]
    topics: tuple[str, ...] = ("grasps",)
    cores: dict[str, list[int]] = ONE_CORE


ROWS = {
    "segnet": NodeSetup("`segnet`", SEGNET),
    "egmm": NodeSetup("`egmm`", EGMM),
    "small": NodeSetup("`segnet`, with `large_model: none`", SEGNET | {"large_model": "none"}),
    "slim": NodeSetup("Slim `segnet`", SLIM),
    "video": NodeSetup(
        "`segnet`, with the overlay and markers", SEGNET, ("grasps", "overlay", "markers")
    ),
    "split": NodeSetup(
        "`segnet`, the synchronizer apart, on the driver's core", SEGNET, cores=SPLIT
    ),
    "shared": NodeSetup("`egmm`, free to use the driver's core too", EGMM, cores=SHARED),
}


def latencies_ms(harness: LiveHarness) -> tuple[list[float], int]:
    """Returns the time from each window's last input to its mask, and how many windows gave none.

    A window ends with a step. Its last input is the next step's packet, which shows the end.
    """
    step_ns, sent_ns = 1000 * STEP_US, np.array(harness.steps_ns)
    first_ns = (sent_ns - step_ns * np.arange(len(sent_ns))).min()
    stamps_ns, arrivals_ns = np.array(harness.masks_ns).T
    steps = np.rint((stamps_ns - first_ns) / step_ns).astype(int)
    lost = (steps[-1] - steps[0]) // 2 + 1 - len(steps)
    return ((arrivals_ns - sent_ns[steps + 1]) / 1e6).tolist(), int(lost)


def under_load(setup: NodeSetup, playback: Playback) -> list[object]:
    """Measures one row. Its share of a core and its memory are those of the network's process."""
    with closing(LiveHarness(playback)) as harness, ExitStack() as stack:
        best: list[bytes] = []
        for topic, callback in (
            *((topic, lambda _: None) for topic in setup.topics),
            ("best_grasp", best.append),
        ):
            kind = message_class(RESULTS[topic].type_name)
            harness.node.create_subscription(kind, f"/evseg/{topic}", callback, 10, raw=True)
        for nodes, allowed in setup.cores.items():
            process = stack.enter_context(running_nodes(setup.settings | {"nodes": nodes}, allowed))
            harness.watched.append(process)
        harness.play_until_masks()
        harness.play(SETTLING_S)
        best.clear()
        harness.masks_ns, before_s = [], cpu_seconds(process)
        harness.play(TIMED_S)
        share = (cpu_seconds(process) - before_s) / TIMED_S
        times_ms, lost = latencies_ms(harness)
        p50, p99 = np.percentile(times_ms, [50, 99]).tolist()
        peak_mb = round(memory_mb(process.pid, "VmHWM"))
        return [
            setup.title,
            p50,
            p99,
            lost,
            f"{len(best) / len(times_ms):.0%}",
            f"{share:.0%}",
            peak_mb,
        ]


def report(bench: Bench) -> None:
    playback = scan_playback(scan_and_rest(bench))
    os.sched_setaffinity(0, {OWN_CORE})
    head = "Set-up", "p50 ms", "p99", "Windows lost", "With a grasp", "Core", "Peak MB"
    print_table("Over ROS", head, (under_load(setup, playback) for setup in bench.choose(ROWS)))
