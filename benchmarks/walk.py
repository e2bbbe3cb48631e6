"""Walks from bags to a better model, on a simulated cell that the shipped model handles badly.

The cell's table is a printed fixture plate. The first picture of each training bag gets a box
around each part, taken from the truth in place of a user. Other bags of the cell are then scored.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.files import write_image
from evseg_ros.sensor.bags import Bag
from evseg_ros.sensor.drivers import TRUTH_TOPIC

PARTS = 6
TRAINING_BAGS, SCORING_BAGS = 8, 6
WINDOWS = 60
# The clips' first frame is at 40 ms, so the truth of the second window is the nearest.
FIRST_PICTURE_WINDOW = 1


def evseg(*arguments: object) -> float:
    """Runs an `evseg` command, and returns its duration in seconds."""
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "evseg_ros", *map(str, arguments)], check=True)
    return time.monotonic() - started


def build_cell(folder: Path, meshes: list[Path]) -> None:
    for mesh in meshes:
        shutil.copytree(mesh, folder / "meshes" / mesh.name)
    rng, plate = np.random.default_rng(0), np.full((1024, 1024, 3), 170, np.uint8)
    for x, y in np.ndindex(7, 7):
        middle = 146 * np.array([x, y]) + 73 + rng.integers(-25, 25, 2)
        shade, half = (int(rng.choice([25, 70, 250])),) * 3, rng.integers(18, 42, 2)
        for ink, shift in (((110,) * 3, 5), (shade, 0)):
            centre = middle + shift
            if (x + y) % 2:
                cv2.circle(plate, centre.tolist(), int(half[0]), ink, -1, cv2.LINE_AA)
            else:
                cv2.rectangle(plate, (centre - half).tolist(), (centre + half).tolist(), ink, -1)
    (folder / "surfaces").mkdir()
    write_image(folder / "surfaces" / "plate.png", plate)


def boxes_on(bag: Path) -> dict[int, dict[str, list[int]]]:
    labels = [pixels for *_, pixels in Bag(bag).images(TRUTH_TOPIC)][FIRST_PICTURE_WINDOW]
    boxes = {}
    for label in np.unique(labels)[1:].tolist():
        x, y, width, height = cv2.boundingRect((labels == label).view(np.uint8))
        boxes[label] = {"box": [x, y, x + width - 1, y + height - 1]}
    return boxes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "meshes", type=Path, nargs="+", help="a folder for each of the cell's parts"
    )
    parser.add_argument("--out", type=Path, required=True, help="a rerun reuses its bags")
    options = parser.parse_args()
    out = options.out
    if not (out / "cell").exists():
        build_cell(out / "cell", options.meshes)
    bags = [out / "bags" / f"bag{seed}" for seed in range(TRAINING_BAGS + SCORING_BAGS)]
    for seed, bag in enumerate(bags):
        if not bag.exists():
            clip = "--clip", WINDOWS, "--lit", "--format", "libcaer", "--objects", PARTS
            cell = "--theme", "cell", "--assets", out / "cell"
            evseg("simulate", *clip, *cell, "--seed", seed, "--out", bag)
    training, scoring = bags[:TRAINING_BAGS], bags[TRAINING_BAGS:]
    (out / "clicks.yaml").write_text(json.dumps({bag.name: boxes_on(bag) for bag in training}))

    labelled, run, model, report = (out / name for name in ("set", "run", "cell.onnx", "report"))
    seconds = {
        "label": evseg("label", *training, "--clicks", out / "clicks.yaml", "--out", labelled),
        "train": evseg("train", labelled, "--recipe", "finetune", "--out", run),
        "export": evseg("export", run, "--int8", labelled, "--out", model),
        "evaluate": evseg(
            "evaluate", *scoring, "--model", model, "--against", "shipped", "--out", report
        ),
    }
    print(*(f"{name}: {duration_s:.0f} s" for name, duration_s in seconds.items()), sep=", ")
    after, before = (
        scores["overall"] for scores in json.loads((report / "report.json").read_text())["models"]
    )
    for name in ("miou", "overlap_f", "boundary_f"):
        removed = (after[name] - before[name]) / (1 - before[name])
        print(f"{name}: {before[name]:.3f} to {after[name]:.3f}, {removed:.0%} of the error gone")


if __name__ == "__main__":
    main()
