"""Scores a model on folders of labelled pictures, and prints tables for docs/model.md."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from scipy.stats import spearmanr

from evseg_ros.evaluation.metrics import Overlap, mean_scores
from evseg_ros.evaluation.photos import CONDITIONS, score_picture
from evseg_ros.settings import Settings
from evseg_ros.simulation.pictures import find_pictures, read_picture

SCORE_BANDS = (0.0, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0)


def score(
    model: str, condition: str, seed: int, path: Path
) -> tuple[Overlap, list[tuple[float, float]]]:
    """The picture's overlap, and each reported object's score and IoU."""
    overlap, result = score_picture(
        read_picture(path),
        CONDITIONS[condition],
        Settings(model=model),
        np.random.default_rng(seed),
    )
    found = overlap.found_ious
    return overlap, [(each.score, found[each.id]) for each in result.objects if each.id in found]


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
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS))
    options = parser.parse_args()

    print("| Overlap F (mIoU) |", " | ".join(folder.name for folder in options.folders), "|")
    print("|---" * (len(options.folders) + 1) + "|")
    reported = []
    with ProcessPoolExecutor(initializer=partial(cv2.setNumThreads, 1)) as pool:
        for condition in options.conditions:
            cells = []
            for paths in map(find_pictures, options.folders):
                job = partial(score, options.model, condition)
                overlaps, objects = zip(*pool.map(job, range(len(paths)), paths), strict=True)
                reported += [each for picture in objects for each in picture]
                mean_f, mean_iou = mean_scores(overlaps)
                cells.append(f"{mean_f:.3f} ({mean_iou:.2f})")
            print(f"| {condition} |", " | ".join(cells), "|", flush=True)
    print_calibration(reported)


if __name__ == "__main__":
    main()
