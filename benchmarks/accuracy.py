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

from cases.conditions import CONDITIONS
from cases.scoring import score_case
from evseg_ros.offline.evaluation.case_runs import WindowRow
from evseg_ros.offline.evaluation.cases import Case
from evseg_ros.offline.evaluation.figures import exact_figures
from evseg_ros.offline.evaluation.filmed import load_photo
from evseg_ros.offline.evaluation.photos import labels_on_sensor
from evseg_ros.offline.simulation.datasets.pictures import find_pictures, read_picture
from evseg_ros.pipeline import Result
from evseg_ros.settings import Settings

SCORE_BANDS = (0.0, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0)


class PhotoRun(NamedTuple):
    """The evaluator's rows for one photo, with the score and the IoU of each `reported` object.

    `is_whole` is None unless the photo shows exactly one object.
    """

    rows: list[WindowRow]
    reported: list[tuple[float, float]]
    is_whole: bool | None


def score_photo(settings: Settings, condition: str, seed: int, path: Path) -> PhotoRun:
    case = Case(str(path), condition, partial(load_photo, path, CONDITIONS[condition], seed))
    results: list[Result] = []
    rows = score_case(case, settings, results.append)
    ((score, result),) = (
        (row.score, result) for row, result in zip(rows, results, strict=True) if row.score
    )
    ious = score.found_ious
    reported = [(found.score, ious[found.id]) for found in result.objects if found.id in ious]
    if len(score.ious) != 1:
        return PhotoRun(rows, reported, None)
    # The object is whole if it is found, and no second mask lies mostly on it.
    truth = labels_on_sensor(read_picture(path))[0] > 0
    parts = sum(truth[result.masks == found.id].mean() > 0.5 for found in result.objects)
    return PhotoRun(rows, reported, bool(score.matches and parts == 1))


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
                job = partial(score_photo, settings, condition)
                runs = list(pool.map(job, range(len(paths)), paths))
                reported += [pair for run in runs for pair in run.reported]
                figures = exact_figures([run.rows for run in runs])
                mean_f, mean_iou = figures["overlap_f"], figures.get("miou", np.nan)
                lone = [run.is_whole for run in runs if run.is_whole is not None]
                whole = f", {sum(lone)} of {len(lone)} lone objects whole" if lone else ""
                cells.append(f"{mean_f:.3f} ({mean_iou:.2f}){whole}")
            print(f"| {condition} |", " | ".join(cells), "|", flush=True)
    print_calibration(reported)


if __name__ == "__main__":
    main()
