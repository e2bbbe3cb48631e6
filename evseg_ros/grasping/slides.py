"""Notices objects that slide from their mapped place while the camera moves.

A level patch of probes lies through the middle of each object, fixed in the world. A mask's
centroid on that patch hardly depends on the viewpoint, as the top and the foot shift opposite ways.
It is compared with the centroid in the map's reference view, so most errors of the rig cancel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.collision import clearance_of
from evseg_ros.grasping.mask_lookup import MaskLookup
from evseg_ros.grasping.plan import Plan
from evseg_ros.mapping.scene_map import ObjectShape, SceneMap
from evseg_ros.settings import GraspSettings


@dataclass(frozen=True)
class Tuning:
    """These numbers were tuned on the tracked masks of simulated still scenes."""

    # The patch extends this far beyond the object, which limits the slide that can be measured.
    border_m: float = 0.02
    # A clearance is clipped to this range. Masks of still objects wander too far for a smaller one
    # to be watched.
    min_clearance_m: float = 0.009
    max_clearance_m: float = 0.03
    # A neighbour that is further from the gripper than this is left to the next map.
    furthest_neighbour_m: float = 0.06
    # The part of a slide that nothing else explains may take this share of a clearance.
    unexplained_share: float = 0.65
    # A mask that comes back within this share of the limit had only drifted.
    return_share: float = 0.7
    # A mask may move as if it lay this share of its object's height above or below the patch.
    height_share: float = 0.25
    # A mask that grows on one side shifts its centroid by at least this share of the growth.
    growth_share: float = 0.25
    # A mask that has grown or shrunk by more than this factor no longer outlines the same thing.
    max_growth_factor: float = 2.0


TUNING = Tuning()
# A Fibonacci lattice has no rows, so a mask's edge crosses its probes one at a time.
_PROBES, _STRIDE = 233, 144
_LATTICE = (np.arange(_PROBES) * np.array([[1], [_STRIDE]]) % _PROBES + 0.5) / _PROBES - 0.5


class SlideCheck:
    """Watches the objects that one map's grasps must clear. `reference` is the map's own view."""

    def __init__(
        self, scene: SceneMap, plans: list[Plan], reference: MaskLookup, gripper: GraspSettings
    ) -> None:
        self._limits = {
            (plan.shape.id, object_id): clearance_m
            for plan in plans
            if plan.quality
            for object_id, clearance_m in _clearances(plan, scene.objects, gripper).items()
        }
        # For each pair of `_limits` that is exceeded, this has the id of the mask that slid.
        self._exceeded: dict[tuple[int, int], int] = {}
        watched = {object_id for _, object_id in self._limits}
        shapes = [shape for shape in scene.objects if shape.id in watched]
        self._gauge = SlideGauge(scene, shapes, reference)

    def check(self, view: MaskLookup, mask_ids: dict[int, int]) -> set[int]:
        """Returns the ids of the objects whose grasp has lost its clearance through a slide.

        `mask_ids` maps each object's id in the map to the id of its mask in this view.
        """
        slides = self._gauge.measure(view, mask_ids)
        for pair, limit_m in self._limits.items():
            if (slide_m := slides.get(pair[1])) is None:
                continue
            mask_id = mask_ids[pair[1]]
            if slide_m > limit_m:
                self._exceeded.setdefault(pair, mask_id)
            # Another mask in the same place may be the next part on a belt.
            elif slide_m < TUNING.return_share * limit_m and self._exceeded.get(pair) == mask_id:
                del self._exceeded[pair]
        return {grasped_id for grasped_id, _ in self._exceeded}


class SlideGauge:
    """Measures how far some of a map's objects have slid since the `reference` view."""

    def __init__(
        self, scene: SceneMap, shapes: Sequence[ObjectShape], reference: MaskLookup
    ) -> None:
        self._shapes = shapes
        if not self._shapes:
            return
        self._origin = origin = reference.pose[:3, 3]
        self._heights_m = [
            max(shape.top - scene.floor_near(shape.centroid)[0], 0) for shape in self._shapes
        ]
        pairs = zip(self._shapes, self._heights_m, strict=True)
        patches = [_patch(shape, shape.top - height_m / 2, origin) for shape, height_m in pairs]
        self._probes = np.stack(patches, axis=1).astype(np.float32)
        self._middles = self._probes.mean(axis=2).T.tolist()
        # A product with these gives the count of any set of probes, and the sums of their places.
        self._terms = np.dstack([np.ones_like(self._probes[0]), *self._probes[:2]])
        ids, self._was_inside = reference.read(reference.pixels(self._probes))
        self._was_covered = ids == np.array([shape.id for shape in self._shapes])[:, None]

    def measure(self, view: MaskLookup, mask_ids: dict[int, int]) -> dict[int, float]:
        """Returns the clearance that each object's slide calls for, by its id in the map."""
        if not self._shapes:
            return {}
        ids, is_inside = view.read(view.pixels(self._probes))
        expected_ids = np.array([mask_ids.get(shape.id, -1) for shape in self._shapes])
        # Only the probes that both views have in the picture can be compared.
        covered = np.empty((len(expected_ids), 2, _PROBES), np.float32)
        covered[:, 0] = self._was_covered & is_inside
        covered[:, 1] = (ids == expected_ids[:, None]) & self._was_inside
        origins, slides = (self._origin.tolist(), view.pose[:3, 3].tolist()), {}
        for shape, height_m, (x, y, z), (before, now) in zip(
            self._shapes,
            self._heights_m,
            self._middles,
            (covered @ self._terms).tolist(),
            strict=True,
        ):
            if before[0] / TUNING.max_growth_factor < now[0] < before[0] * TUNING.max_growth_factor:
                shift = complex(*now[1:]) / now[0] - complex(*before[1:]) / before[0]
                first, last = (complex(x - a, y - b) / max(c - z, 1e-3) for a, b, c in origins)
                parallax = (last - first) * height_m * TUNING.height_share
                growth_m = abs(now[0] / before[0] - 1) * math.sqrt(shape.sample_area)
                unexplained_m = (
                    _distance_to_segment(shift, parallax) - TUNING.growth_share * growth_m
                )
                slides[shape.id] = max(abs(shift), unexplained_m / TUNING.unexplained_share)
        return slides


def loses_clearance(
    plan: Plan, scene: SceneMap, slides: dict[int, float], gripper: GraspSettings
) -> bool:
    """Says whether the slides from a `SlideGauge` take up a clearance that this grasp needs."""
    slid = tuple(
        shape for shape in scene.objects if slides.get(shape.id, 0) > TUNING.min_clearance_m
    )
    limits = _clearances(plan, slid, gripper)
    return any(slides[object_id] > limit_m for object_id, limit_m in limits.items())


def _clearances(
    plan: Plan, shapes: tuple[ObjectShape, ...], gripper: GraspSettings
) -> dict[int, float]:
    """Returns how far the plan's own object and its neighbours may slide, by their ids."""
    clearances = {}
    for shape in shapes:
        gap_m = clearance_of(shape, plan.position, plan.yaw, plan.envelope(gripper))
        if shape is plan.shape:
            # The fingers must also still meet the part that was chosen.
            gap_m = min(gap_m, gripper.finger_width)
        if gap_m < TUNING.furthest_neighbour_m:
            clearances[shape.id] = min(max(gap_m, TUNING.min_clearance_m), TUNING.max_clearance_m)
    return clearances


def _patch(shape: ObjectShape, height: float, origin: Array) -> Array:
    """Returns (3, N) probes at this height, around the object as it is seen from `origin`."""
    rays = shape.prism.reshape(-1, 3) - origin
    places = origin[:2] + rays[:, :2] * ((height - origin[2]) / rays[:, 2:])
    middle_mm, sides_mm, degrees = cv2.minAreaRect(1000 * places.astype(np.float32))
    offsets = (np.divide(sides_mm, 1000) + 2 * TUNING.border_m) * (1, 1j) @ _LATTICE
    probes = complex(*middle_mm) / 1000 + offsets * np.exp(1j * np.radians(degrees))
    return np.array([probes.real, probes.imag, np.full(_PROBES, height)])


def _distance_to_segment(point: complex, end: complex) -> float:
    """Returns the distance from a point to the line between `-end` and `end`."""
    share = (point * end.conjugate()).real / (abs(end) ** 2 + 1e-18)
    return abs(point - min(max(share, -1), 1) * end)
