"""Feeds the nodes 2 M events/s over loopback DDS, with a fault every few seconds.

Prints how soon masks came back after each kind of fault, the nodes' memory, and their counters
against what was sent. It exits with 1 if any of those is out of bounds. Freezing the nodes is no
fault of the input, and has no bound.
"""

import argparse
import os
import signal
import sys
import time
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import numpy as np

from timing.bench import memory_mb
from timing.faulty_driver import FAULTS
from timing.live import LiveHarness, Process, running_nodes
from timing.playback import PACKET_EVENTS

CALM_S, FAULT_S = 3.0, 1.0
FROZEN = "nodes frozen"
# These faults are over as soon as they have happened.
INSTANT = "clock restarts", "clock jumps to now"
MAX_RECOVERY_MS, MAX_MEMORY_GROWTH = 100, 0.05
PARTS = 6


def inject_fault(harness: LiveHarness, nodes: Process, fault: str) -> tuple[float, list[float]]:
    """Plays a fault and a calm period, and returns the recovery time and the masks' ages in ms.

    The recovery time runs from the fault's end to the first mask with a later stamp.
    """
    if fault == FROZEN:
        nodes.send_signal(signal.SIGSTOP)
    harness.play(0 if fault in INSTANT else FAULT_S, fault)
    nodes.send_signal(signal.SIGCONT)
    harness.masks_ns, ended_ns = [], time.time_ns()
    harness.play(CALM_S)
    later = [(stamp, arrival) for stamp, arrival in harness.masks_ns if stamp > ended_ns]
    recovery_ms = (later[0][1] - ended_ns) / 1e6 if later else float("inf")
    return recovery_ms, [(arrival - stamp) / 1e6 for stamp, arrival in later]


def run(nodes: Process, minutes: float) -> bool:
    harness, recoveries_ms, ages_ms, sizes_mb = LiveHarness(), defaultdict(list), [], []
    harness.watched.append(nodes)
    while not (harness.driver.is_heard and harness.counts):
        harness.wait(0.5)
    harness.wait(1)
    harness.play(CALM_S)
    deadline, faults = time.monotonic() + 60 * minutes, cycle((*FAULTS, FROZEN))
    while time.monotonic() < deadline:
        recovery_ms, ages = inject_fault(harness, nodes, fault := next(faults))
        recoveries_ms[fault].append(recovery_ms)
        ages_ms += ages
        sizes_mb.append(memory_mb(nodes.pid))
    harness.wait(3)

    print("| Fault | Times | Masks back after, median ms | Worst |\n" + "|---" * 4 + "|")
    for fault, times in recoveries_ms.items():
        print(f"| {fault} | {len(times)} | {np.median(times):.0f} | {max(times):.0f} |")
    late = {name: sum(t > MAX_RECOVERY_MS for t in times) for name, times in recoveries_ms.items()}
    print(f"\nLater than {MAX_RECOVERY_MS} ms:", {name: n for name, n in late.items() if n})
    print("Age of masks, p50 and p99 ms:", *np.percentile(ages_ms, [50, 99]).round(1))
    parts_mb = [float(np.median(part)) for part in np.array_split(sizes_mb, PARTS)]
    # Growth is measured from the first part and not the smallest, as the system may take idle pages
    # back.
    growth = max(parts_mb) / parts_mb[0] - 1
    print("MB, by sixths of the run:", *np.round(parts_mb), f"(growth {growth:.1%})")
    print("Most MB:", round(max(sizes_mb)))

    counts = harness.counts["synchronizer"]
    fates = {
        fate: int(counts[f"events_{fate}"])
        for fate in ("windowed", "filtered", "dropped", "waiting")
    }
    fates["in lost or damaged packets"] = PACKET_EVENTS * int(counts["packets_lost"])
    missing = harness.driver.events_sent - sum(fates.values())
    print(f"Events sent: {harness.driver.events_sent:,}; unaccounted for: {missing:,}")
    print(*(f"  {fate}: {count:,}" for fate, count in fates.items()), sep="\n")
    print(
        f"Windows: {counts['windows']}; dropped: {harness.counts['inference']['windows_dropped']}"
    )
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
    with running_nodes({"mode": options.mode}, log=options.log) as nodes:
        return 0 if run(nodes, options.minutes) else 1


if __name__ == "__main__":
    sys.exit(main())
