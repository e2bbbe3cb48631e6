"""Picks simulated objects in closed loop, and prints tables for docs/grasps.md."""

import argparse
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from evseg_ros.simulation.opengl import open_opengl

if TYPE_CHECKING:
    from evseg_ros.evaluation.picking import Outcome

# The squared Mahalanobis distance that 95% of errors in three dimensions stay under.
CHI_SQUARED_95 = 7.81


def try_scene(assets: Path, modes: list[str], count: int, seed: int) -> dict[str, "Outcome"]:
    # MuJoCo chooses its OpenGL as it is imported.
    open_opengl()
    from evseg_ros.evaluation.picking import run_trials
    from evseg_ros.simulation.assets import Assets

    return run_trials(Assets.find(assets, held_out=True), count, seed, modes)


def print_tables(rows: dict[str, list["Outcome"]]) -> None:
    print("| Scene | Method | Lifted | Otherwise |\n" + "|---" * 4 + "|")
    for name, outcomes in rows.items():
        counts = Counter(each.fate for each in outcomes)
        lifted = counts.pop("lifted", 0)
        rest = ", ".join(f"{n} {fate}" for fate, n in counts.most_common())
        print(f"| {name} | {lifted} of {len(outcomes)} | {rest} |")
    columns = "Scene | Method | Located | Sideways | Height | Width | Yaw | In the 95% ellipsoid"
    print(f"\n| {columns} |\n" + "|---" * 8 + "|")
    for name, outcomes in rows.items():
        everyone = list(chain.from_iterable(each.errors for each in outcomes))
        if located := [each for each in everyone if each]:
            errors = np.abs(located) * (1000, 1000, 1000, 1, 1)
            medians, tails = np.nanpercentile(errors[:, :4], [50, 90], axis=0)
            cells = " | ".join(f"{a:.1f} ({b:.0f})" for a, b in zip(medians, tails, strict=True))
            within = np.mean(errors[:, 4] < CHI_SQUARED_95)
            print(f"| {name} | {len(located) / len(everyone):.0%} | {cells} | {within:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path, help="as for `evseg simulate`")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--objects", type=int, nargs="+", default=[1, 6])
    parser.add_argument("--modes", nargs="+", default=["segnet", "egmm"])
    options = parser.parse_args()

    rows = defaultdict(list)
    start = partial(cv2.setNumThreads, 1)
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=start) as pool:
        for count in options.objects:
            work = partial(try_scene, options.assets, options.modes, count)
            for outcomes in pool.map(work, range(options.trials)):
                for name, outcome in outcomes.items():
                    rows[name].append(outcome)
    print_tables(rows)


if __name__ == "__main__":
    main()
