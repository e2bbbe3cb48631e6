"""Scores a model on scenes rendered from held-out assets, and prints tables for docs/model.md."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from cases.conditions import CONDITIONS
from cases.scoring import score_case
from evseg_ros.offline.evaluation.figures import exact_figures
from evseg_ros.offline.simulation.scenes.opengl import open_opengl
from evseg_ros.settings import Settings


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

    from cases.scenes import SCANS, TABLE_SCENES, bare_case, scan_case, table_case
    from evseg_ros.offline.simulation.scenes.assets import Assets

    assets = Assets.find(options.assets, held_out=True)
    settings = Settings(model=options.model, large_model=options.large_model)
    score = partial(score_case, settings=settings)
    builders = {name: partial(table_case, conditions) for name, conditions in TABLE_SCENES.items()}
    builders |= {name: partial(scan_case, *scan) for name, scan in SCANS.items()}
    lights = "mono", "dark", "flicker"
    chosen = options.conditions or [*builders, *lights]
    if unknown := [name for name in chosen if name not in (*builders, *lights)]:
        parser.error(f"{unknown[0]} is none of: {'; '.join([*builders, *lights])}")
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=start_process) as pool:
        if builders.keys() & chosen:
            print("| Condition | mIoU | Overlap F |\n|---|---|---|")
        for name in filter(builders.__contains__, chosen):
            cases = [builders[name](assets, seed) for seed in range(options.scenes)]
            figures = exact_figures(list(pool.map(score, cases)))
            mean_f, mean_iou = figures["overlap_f"], figures.get("miou", np.nan)
            print(f"| {name} | {mean_iou:.3f} | {mean_f:.3f} |", flush=True)

        if set(lights).intersection(chosen):
            print(
                "\n| Bare table or bin | Windows with an object | Scenes with any |\n|---|---|---|"
            )
        for name in filter(lights.__contains__, chosen):
            cases = [
                bare_case(CONDITIONS[name], assets, seed) for seed in range(options.bare_scenes)
            ]
            alarms = [[row.objects > 0 for row in rows] for rows in pool.map(score, cases)]
            share, scenes = np.concatenate(alarms).mean(), sum(map(any, alarms))
            print(f"| {name} | {share:.1%} | {scenes} of {len(alarms)} |", flush=True)


def start_process() -> None:
    cv2.setNumThreads(1)
    # MuJoCo chooses its OpenGL as it is imported.
    open_opengl()


if __name__ == "__main__":
    main()
