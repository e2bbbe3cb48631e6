"""Scores masks and ids on photos in motion, and prints the tables of docs/tracking.md."""

import argparse
import zlib
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.offline.evaluation.sways import (
    SCENARIOS,
    ClipScore,
    held_through_rest,
    masks_of_every_window,
    score_clip,
    sway_clip,
    windows_to_notice,
)
from evseg_ros.offline.simulation.datasets.pictures import find_pictures, read_picture
from evseg_ros.settings import Settings
from evseg_ros.workers import cores, spread

EVERY_WINDOW = "detector on every window"
METHODS = EVERY_WINDOW, "segnet", "egmm"
MOST_WINDOWS = 6

Scores = tuple[ClipScore, int | None, tuple[int, int]]


def score_photo(path: Path, name: str, methods: list[str], model: str) -> dict[str, Scores]:
    cv2.setNumThreads(1)
    rng = np.random.default_rng(zlib.crc32(f"{path.name} {name}".encode()))
    clip, scores = sway_clip(read_picture(path), SCENARIOS[name], rng), {}
    for method in methods:
        if method == EVERY_WINDOW:
            masks = masks_of_every_window(clip, Settings(model=model))
        elif method == "egmm":
            masks = clip.run(Settings(mode="egmm", segmenter_model=model), is_prompted=False)
        else:
            masks = clip.run(Settings(model=model), is_prompted=False)
        noticed = windows_to_notice(clip, masks) if name in ("enters", "taken") else None
        held = held_through_rest(clip, masks) if name == "brakes" else (0, 0)
        scores[method] = score_clip(clip, masks), noticed, held
    return scores


def print_row(name: str, method: str, scores: list[Scores]) -> None:
    clips, noticed, held = zip(*scores, strict=True)
    overlap_f, switches, objects = np.mean(clips, axis=0)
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
        for scores in spread(score_photo, tasks, options.workers):
            for method, score in scores.items():
                by_method[method].append(score)
        for method, by_photo in by_method.items():
            print_row(name, method, by_photo)


if __name__ == "__main__":
    main()
