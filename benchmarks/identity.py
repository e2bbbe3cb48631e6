"""Scores masks and ids on photos in motion, and prints the tables of docs/tracking.md."""

import argparse
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cases.sways import (
    SCENARIOS,
    SETTLED_WINDOWS,
    held_through_rest,
    masks_of_every_window,
    sway_clip,
    windows_to_notice,
)
from evseg_ros.offline.evaluation.figures import exact_figures
from evseg_ros.offline.simulation.datasets.pictures import find_pictures, read_picture
from evseg_ros.settings import Settings
from evseg_ros.workers import cores, parallel_map

EVERY_WINDOW = "detector on every window"
METHODS = EVERY_WINDOW, "segnet", "egmm"
MOST_WINDOWS = 6


class IdentityScore(NamedTuple):
    """How one method did on one clip.

    `objects` counts the true objects that had a matching mask in any window. `wait` comes from
    `windows_to_notice`, and `held` from `held_through_rest`.
    """

    overlap_f: float
    id_switches: float
    objects: int
    wait: int | None
    held: tuple[int, int]


def score_photo(path: Path, name: str, methods: list[str], model: str) -> dict[str, IdentityScore]:
    cv2.setNumThreads(1)
    rng = np.random.default_rng(zlib.crc32(f"{path.name} {name}".encode()))
    clip, scores = sway_clip(read_picture(path), SCENARIOS[name], rng), {}
    for method in methods:
        if method == EVERY_WINDOW:
            run = clip.score_masks(masks_of_every_window(clip, Settings(model=model)))
        elif method == "egmm":
            run = clip.score(Settings(mode="egmm", segmenter_model=model))
        else:
            run = clip.score(Settings(model=model))
        scores[method] = IdentityScore(
            exact_figures([run.rows[SETTLED_WINDOWS:]])["overlap_f"],
            exact_figures([run.rows])["id_switches"],
            len({true_id for score in run.scores for true_id in score.matches}),
            windows_to_notice(clip, run.masks) if name in ("enters", "taken") else None,
            held_through_rest(clip, run.masks) if name == "brakes" else (0, 0),
        )
    return scores


def print_row(name: str, method: str, scores: list[IdentityScore]) -> None:
    *columns, noticed, held = zip(*scores, strict=True)
    overlap_f, switches, objects = np.mean(columns, axis=1)
    cells, waits = [f"{overlap_f:.3f}", "", ""], [wait for wait in noticed if wait]
    if method != EVERY_WINDOW:
        cells[1] = f"{switches / objects:.2f}"
        if waits:
            in_time = sum(wait <= MOST_WINDOWS for wait in waits)
            cells[2] = f"{in_time} of {len(waits)} within {MOST_WINDOWS} windows"
            cells[2] += f", median {np.median(waits):.0f}; {len(noticed) - len(waits)} had no mask"
        elif name == "brakes":
            cells[2] = "{1} of {0} held".format(*np.sum(held, axis=0))
    print(f"| {name} | {method} |", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="of labelled pictures")
    parser.add_argument("--photos", type=int, default=8, help="from each folder, evenly spread")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--model", default="", help="the detector (default: the shipped one)")
    parser.add_argument("--workers", type=int, default=cores())
    options = parser.parse_args()

    paths = []
    for pictures in map(find_pictures, options.folders):
        paths += pictures[:: -(-len(pictures) // options.photos)]
    print("| Scenario | Method | Overlap F | Id switches an object | |\n" + "|---" * 5 + "|")
    for name in options.scenarios:
        tasks = [(path, name, options.methods, options.model) for path in paths]
        by_method = defaultdict(list)
        for scores in parallel_map(score_photo, tasks, options.workers):
            for method, score in scores.items():
                by_method[method].append(score)
        for method, by_photo in by_method.items():
            print_row(name, method, by_photo)


if __name__ == "__main__":
    main()
