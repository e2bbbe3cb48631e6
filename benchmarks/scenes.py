"""Scores a model on scenes rendered from held-out assets, and prints tables for docs/model.md."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from evseg_ros.offline.evaluation.metrics import Overlap, mean_scores, overlap
from evseg_ros.offline.evaluation.photos import CONDITIONS, END_US
from evseg_ros.offline.simulation.scenes.opengl import open_opengl
from evseg_ros.settings import Settings

if TYPE_CHECKING:
    from evseg_ros.offline.simulation.scenes.assets import Assets

# The number of objects in the picking cell, and whether it is dark.
SCANS = {
    "Picking, 1 object": (1, False),
    "Picking, 1 object, dark": (1, True),
    "Picking, 6 objects": (6, False),
    "Picking, 6 objects, dark": (6, True),
}


def score_scan(
    objects: int, is_dark: bool, assets: "Assets", settings: Settings, seed: int
) -> Overlap:
    """The view from above, some way into the scan that comes before a pick."""
    from evseg_ros.offline.simulation.robot.cell import CellSetup, filmed_cell
    from evseg_ros.offline.simulation.sensor.davis import DARK, DavisSettings
    from evseg_ros.offline.simulation.sensor.filming import film
    from evseg_ros.pipeline import Pipeline

    rng = np.random.default_rng([seed, objects])
    with filmed_cell(rng, assets, CellSetup(objects)) as cell:
        sensor = DARK if is_dark else DavisSettings()
        items = film(cell.flight, sensor, rng, end_us=END_US)
        *_, result = Pipeline(settings).run(items)
        return overlap(cell.flight.instances(result.stamp_us), result.masks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path, help="as for `evseg simulate`")
    parser.add_argument("--model", default="", help="an ONNX file (default: the shipped one)")
    parser.add_argument("--large-model", default="", help="as the setting `large_model`")
    parser.add_argument("--conditions", nargs="+", help="only the rows of these names")
    parser.add_argument("--scenes", type=int, default=40, help="for each condition")
    parser.add_argument("--bare-scenes", type=int, default=200, help="for each light")
    options = parser.parse_args()
    start_process()

    from evseg_ros.offline.evaluation.scenes import TRIALS, false_alarms, score_trial
    from evseg_ros.offline.simulation.scenes.assets import Assets

    assets = Assets.find(options.assets, held_out=True)
    settings = Settings(model=options.model, large_model=options.large_model)
    jobs = {name: partial(score_trial, trial) for name, trial in TRIALS.items()}
    jobs |= {name: partial(score_scan, *scan) for name, scan in SCANS.items()}
    lights = "mono", "dark", "flicker"
    chosen = options.conditions or [*jobs, *lights]
    if unknown := [name for name in chosen if name not in (*jobs, *lights)]:
        parser.error(f"{unknown[0]} is none of: {'; '.join([*jobs, *lights])}")
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=start_process) as pool:
        if jobs.keys() & chosen:
            print("| Condition | mIoU | Overlap F |\n|---|---|---|")
        for name in filter(jobs.__contains__, chosen):
            job = partial(jobs[name], assets, settings)
            mean_f, mean_iou = mean_scores(list(pool.map(job, range(options.scenes))))
            print(f"| {name} | {mean_iou:.3f} | {mean_f:.3f} |", flush=True)

        if set(lights).intersection(chosen):
            print(
                "\n| Bare table or bin | Windows with an object | Scenes with any |\n|---|---|---|"
            )
        for name in filter(lights.__contains__, chosen):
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
