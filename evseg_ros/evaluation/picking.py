"""Closed-loop trials: the camera scans, the pipeline proposes a grasp, and the gripper lifts."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.evaluation.grasp_errors import Errors, closing_yaw, grasp_errors
from evseg_ros.grasping.lens import Lens
from evseg_ros.pipeline import Grasping, Pipeline, Result
from evseg_ros.sensor.rig import Item, Rig
from evseg_ros.settings import GraspSettings, parse_settings
from evseg_ros.simulation.assets import Assets
from evseg_ros.simulation.cell import CALIBRATION, Scan, filmed_cell
from evseg_ros.simulation.davis import DARK, DavisSettings
from evseg_ros.simulation.gripper import pick
from evseg_ros.simulation.scene import Scene

_BASELINE_Z_M = 0.008


class Outcome(NamedTuple):
    fate: str
    errors: list[Errors | None]


@dataclass(frozen=True)
class Command:
    position: Array
    yaw: float
    opening: float

    def outcome(self, scene: Scene) -> str:
        """On a copy of the scene. A gripper that is stopped on its way down has failed."""
        trial = replace(scene, model=copy(scene.model), data=copy(scene.data))
        result = pick(trial, self.position, self.yaw, self.opening)
        if result.is_blocked:
            return "bumped, then lifted" if len(result.lifted) == 1 else "bumped"
        return {0: "missed", 1: "lifted"}.get(len(result.lifted), "took two")


def run_trials(assets: Assets, count: int, seed: int, modes: Sequence[str]) -> dict[str, Outcome]:
    """On one scene, by the cells that name each row. With several objects, also in the dark."""
    rng = np.random.default_rng([seed, count])
    outcomes: dict[str, Outcome] = {}

    def fate(command: Command | None) -> str:
        return command.outcome(scene) if command else "no grasp"

    def judge(results: list[Result]) -> Outcome:
        truth = flight.instances(results[-1].stamp_us)
        return Outcome(fate(best_command(results)), grasp_errors(scene, results[-1], truth))

    with filmed_cell(rng, assets, count) as (scene, scan, _, flight):
        for light, sensor in [("", DavisSettings()), (", dark", DARK)][: 1 + (count > 1)]:
            items, row = list(scan.stream(flight, sensor, rng)), f"{count}{light} | "
            runs = [list(Pipeline(parse_settings({"mode": each})).run(items)) for each in modes]
            outcomes |= {row + mode: judge(run) for mode, run in zip(modes, runs, strict=True)}
            baseline = centroid_command(runs[0], scan)
            outcomes[row + "centroid"] = Outcome(fate(baseline), [])
            outcomes[row + "true masks"] = judge(with_true_masks(runs[0], flight.instances, items))
    return outcomes


def best_command(results: Sequence[Result]) -> Command | None:
    """The last best grasp that was offered, of those whose object has not been dropped since."""
    listed = {each.id for each in results[-1].grasps}
    offered = [
        each.best_grasp for each in results if each.best_grasp and each.best_grasp.id in listed
    ]
    if not offered:
        return None
    return Command(offered[-1].pose[:3, 3], closing_yaw(offered[-1]), offered[-1].opening)


def centroid_command(results: Sequence[Result], scan: Scan) -> Command | None:
    """The baseline: the last best mask's grasp in pixels, dropped on the true table, fully open."""
    last = next((each for each in reversed(results) if each.objects), None)
    if last is None:
        return None
    objects, camera_pose = last.objects, scan.camera_pose(last.stamp_us)
    centroid, angle = objects[0].outline.centroid, objects[0].outline.grasp.angle
    pixels = np.add(centroid, [[[0, 0]], [[np.cos(angle), np.sin(angle)]]])
    rays = (
        np.insert(Lens(CALIBRATION).undistort(pixels)[:, 0], 2, 1, axis=1) @ camera_pose[:3, :3].T
    )
    point, beside = camera_pose[:2, 3] - rays[:, :2] * camera_pose[2, 3] / rays[:, 2:]
    yaw = float(np.arctan2(*(beside - point)[::-1]))
    return Command(np.append(point, _BASELINE_Z_M), yaw, GraspSettings().max_opening)


def with_true_masks(
    results: Iterable[Result], truth: Callable[[float], Array], items: Iterable[Item]
) -> list[Result]:
    """The oracle. Of `items`, it takes the calibration and TF."""
    rig = Rig()
    for _ in rig.sift(items):
        pass
    grasping = Grasping(GraspSettings(), rig)
    located: list[Result] = []
    for result in results:
        masks = truth(result.stamp_us).astype(np.uint16)
        located += grasping.push(Result.of_masks(result.window, masks))
    return [*located, *grasping.finish()]
