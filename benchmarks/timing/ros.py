"""The nodes over DDS at 2 M events/s: on one core, with the driver and subscriber on another."""

import os
import time
from contextlib import ExitStack, closing
from itertools import starmap
from pathlib import Path

import numpy as np

from evseg_ros.nodes.outputs import message_class
from evseg_ros.output.topics import RESULTS
from timing.bench import EGMM, SEGNET, SLIM, Bench, memory_mb, print_table
from timing.faulty_driver import STEP_US
from timing.live import Process, Stand, running_nodes

SETTLING_S, TIMED_S, IDLE_S = 2, 20, 6
STARTS = 5
OWN_CORE, *_, NODES_CORE = sorted(os.sched_getaffinity(0)) * 2
ONE_CORE, SHARED = {"both": [NODES_CORE]}, {"both": [OWN_CORE, NODES_CORE]}
SPLIT = {"synchronizer": [OWN_CORE], "inference": [NODES_CORE]}
# Each with its settings, its topics beside the masks, and the cores of each process.
CASES = (
    ("`segnet`", SEGNET, ["grasps"], ONE_CORE),
    ("Slim `segnet`", SLIM, ["grasps"], ONE_CORE),
    ("`segnet`, with the overlay and markers", SEGNET, ["grasps", "overlay", "markers"], ONE_CORE),
    ("`segnet`, the synchronizer apart, on the driver's core", SEGNET, ["grasps"], SPLIT),
    ("`egmm`", EGMM, ["grasps"], ONE_CORE),
    ("`egmm`, free to use the driver's core too", EGMM, ["grasps"], SHARED),
)


def cpu_seconds(process: Process) -> float:
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in tasks) / 1e9


def latencies_ms(stand: Stand) -> tuple[list[float], int]:
    """From each window's last input to its mask, and how many windows gave none.

    A window ends with a step. Its last input is the next step's packet, which shows that it has.
    """
    step_ns, sent_ns = 1000 * STEP_US, np.array(stand.steps_ns)
    first_ns = (sent_ns - step_ns * np.arange(len(sent_ns))).min()
    stamps_ns, arrivals_ns = np.array(stand.masks_ns).T
    steps = np.rint((stamps_ns - first_ns) / step_ns).astype(int)
    lost = (steps[-1] - steps[0]) // 2 + 1 - len(steps)
    return ((arrivals_ns - sent_ns[steps + 1]) / 1e6).tolist(), int(lost)


def under_load(
    name: str, settings: dict[str, str], topics: list[str], cores: dict[str, list[int]]
) -> list[object]:
    """The share of a core, and the memory, are of the process that runs the network."""
    with closing(Stand()) as stand, ExitStack() as stack:
        for topic in topics:
            kind = message_class(RESULTS[topic].type_name)
            stand.node.create_subscription(kind, f"/evseg/{topic}", lambda _: None, 10, raw=True)
        for nodes, allowed in cores.items():
            process = stack.enter_context(running_nodes(settings | {"nodes": nodes}, allowed))
            stand.watched.append(process)
        stand.play_until_masks()
        stand.play(SETTLING_S)
        stand.masks_ns, before_s = [], cpu_seconds(process)
        stand.play(TIMED_S)
        share = (cpu_seconds(process) - before_s) / TIMED_S
        times_ms, lost = latencies_ms(stand)
        p50, p99 = np.percentile(times_ms, [50, 99]).tolist()
        return [name, p50, p99, lost, f"{share:.0%}", round(memory_mb(process.pid, "VmHWM"))]


def start_s(mode: str) -> float:
    with closing(Stand()) as stand:
        started_ns = time.time_ns()
        with running_nodes({"mode": mode}, [NODES_CORE]) as process:
            stand.watched.append(process)
            stand.play_until_masks()
        return round((stand.masks_ns[0][1] - started_ns) / 1e9, 1)


def idle_share(process: Process) -> str:
    time.sleep(2 * SETTLING_S)
    before_s = cpu_seconds(process)
    time.sleep(IDLE_S)
    return f"{(cpu_seconds(process) - before_s) / IDLE_S:.1%}"


def report(_: Bench) -> None:
    os.sched_setaffinity(0, {OWN_CORE})
    head = "Set-up", "p50 ms", "p99", "Windows lost", "Core", "Peak MB"
    print_table("Over ROS", head, starmap(under_load, CASES))
    for mode in ("segnet", "egmm"):
        print(f"\nStart to first mask, {mode}, s:", *sorted(start_s(mode) for _ in range(STARTS)))
    with running_nodes({}, [NODES_CORE]) as process:
        print(f"\nWith no driver: {idle_share(process)} of a core.")
        with closing(Stand()) as stand:
            stand.watched.append(process)
            stand.play_until_masks()
        print(f"After its driver has stopped: {idle_share(process)}.")
