"""Judges the grasps from simulated scans, and prints the tables of docs/grasps.md."""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.offline.simulation.scenes.opengl import open_opengl
from evseg_ros.workers import cores, parallel_map
from tables import print_header, print_row

# MuJoCo chooses its OpenGL as it is imported.
open_opengl()

from evseg_ros.offline.simulation.scenes.assets import Assets  # noqa: E402
from picks.recordings import CELLS, LIGHTS, SceneKey  # noqa: E402
from picks.scenarios import ROWS  # noqa: E402
from picks.trials import PickOutcome, run_trial  # noqa: E402

# In three dimensions, 95% of errors stay under this squared Mahalanobis distance.
CHI_SQUARED_95 = 7.81

Outcomes = dict[tuple[str, str], list[PickOutcome]]


def score_scene(key: SceneKey, names: list[str]) -> dict[tuple[str, str], PickOutcome]:
    cv2.setNumThreads(1)
    recording, outcomes = key.recording(), {}
    for name in names:
        for light in LIGHTS:
            outcome = outcomes[name, light] = run_trial(key, recording, ROWS[name], light)
            if outcome.fixture_hits or outcome.invalid:
                print(f"{name}, {light}, seed {key.seed}: {outcome[:5]}", flush=True)
    return outcomes


def print_safety(outcomes: Outcomes, names: list[str]) -> None:
    hits = "Hit the table or a wall", "Hit an object"
    print_header("Scene", "Picks, lit", "Picks, dark", "Offered", *hits, "Cause named")
    for name in names:
        fates = [Counter(outcome.fate for outcome in outcomes[name, light]) for light in LIGHTS]
        both = [outcome for light in LIGHTS for outcome in outcomes[name, light]]
        offered, fixtures, objects = np.sum([outcome[1:4] for outcome in both], axis=0)
        named = f"{np.mean([outcome.names_cause for outcome in both]):.0%}"
        print_row(
            ROWS[name].title,
            *(counts["lifted"] for counts in fates),
            offered,
            fixtures,
            f"{objects / offered:.2%}" if objects else 0,
            named if ROWS[name].cause else "",
        )


def print_accuracy(outcomes: Outcomes) -> None:
    errors_of = "Sideways, mm", "Top, mm", "Width, mm", "Yaw, degrees"
    print_header("Scene", "Located", *errors_of, "In the 95% ellipsoid", "Map, mm", "Not lifted")
    for (name, light), scenes in outcomes.items():
        all_objects = [errors for outcome in scenes for errors in outcome.errors]
        located = [errors for errors in all_objects if errors]
        if not located or ROWS[name].cause:
            continue
        errors = np.abs(located) * (1000, 1000, 1000, 1, 1)
        medians, tails = np.nanpercentile(errors[:, :4], [50, 90], axis=0)
        maps_m = [outcome.map_error_m for outcome in scenes if np.isfinite(outcome.map_error_m)]
        fates = Counter(outcome.fate for outcome in scenes if outcome.fate != "lifted")
        print_row(
            f"{ROWS[name].title}, {light}",
            f"{len(located) / len(all_objects):.0%}",
            *(f"{median:.1f} ({tail:.0f})" for median, tail in zip(medians, tails, strict=True)),
            f"{np.mean(errors[:, 4] < CHI_SQUARED_95):.0%}",
            f"{1000 * np.median(maps_m):.1f}" if maps_m else "",
            ", ".join(f"{count} {fate}" for fate, count in fates.most_common()),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path, help="as for `evseg simulate`")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument(
        "--first-seed", type=int, default=100, help="it was tuned on 0 to 99, and from 1000"
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--cache", type=Path, help="a folder that keeps the scans between runs")
    parser.add_argument("--workers", type=int, default=cores())
    options = parser.parse_args()

    assets = Assets.find(options.assets, held_out=True)
    tasks = [
        (SceneKey(cell, seed, assets, options.cache), names)
        for cell in CELLS
        if (names := [name for name in options.rows if ROWS[name].cell == cell])
        for seed in range(options.first_seed, options.first_seed + options.trials)
    ]
    outcomes: Outcomes = defaultdict(list)
    for scene in parallel_map(score_scene, tasks, options.workers):
        for key, outcome in scene.items():
            outcomes[key].append(outcome)
    print_safety(outcomes, options.rows)
    print_accuracy(outcomes)


if __name__ == "__main__":
    main()
