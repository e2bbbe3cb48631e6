"""Plans grasps for a suction cup, which comes in along the normal of a flat patch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping import checks, reasons
from evseg_ros.grasping.faces import Patches, flat_patches
from evseg_ros.grasping.plan import Plan, covariance_of
from evseg_ros.mapping.scene_map import SUPPORT_PLANE, ObjectShape, Obstacles, SceneMap
from evseg_ros.settings import GraspSettings


@dataclass(frozen=True)
class Tuning:
    """These numbers were tuned on simulated bins like the picking benchmark's."""

    # The pose lies this far below the surface, so that the cup's spring presses the lip on.
    press_m: float = 0.005
    # The lip stays this far above the table, beyond the errors of the map and the rig.
    floor_clearance_m: float = 0.002
    # The rating halves at this distance from the centroid, as the weight then peels the lip off.
    halving_lever_m: float = 0.025
    # With this power, a score means about as good a chance as the same score for the jaws.
    power: float = 1.6
    # This many of the best patches on each face are checked for collisions.
    max_patches: int = 12


TUNING = Tuning()
_DIRECTIONS = np.eye(3)
# These are the reasons for failing each check, in the order of the checks.
_FAILURES = reasons.NO_FLAT_PATCH, reasons.TOO_FLAT_FOR_CUP, reasons.CUP_BLOCKED


class SuctionGraspPlanner:
    """Plans one object's suction grasps."""

    def __init__(self, shape: ObjectShape, scene: SceneMap, gripper: GraspSettings) -> None:
        self._shape, self._scene, self._gripper = shape, scene, gripper
        bounds = scene.rig.bound(shape.top_centre, _DIRECTIONS)
        self._sideways_m = float(np.hypot(*bounds[:2])) + checks.TUNING.sideways_error_m
        self._vertical_m = float(bounds[2]) + checks.TUNING.vertical_error_m
        self._progress = 0
        self._refusal = scene.refusal or reasons.CROPPED * shape.is_cropped
        if scene.method == SUPPORT_PLANE:
            self._refusal = reasons.CUP_NEEDS_SCAN
        faces = () if self._refusal else flat_patches(shape, scene, gripper.cup_diameter / 2)
        plans = [plan for face in faces for plan in self._plans_on(face)]
        self._plans = sorted(plans, key=lambda plan: -plan.quality)

    def best(self) -> Plan:
        """Returns the best grasp. If none is feasible, a plan on the top has the reason."""
        if self._plans:
            return self._plans[0]
        top = self._shape.top_centre
        return self._plan(top, _DIRECTIONS[2], 0.0, self._refusal or _FAILURES[self._progress])

    def ranked(self) -> Iterator[Plan]:
        """Yields the feasible grasps, best first."""
        return iter(self._plans)

    def _plans_on(self, face: Patches) -> Iterator[Plan]:
        shape, scene, radius_m = self._shape, self._scene, self._gripper.cup_diameter / 2
        levers_m = np.hypot(*(face.places[:2] - shape.centroid[:, None]))
        confidence = np.sqrt(shape.confidence)
        balance = 1 / (1 + (levers_m / TUNING.halving_lever_m) ** 2)
        qualities = (face.ratings * confidence * balance * face.normal[2] ** 2) ** TUNING.power
        floor, floor_sigma = scene.floor_near(shape.centroid)
        # A print may seem to rise by as much as the map and the floor can be off.
        lowest = floor + TUNING.floor_clearance_m + self._vertical_m + 2 * floor_sigma
        lowest += radius_m * np.hypot(*face.normal[:2])
        for index in np.argsort(-qualities)[: TUNING.max_patches].tolist():
            place, quality = face.places[:, index], float(qualities[index])
            if quality < checks.TUNING.min_quality:
                return
            self._progress = max(self._progress, 1)
            if place[2] - face.sigma < lowest:
                continue
            self._progress = 2
            lip = place - min(TUNING.press_m, place[2] - lowest) * face.normal
            if self._is_clear(lip, face):
                yield self._plan(lip, face.normal, quality, "")

    def _is_clear(self, lip: Array, face: Patches) -> bool:
        """Says whether the cup and its holder clear every column, all the way in."""
        scene, size = self._scene, self._gripper
        obstacles = scene.obstacles
        is_high = obstacles.tops[2] > lip[2] - size.cup_diameter - self._vertical_m
        others = obstacles.where(is_high & (obstacles.owners != self._shape.id))
        columns = Obstacles.join([others, Obstacles.of(face.above, 0.0, 0, known=True)])
        slant, slope = np.hypot(*face.normal[:2]), face.normal[:2] / face.normal[2]
        parts = (0, size.cup_diameter / 2), (size.cup_length, size.cup_holder_diameter / 2)
        for back_m, radius_m in parts:
            # A slanted cylinder lies within upright discs around its axis, from its lowest point.
            start = lip + back_m * face.normal - radius_m * slant * np.append(slope, 1)
            offsets = columns.tops - start[:, None]
            rises = offsets[2] + self._vertical_m
            nearest = (slope @ offsets[:2] / (slope @ slope + 1e-12)).clip(0, rises.clip(0))
            gaps = np.hypot(*(offsets[:2] - slope[:, None] * nearest)) - columns.radii
            if ((rises > 0) & (gaps < radius_m / face.normal[2] + self._sideways_m)).any():
                return False
        # The way in must lie in the picture, at least up to the top of the highest thing near it.
        rise_m = min(float(columns.tops[2, columns.is_measured].max(initial=lip[2])) - lip[2], 0.15)
        return bool(scene.was_seen((lip + rise_m * np.append(slope, 1))[:, None]).all())

    def _plan(self, position: Array, normal: Array, quality: float, reason: str) -> Plan:
        covariance = covariance_of(self._shape, self._scene, position)
        diameter = self._gripper.cup_diameter
        sizes = diameter, diameter
        return Plan(self._shape, position, 0.0, *sizes, quality, reason, covariance, normal)
