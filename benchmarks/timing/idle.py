"""Measures the share of a core that the nodes take without a driver, and how soon they start."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from timing.bench import Bench, print_table
from timing.clips import scan_and_rest
from timing.live import NODES_CORE, OWN_CORE, LiveHarness, Process, cpu_seconds, running_nodes
from timing.playback import Playback, scan_playback

SETTLING_S, IDLE_S = 4, 6
ROWS = {"segnet": "segnet", "egmm": "egmm"}


def share_of_core(process: Process, wait: Callable[[float], None]) -> str:
    wait(SETTLING_S)
    before_s = cpu_seconds(process)
    wait(IDLE_S)
    return f"{(cpu_seconds(process) - before_s) / IDLE_S:.1%}"


def idle_row(mode: str, playback: Playback) -> list[object]:
    with closing(LiveHarness(playback)) as harness:
        started_ns = time.time_ns()
        with running_nodes({"mode": mode}, [NODES_CORE]) as process:
            harness.watched.append(process)
            harness.play_until_masks()
            start_s = (harness.masks_ns[0][1] - started_ns) / 1e9
            harness.play(SETTLING_S)
            silent = share_of_core(process, harness.wait)
            harness.driver.withdraw()
            harness.skip_missed_steps()
            with_tf = share_of_core(process, partial(harness.play, fault="silence"))
            gone = share_of_core(process, harness.wait)
        with running_nodes({"mode": mode}, [NODES_CORE]) as process:
            harness.watched = [process]
            return [
                f"`{mode}`",
                start_s,
                silent,
                with_tf,
                gone,
                share_of_core(process, harness.wait),
            ]


def report(bench: Bench) -> None:
    playback = scan_playback(scan_and_rest(bench))
    os.sched_setaffinity(0, {OWN_CORE})
    shares = (
        "Driver silent but alive",
        "Driver stopped, TF at 80 Hz",
        "Both stopped",
        "No driver yet",
    )
    rows = (idle_row(mode, playback) for mode in bench.choose(ROWS))
    print_table("Without input", ["Mode", "Start to first mask, s", *shares], rows)
