"""Writes a training set of rendered views."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.errors import EvsegError
from evseg_ros.offline.simulation.datasets.pictures import (
    read_classes,
    write_classes,
    write_picture,
)
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.scenes.renderer import Renderer, random_viewpoint
from evseg_ros.offline.simulation.scenes.scene import random_scene
from evseg_ros.offline.simulation.scenes.themes import THEMES, random_theme

VIEWS_PER_SCENE = 4

_MAX_CRASHES_IN_A_ROW = 3
_MAX_OBSTRUCTED_SHARE = 0.2
_NEAREST_M = 0.08


def write_views(
    folder: Path, assets: Assets, theme: str | None, scenes: int, seed: int, workers: int
) -> Iterator[int]:
    """Renders the scenes that the folder lacks, and yields how many it has after each."""
    if theme and THEMES[theme].is_faithful and assets.meshes:
        if read_classes(folder) not in ([], assets.classes):
            raise EvsegError(f"{folder}: holds views with other classes; choose another folder")
        write_classes(folder, assets.classes)
    remaining = [
        index
        for index in range(scenes)
        if not (folder / "rgb" / f"{_name(theme, seed, index, VIEWS_PER_SCENE - 1)}.jpg").exists()
    ]
    crashes = 0
    while remaining:
        # Software OpenGL crashes now and then, and must take only a worker with it.
        pool = ProcessPoolExecutor(workers, get_context("spawn"))
        try:
            for _ in pool.map(partial(_write_scene, folder, assets, theme, seed), list(remaining)):
                del remaining[0]
                crashes = 0
                yield scenes - len(remaining)
        except BrokenProcessPool as error:
            crashes += 1
            if crashes == _MAX_CRASHES_IN_A_ROW:
                raise EvsegError(f"the renderer keeps crashing on scene {remaining[0]}") from error
        finally:
            pool.shutdown(cancel_futures=True)


def _name(theme: str | None, seed: int, scene: int, view: int) -> str:
    name = f"{seed}_{scene:06d}_{view}"
    return f"{theme}_{name}" if theme else name


def _write_scene(
    folder: Path, assets: Assets, theme_name: str | None, seed: int, index: int
) -> None:
    cv2.setNumThreads(1)
    rng = np.random.default_rng([seed, index])
    theme = THEMES[theme_name] if theme_name else random_theme(rng)
    scene = random_scene(rng, assets, theme)
    with closing(Renderer(scene)) as renderer:
        for view in range(VIEWS_PER_SCENE):
            renderer.relight(rng, is_flat=theme.is_lined_up and rng.random() < 0.5)
            for _ in range(5):
                viewpoint = random_viewpoint(rng, scene, theme)
                picture = renderer.render(viewpoint)
                assert picture.depth_m is not None
                is_behind_a_wall = not picture.instances.any() and scene.object_of_geom.any()
                is_obstructed = (picture.depth_m < _NEAREST_M).mean() > _MAX_OBSTRUCTED_SHARE
                if not (is_behind_a_wall or is_obstructed):
                    break
            if theme.is_faithful and assets.meshes:
                picture = replace(
                    picture, classes=np.array(scene.classes, np.uint16).take(picture.instances)
                )
            write_picture(folder, _name(theme_name, seed, index, view), picture)
