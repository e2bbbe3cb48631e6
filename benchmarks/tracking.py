"""Scores the tracker, and prints tables for docs/tracker.md."""

import argparse
from collections import Counter
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from itertools import chain
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from cases.conditions import CONDITIONS
from cases.tracking import (
    LIT_WINDOWS,
    covered_clip,
    fates_after_covering,
    light_out_clip,
    video_clip,
)
from evseg_ros.offline.evaluation.case_runs import WindowRow
from evseg_ros.offline.evaluation.figures import exact_figures
from evseg_ros.offline.simulation.datasets.pictures import find_pictures, read_picture
from evseg_ros.offline.simulation.scenes.opengl import open_opengl
from evseg_ros.settings import Settings
from tables import print_row

ORBIT_WINDOWS = 200
VIDEO_CONDITIONS = ("dark", "paper's low light", "colour")


def score_orbit(assets: Path, models: list[Settings], seed: int) -> list[list[WindowRow]]:
    # MuJoCo chooses its OpenGL as it is imported.
    open_opengl()
    from cases.scenes import orbit_clip
    from evseg_ros.offline.simulation.scenes.assets import Assets

    clip = orbit_clip(Assets.find(assets, held_out=True), ORBIT_WINDOWS, seed).prompted()
    return [clip.score(settings).rows for settings in models]


def score_video(condition: str, models: list[Settings], folder: Path) -> list[list[WindowRow]]:
    """Returns the rows of each model, and then those of a baseline that copies the first mask."""
    clip = video_clip(folder, CONDITIONS[condition].sensor, np.random.default_rng(0)).prompted()
    copied = clip.score_masks([clip.truths[0].labels] * len(clip.truths)).rows
    return [*(clip.score(settings).rows for settings in models), copied]


def score_light_out(models: list[Settings], seed: int, path: Path) -> list[list[float]]:
    """Returns each model's overlap F in the last lit window, and in the last dark one."""
    clip = light_out_clip(read_picture(path), np.random.default_rng(seed))
    by_model = (clip.score(settings).scores for settings in models)
    return [[scores[LIT_WINDOWS - 1].overlap_f, scores[-1].overlap_f] for scores in by_model]


def score_covering(
    speed_px: float, models: list[Settings], seed: int, path: Path
) -> list[list[str]]:
    clip = covered_clip(read_picture(path), speed_px, np.random.default_rng(seed))
    return [fates_after_covering(clip, clip.score(settings)) for settings in models]


def print_photo_tables(pool: Executor, paths: list[Path], models: dict[str, Settings]) -> None:
    models = models | {"segmenter": Settings()}
    settings, seeds = list(models.values()), range(len(paths))
    means = np.mean(list(pool.map(partial(score_light_out, settings), seeds, paths)), axis=0)
    print("\n| Overlap F | Lit | 32 windows after the light goes out |\n" + "|---" * 3 + "|")
    for name, (lit, dark) in zip(models, means, strict=True):
        print(f"| {name} | {lit:.3f} | {dark:.3f} |", flush=True)

    print("\n| Hidden for 1 s | Model | Afterwards |\n" + "|---" * 3 + "|")
    for speed_px in (0, 2):
        by_photo = pool.map(partial(score_covering, speed_px, settings), seeds, paths)
        for name, fates in zip(models, zip(*by_photo, strict=True), strict=True):
            counts = ", ".join(f"{n} {fate}" for fate, n in Counter(chain(*fates)).most_common())
            print(f"| {speed_px} px a window | {name} | {counts} |", flush=True)


def print_rows(title: str, names: list[str], by_clip: list[list[list[WindowRow]]]) -> None:
    """Prints a line for each model. `by_clip` holds each clip's rows for each model."""
    for name, sequences in zip(names, zip(*by_clip, strict=True), strict=True):
        figures = exact_figures(sequences)
        scores = (f"{figures[figure]:.3f}" for figure in ("j_and_f", "j", "f"))
        print_row(title, name, *scores, f"{figures['id_switches']:.0f} in {len(sequences)} clips")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=Path, help="as for `evseg simulate`")
    parser.add_argument("--videos", type=Path, help="a folder with JPEGImages/ and Annotations/")
    parser.add_argument("--photos", type=Path, help="a folder of labelled pictures")
    parser.add_argument("--models", nargs="+", default=[""], help="ONNX files (default: shipped)")
    parser.add_argument("--clips", type=int, default=20, help="how many to render")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=VIDEO_CONDITIONS)
    options = parser.parse_args()
    models = [Settings(mode="egmm", model=path) for path in options.models]
    names = [Path(path).stem or "tracker" for path in options.models]

    start = partial(cv2.setNumThreads, 1)
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=start) as pool:
        print("| First mask given | Model | J&F | J | F | Id switches |\n" + "|---" * 6 + "|")
        if options.assets:
            orbits = pool.map(partial(score_orbit, options.assets, models), range(options.clips))
            print_rows("rendered, dark", names, list(orbits))
        for condition in options.conditions if options.videos else ():
            videos = sorted((options.videos / "JPEGImages").iterdir())
            scores = pool.map(partial(score_video, condition, models), videos)
            print_rows(f"videos, {condition}", [*names, "first mask, copied"], list(scores))
        if options.photos:
            print_photo_tables(
                pool, find_pictures(options.photos), dict(zip(names, models, strict=True))
            )


if __name__ == "__main__":
    main()
