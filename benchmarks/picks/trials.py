"""Runs one scene of the benchmark, and judges every grasp that was offered in any window."""

import zlib
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.offline.evaluation.grasp_errors import closing_yaw
from evseg_ros.offline.simulation.robot.cell import corners
from evseg_ros.offline.simulation.robot.gripper import hit_bodies, pick
from evseg_ros.offline.simulation.robot.scans import CALIBRATION
from evseg_ros.offline.simulation.scenes.scene import Scene
from evseg_ros.pipeline import GraspStage, Result
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings, parse_settings
from picks.accuracy import Errors, grasp_errors, map_errors
from picks.faults import Inputs
from picks.recordings import Recording, SceneKey
from picks.scenarios import PickScenario

_HEIGHT_SLACK_M = 0.002


class PickOutcome(NamedTuple):
    """`offered` counts each fresh grasp with a score once in every window that offered it.

    Of those, `fixture_hits` touch the table, a wall or a post, and `object_hits` touch an object.
    `invalid` counts grasps with a negative age or a score outside 0 to 1.
    """

    fate: str
    offered: int
    fixture_hits: int
    object_hits: int
    invalid: int
    names_cause: bool
    errors: list[Errors | None]
    map_error_m: float


@dataclass(frozen=True)
class Command:
    position: tuple[float, ...]
    yaw: float
    opening: float

    @classmethod
    def of(cls, grasp: Grasp) -> "Command":
        return cls(tuple(grasp.pose[:3, 3].tolist()), closing_yaw(grasp), grasp.opening)

    def hits(self, scene: Scene) -> set[int]:
        return hit_bodies(scene, np.array(self.position), self.yaw, self.opening)

    def fate(self, scene: Scene) -> str:
        """Carries it out on a copy of the scene. A gripper that is stopped short has failed."""
        trial = replace(scene, model=copy(scene.model), data=copy(scene.data))
        result = pick(trial, np.array(self.position), self.yaw, self.opening)
        if result.is_blocked:
            return "bumped"
        return {0: "missed", 1: "lifted"}.get(len(result.lifted), "took two")


def run_trial(take: SceneKey, recording: Recording, row: PickScenario, light: str) -> PickOutcome:
    scene, results = recording.scene, estimate_grasps(take, recording, row, light)
    grasps = [grasp for result in results for grasp in result.grasps]
    offered = [Command.of(grasp) for grasp in grasps if grasp.score and grasp.age_ns <= 0]
    hits = {command: command.hits(scene) for command in set(offered)}
    objects, best, last = set(_numbers(scene)), best_command(results), results[-1]
    return PickOutcome(
        best.fate(scene) if best else "no grasp",
        len(offered),
        sum(bool(hits[command] - objects) for command in offered),
        sum(bool(hits[command] & objects) for command in offered),
        sum(grasp.age_ns < 0 or not 0 <= grasp.score <= 1 for grasp in grasps),
        any(row.cause in reason for reason in (last.missing, *last.reasons.values())),
        grasp_errors(scene, last, recording.instances[max(recording.instances)]),
        map_errors(recording, last.map.points),
    )


def estimate_grasps(
    take: SceneKey, recording: Recording, row: PickScenario, light: str
) -> list[Result]:
    transforms = [item for item in recording.streams[light] if isinstance(item, Transform)]
    # The arm rests at the end, and its TF goes on for a late camera.
    rest = replace(transforms[-1], stamp_ns=(transforms[-1].stamp_ns or 0) + 2 * 10**8)
    results = take.results(recording, light, row.mode, row.has_frames)
    inputs = Inputs(CALIBRATION, [*transforms, rest], results, recording.instances)
    inputs = row.fault(inputs, np.random.default_rng([take.seed, zlib.crc32(light.encode())]))
    rig = Rig()
    list(rig.sift([inputs.calibration, *inputs.transforms]))
    grasping = GraspStage(_settings(row, recording.scene), rig)
    located = [done for result in inputs.results for done in grasping.push(result)]
    return [*located, *grasping.finish()]


def best_command(results: Sequence[Result]) -> Command | None:
    """Takes the last best grasp that was offered, of those whose object still has a score."""
    listed = {grasp.id for grasp in results[-1].grasps if grasp.score}
    best = [r.best_grasp for r in results if r.best_grasp and r.best_grasp.id in listed]
    return Command.of(best[-1]) if best else None


def _numbers(scene: Scene) -> range:
    return range(1, int(scene.object_of_geom.max()) + 1)


def _settings(row: PickScenario, scene: Scene) -> Settings:
    if not row.gives_heights:
        return parse_settings(row.settings)
    tops: Array = np.array([corners(scene, number)[..., 2].max() for number in _numbers(scene)])
    heights = [tops.min() - _HEIGHT_SLACK_M, tops.max() + _HEIGHT_SLACK_M]
    return parse_settings(row.settings | {"object_height": heights})
