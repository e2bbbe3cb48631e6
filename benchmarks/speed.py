"""Times evseg_ros beside its alternatives, and prints the tables of docs/performance.md."""

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path

from evseg_ros.errors import run_program
from timing.bench import Bench

PARTS = "runs", "decoding", "ros", "answers", "idle", "commands", "learning"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=(*PARTS, "sam"), default=PARTS)
    parser.add_argument("--rows", nargs="+", default=(), help="names from those parts' ROWS")
    parser.add_argument("--rounds", type=int, default=3, help="of the whole runs and the peers")
    parser.add_argument("--peers", type=Path, help="an environment with requirements/peers.txt")
    parser.add_argument("--work", type=Path, default=Path("out/benchmark"), help="keeps the clips")
    parser.add_argument("--seed", type=int, default=100, help="of the simulated scenes")
    options = parser.parse_args()
    os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "29"}
    peers = options.peers and options.peers.resolve()
    bench = Bench(options.work.resolve(), peers, options.seed, options.rows, options.rounds)
    # All parts are imported before any work, since rclpy's wheels restart Python on import.
    for part in [import_module(f"timing.{name}") for name in options.only]:
        bench.in_subprocess(part.report)
    return 0


if __name__ == "__main__":
    sys.exit(run_program("speed", main))
