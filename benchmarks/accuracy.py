"""Scores a model on folders of labelled pictures, and prints tables for docs/model.md."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.stats import spearmanr

from evseg_ros.offline.evaluation.metrics import Overlap, mean_scores
from evseg_ros.offline.evaluation.photos import CONDITIONS, on_sensor, score_picture
from evseg_ros.offline.simulation.datasets.pictures import find_pictures, read_picture
from evseg_ros.settings import Settings

SCORE_BANDS = (0.0, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0)


class Outcome(NamedTuple):
    """`reported` has each object's score and IoU. `is_whole` is None unless one object is there."""

    overlap: Overlap
    reported: list[tuple[float, float]]
    is_whole: bool | None


def score(settings: Settings, condition: str, seed: int, path: Path) -> Outcome:
    picture, rng = read_picture(path), np.random.default_rng(seed)
    overlap, result = score_picture(picture, CONDITIONS[condition], settings, rng)
    found = overlap.found_ious
    reported = [(each.score, found[each.id]) for each in result.objects if each.id in found]
    if len(overlap.ious) != 1:
        return Outcome(overlap, reported, None)
    # It is whole if it is found, and no second mask lies mostly on it.
    truth = on_sensor(picture)[0] > 0
    parts = sum(truth[result.masks == each.id].mean() > 0.5 for each in result.objects)
    return Outcome(overlap, reported, bool(overlap.ious[0] > 0.5 and parts == 1))


def print_calibration(reported: list[tuple[float, float]]) -> None:
    scores, ious = np.array(reported).T
    print("\n| Score | Objects | Mean IoU | IoU over 0.5 |\n|---|---|---|---|")
    for low, high in pairwise(SCORE_BANDS):
        band = ious[(scores > low) & (scores <= high)]
        if len(band):
            print(
                f"| {low} to {high} | {len(band)} | {band.mean():.2f} | {(band > 0.5).mean():.0%} |"
            )
    print(f"\nRank correlation of score and IoU: {spearmanr(scores, ious).statistic:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--model", default="", help="an ONNX file (default: the shipped one)")
    parser.add_argument("--large-model", default="", help="as the setting `large_model`")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS))
    options = parser.parse_args()
    settings = Settings(model=options.model, large_model=options.large_model)

    print("| Overlap F (mIoU) |", " | ".join(folder.name for folder in options.folders), "|")
    print("|---" * (len(options.folders) + 1) + "|")
    reported = []
    with ProcessPoolExecutor(initializer=partial(cv2.setNumThreads, 1)) as pool:
        for condition in options.conditions:
            cells = []
            for paths in map(find_pictures, options.folders):
                job = partial(score, settings, condition)
                outcomes = list(pool.map(job, range(len(paths)), paths))
                reported += [each for outcome in outcomes for each in outcome.reported]
                mean_f, mean_iou = mean_scores([outcome.overlap for outcome in outcomes])
                lone = [each.is_whole for each in outcomes if each.is_whole is not None]
                whole = f", {sum(lone)} of {len(lone)} lone objects whole" if lone else ""
                cells.append(f"{mean_f:.3f} ({mean_iou:.2f}){whole}")
            print(f"| {condition} |", " | ".join(cells), "|", flush=True)
    print_calibration(reported)


if __name__ == "__main__":
    main()
