"""Scores a model on scenes rendered from held-out assets, and prints tables for docs/model.md."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.evaluation.metrics import mean_scores
from evseg_ros.settings import Settings
from evseg_ros.simulation.opengl import open_opengl


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path, help="as for `evseg simulate`")
    parser.add_argument("--model", default="", help="an ONNX file (default: the shipped one)")
    parser.add_argument("--scenes", type=int, default=40, help="for each condition")
    parser.add_argument("--bare-scenes", type=int, default=200, help="for each light")
    options = parser.parse_args()
    start_process()

    from evseg_ros.evaluation.photos import CONDITIONS
    from evseg_ros.evaluation.scenes import TRIALS, false_alarms, score_trial
    from evseg_ros.simulation.assets import Assets

    assets, settings = Assets.find(options.assets, held_out=True), Settings(model=options.model)
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=start_process) as pool:
        print("| Condition | mIoU | Overlap F |\n|---|---|---|")
        for name, trial in TRIALS.items():
            job = partial(score_trial, trial, assets, settings)
            mean_f, mean_iou = mean_scores(list(pool.map(job, range(options.scenes))))
            print(f"| {name} | {mean_iou:.2f} | {mean_f:.2f} |", flush=True)

        print("\n| Bare table or bin | Windows with an object | Scenes with any |\n|---|---|---|")
        for name in ("mono", "dark", "flicker"):
            watch = partial(false_alarms, CONDITIONS[name], assets, settings)
            alarms = list(pool.map(watch, range(options.bare_scenes)))
            share, scenes = np.concatenate(alarms).mean(), sum(map(any, alarms))
            print(f"| {name} | {share:.1%} | {scenes} of {len(alarms)} |", flush=True)


def start_process() -> None:
    cv2.setNumThreads(1)
    # MuJoCo chooses its OpenGL as it is imported.
    open_opengl()


if __name__ == "__main__":
    main()
