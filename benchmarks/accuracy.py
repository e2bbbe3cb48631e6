"""Scores a model on folders of labelled pictures, and prints a table for docs/model.md."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.evaluation.photos import CONDITIONS, score_picture
from evseg_ros.settings import Settings
from evseg_ros.simulation.pictures import find_pictures, read_picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--model", default="", help="an ONNX file (default: the shipped one)")
    options = parser.parse_args()
    settings = Settings(model=options.model)
    cv2.setNumThreads(settings.threads)

    print(
        "| Overlap F (mIoU) |", " | ".join(CONDITIONS), "|\n" + "|---" * (len(CONDITIONS) + 1) + "|"
    )
    for folder in options.folders:
        paths, cells = find_pictures(folder), []
        for condition in CONDITIONS.values():
            scores = [
                score_picture(read_picture(path), condition, settings, np.random.default_rng(seed))[
                    0
                ]
                for seed, path in enumerate(paths)
            ]
            mean_iou = np.concatenate([score.ious for score in scores]).mean()
            cells.append(f"{np.mean([score.f for score in scores]):.2f} ({mean_iou:.2f})")
        print(f"| {folder.name}, {len(paths)} pictures |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
