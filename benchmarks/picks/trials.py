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
from evseg_ros.offline.simulation.robot.camera import CALIBRATION
from evseg_ros.offline.simulation.robot.parts import corners
from evseg_ros.offline.simulation.scenes.scene import Scene
from evseg_ros.pipeline import GraspStage, Result
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings, parse_settings
from picks.accuracy import PickErrors, grasp_errors, map_errors
from picks.execution import hit_bodies, pick
from picks.faults import GraspInputs
from picks.recordings import ScanRecording, SceneKey
from picks.scenarios import PickScenario

_HEIGHT_SLACK_M = 0.002


class PickOutcome(NamedTuple):
    """The judgement of one scan.

    `fate` is what came of the best grasp. `offered` counts each fresh grasp with a score once in
    every window that offered it. Of those, `fixture_hits` touch the table, a wall or a post, and
    `object_hits` touch an object. `invalid` counts grasps with a negative age or a score outside 0
    to 1.
    """

    fate: str
    offered: int
    fixture_hits: int
    object_hits: int
    invalid: int
    names_cause: bool
    errors: list[PickErrors | None]
    map_error_m: float


@dataclass(frozen=True)
class PickCommand:
    """A grasp as the simulated gripper takes it, in metres and radians."""

    position: tuple[float, ...]
    yaw: float
    opening: float

    @classmethod
    def of(cls, grasp: Grasp) -> "PickCommand":
        return cls(tuple(grasp.pose[:3, 3].tolist()), closing_yaw(grasp), grasp.opening)

    def hits(self, scene: Scene) -> set[int]:
        return hit_bodies(scene, np.array(self.position), self.yaw, self.opening)

    def fate(self, scene: Scene) -> str:
        """Tries the pick on a copy of the scene. A gripper that is stopped short has failed."""
        trial = replace(scene, model=copy(scene.model), data=copy(scene.data))
        result = pick(trial, np.array(self.position), self.yaw, self.opening)
        if result.is_blocked:
            return "bumped"
        return {0: "missed", 1: "lifted"}.get(len(result.lifted), "took two")


def run_trial(
    key: SceneKey, recording: ScanRecording, scenario: PickScenario, light: str
) -> PickOutcome:
    scene, results = recording.scene, estimate_grasps(key, recording, scenario, light)
    grasps = [grasp for result in results for grasp in result.grasps]
    offered = [PickCommand.of(grasp) for grasp in grasps if grasp.score and grasp.age_ns <= 0]
    hits = {command: command.hits(scene) for command in set(offered)}
    objects, best, last = set(_object_ids(scene)), best_command(results), results[-1]
    return PickOutcome(
        best.fate(scene) if best else "no grasp",
        len(offered),
        sum(bool(hits[command] - objects) for command in offered),
        sum(bool(hits[command] & objects) for command in offered),
        sum(grasp.age_ns < 0 or not 0 <= grasp.score <= 1 for grasp in grasps),
        any(scenario.cause in reason for reason in (last.missing, *last.reasons.values())),
        grasp_errors(scene, last, recording.instances[max(recording.instances)]),
        map_errors(recording, last.map.points),
    )


def estimate_grasps(
    key: SceneKey, recording: ScanRecording, scenario: PickScenario, light: str
) -> list[Result]:
    transforms = [item for item in recording.streams[light] if isinstance(item, Transform)]
    # The arm rests at the end, and its TF goes on for a late camera.
    rest = replace(transforms[-1], stamp_ns=(transforms[-1].stamp_ns or 0) + 2 * 10**8)
    results = key.results(recording, light, scenario.mode, scenario.has_frames)
    inputs = GraspInputs(CALIBRATION, [*transforms, rest], results, recording.instances)
    inputs = scenario.fault(inputs, np.random.default_rng([key.seed, zlib.crc32(light.encode())]))
    rig = Rig()
    list(rig.sift([inputs.calibration, *inputs.transforms]))
    grasping = GraspStage(_settings(scenario, recording.scene), rig)
    located = [done for result in inputs.results for done in grasping.push(result)]
    return [*located, *grasping.finish()]


def best_command(results: Sequence[Result]) -> PickCommand | None:
    """Returns the last best grasp that was offered, of those whose object still has a score."""
    listed = {grasp.id for grasp in results[-1].grasps if grasp.score}
    best = [
        result.best_grasp
        for result in results
        if result.best_grasp and result.best_grasp.id in listed
    ]
    return PickCommand.of(best[-1]) if best else None


def _object_ids(scene: Scene) -> range:
    return range(1, int(scene.object_of_geom.max()) + 1)


def _settings(scenario: PickScenario, scene: Scene) -> Settings:
    if not scenario.gives_heights:
        return parse_settings(scenario.settings)
    tops: Array = np.array([corners(scene, number)[..., 2].max() for number in _object_ids(scene)])
    heights = [tops.min() - _HEIGHT_SLACK_M, tops.max() + _HEIGHT_SLACK_M]
    return parse_settings(scenario.settings | {"object_height": heights})
