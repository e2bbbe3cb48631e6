"""Checks one object's candidate grasps against the map, and rates those that clear it."""

import math
from dataclasses import dataclass

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping import reasons
from evseg_ros.grasping.candidates import GraspCandidates
from evseg_ros.grasping.collision import HEADROOM_M, Descent, Margins, lower_gripper, palm_radius
from evseg_ros.grasping.profiles import profile_of
from evseg_ros.mapping.objects import FLAT_M
from evseg_ros.mapping.scene_map import SUPPORT_PLANE, ObjectShape, Obstacles, SceneMap
from evseg_ros.settings import GraspSettings


@dataclass(frozen=True)
class Tuning:
    """These numbers were tuned on simulated scans like the picking benchmark's."""

    # The fingertips stay this far above a table whose height the user gave.
    given_clearance_m: float = 0.008
    # These are the map's own errors, which are added to those of the rig.
    vertical_error_m: float = 0.0015
    sideways_error_m: float = 0.003
    # The wide and the middling opening leave these gaps between each finger and the object.
    ample_gap_m: float = 0.025
    fair_gap_m: float = 0.011
    # Each finger needs at least this gap, combined with this share of the rig's worst error. A
    # share is enough because outlines are measured a little too wide.
    min_gap_m: float = 0.0045
    gap_share: float = 0.75
    # The fingertips go at least this far below the top, and at most this share of a finger's
    # length.
    min_depth_m: float = 0.003
    deepest_share: float = 0.65
    # A grip gets these ratings at these depths below the object's widest part, which lies about
    # this far below its top.
    grip_depths_m: tuple[float, ...] = (-0.004, 0.0, 0.008, 0.02)
    grip_ratings: tuple[float, ...] = (0.05, 0.18, 0.5, 1)
    top_to_shoulder_m: float = 0.009
    # However good the rig is, a pointed top may rise this much further than its edges suggest.
    unseen_rise_m: float = 0.013
    # A plain object is likely to rise above its edges by this share of its bulge.
    likely_bulge_share: float = 0.6
    # The rating follows a candidate's hold to this power, as friction forgives much.
    hold_power: float = 0.36
    # Grasps that rate lower than this seldom lift anything, and rest on the poorest measurements.
    min_quality: float = 0.08


TUNING = Tuning()


class CheckedGrasps:
    """C candidates, each checked with a wide, a middling and a narrow opening.

    `openings`, `tips`, `progress`, `is_clear` and `qualities` are (3, C). `tips` is how low the
    fingertips can go, which is never below `lowest` (C,). `progress` counts the checks that a grasp
    passed before its first failure, and its quality is zero unless it passed them all. `is_clear`
    marks the grasps that passed all but the check of their rating. The argument `rig` has the
    bounds of the rig's errors at the object.
    """

    def __init__(
        self,
        shape: ObjectShape,
        scene: SceneMap,
        gripper: GraspSettings,
        candidates: GraspCandidates,
        rig: Margins,
    ) -> None:
        self._shape, self._scene, self._gripper = shape, scene, gripper
        self._candidates, self._is_fixed = candidates, scene.method == SUPPORT_PLANE
        self._margins = margins = Margins(
            rig.across + TUNING.sideways_error_m,
            rig.along + TUNING.sideways_error_m,
            rig.vertical + TUNING.vertical_error_m,
        )
        least_m = max(TUNING.min_gap_m, shape.top_sigma)
        self._least_gaps = np.hypot(TUNING.gap_share * rig.across, least_m)
        narrowest = np.maximum(margins.across, self._least_gaps + 1e-6)
        preferred_gaps = np.maximum(
            np.array([[TUNING.ample_gap_m], [TUNING.fair_gap_m], [0]]), narrowest
        )
        self.openings = np.minimum(candidates.widths + 2 * preferred_gaps, gripper.max_opening)
        gaps = (self.openings - candidates.widths) / 2
        self._profile = profile_of(shape, candidates, gripper.finger_width)

        floor, floor_sigma = scene.floor_near(shape.centroid)
        self._clearance_m = (
            TUNING.given_clearance_m if scene.is_floor_given else margins.vertical + floor_sigma
        )
        palm_limit = self._palm_limit(floor)
        self.lowest = np.maximum(floor + self._clearance_m, palm_limit)
        # A round object's edges lie at its equator, so it rises above them by at most their height.
        bulge = (
            0 if self._is_fixed else TUNING.likely_bulge_share * min(shape.bulge, shape.top - floor)
        )
        self._highest_tips = shape.top + bulge - TUNING.min_depth_m
        # A flat thing seems to rise by as much as the map and the floor may be off.
        flat_m = FLAT_M + 2 * np.hypot(shape.top_sigma, floor_sigma)
        flat_m += margins.vertical if scene.is_floor_given else 0
        # `reason` names these and the later checks in the same order.
        first_checks = np.broadcast_arrays(
            self._is_fixed or shape.top - floor > flat_m,
            gaps >= self._least_gaps,
            floor + self._clearance_m <= self._highest_tips,
            palm_limit <= self._highest_tips,
        )
        # The obstacles take most of the time, and cannot matter once every grasp has failed.
        is_hopeless = not np.all(first_checks, axis=0).any()
        self._near = Obstacles.none() if is_hopeless else self._obstacles_nearby()
        descent = self._lower(self._near)
        self.tips = np.maximum(np.maximum(descent.fingers, descent.palm), self.lowest)
        qualities = self._rate(gaps)
        checks = np.broadcast_arrays(
            *first_checks,
            scene.was_seen(self._landings()).all(axis=0) & (not shape.is_cropped),
            self.tips <= self._highest_tips,
        )
        self.is_clear = np.all(checks, axis=0)
        checks = (*checks, qualities >= TUNING.min_quality)
        self.progress = np.cumprod(checks, axis=0).sum(axis=0)
        self.qualities = qualities * (self.progress == len(checks))

    def reason(self, row: int, index: int) -> str:
        """Names the first check that this grasp failed, or returns an empty string."""
        is_given = self._scene.is_floor_given
        texts = (
            reasons.TOO_FLAT,
            reasons.too_wide(self._candidates.widths[index], self._least_gaps[index]),
            reasons.too_low(self._clearance_m, is_table_given=is_given),
            reasons.RANGE_TOO_WIDE if self._is_fixed else reasons.UNMEASURED,
            reasons.CROPPED,
            reasons.BLOCKED,
            reasons.NO_HOLD,
            "",
        )
        text = texts[int(self.progress[row, index])]
        return self._why_blocked() if text == reasons.BLOCKED else text

    def _palm_limit(self, floor: float) -> Array:
        """Returns how low the fingertips can go before the palm might touch the object itself."""
        shape, finger_m = self._shape, self._gripper.finger_length
        # A plain part rises from the edges around it, which may lie well below the top.
        bulge_m = max(shape.bulge / 2, shape.shoulder + shape.bulge - shape.top)
        error_m = max(self._margins.vertical, TUNING.unseen_rise_m)
        error_m += math.hypot(2 * shape.top_sigma, bulge_m) + shape.possible_rise(floor)
        if self._is_fixed:
            error_m = shape.bulge + TUNING.given_clearance_m
        return self._profile.tops - min(finger_m - error_m, TUNING.deepest_share * finger_m)

    def _obstacles_nearby(self) -> Obstacles:
        obstacles, centroid = self._scene.obstacles, self._shape.centroid
        radius_m = palm_radius(self._gripper) + 2 * self._margins.across.max()
        radius_m += np.abs(self._candidates.middles - complex(*centroid)).max()
        # There may be 100,000 columns, so a square around the object rules most of them out first.
        (x, y, z), limits = obstacles.tops, radius_m + obstacles.radii
        is_near = (np.abs(x - centroid[0]) < limits) & (np.abs(y - centroid[1]) < limits)
        near = obstacles.where(
            is_near & (z > self.lowest.min() - self._margins.vertical - HEADROOM_M)
        )
        squares = ((near.tops[:2] - centroid[:, None]) ** 2).sum(axis=0)
        return near.where(
            (squares < (radius_m + near.radii) ** 2) & (near.owners != self._shape.id)
        )

    def _lower(self, obstacles: Obstacles) -> Descent:
        return lower_gripper(
            self._candidates, self.openings, obstacles, self._margins, self._gripper
        )

    def _landings(self) -> Array:
        """Returns the (3, 2, 3, C) points at which the outer sides of the fingers come down.

        The axes are the coordinate, the finger, the opening and the candidate.
        """
        outwards = (self.openings / 2 + self._gripper.finger_thickness) * self._candidates.closings
        places = self._candidates.middles + np.array([outwards, -outwards])
        heights = self.tips.clip(None, np.maximum(self._highest_tips, self.lowest))
        return np.array([places.real, places.imag, np.broadcast_to(heights, places.shape)])

    def _rate(self, gaps: Array) -> Array:
        shape, candidates = self._shape, self._candidates
        # Each of these heights is off at times, so the grip is judged by all three.
        heights = shape.shoulder, self._profile.contacts.max(axis=0), self._profile.tops
        depths = (sum(heights) - TUNING.top_to_shoulder_m) / 3 - shape.top_sigma / 2 - self.tips
        firmness = np.interp(depths, TUNING.grip_depths_m, TUNING.grip_ratings)
        room = (gaps / (self._margins.across + TUNING.sideways_error_m)).clip(0, 1)
        room *= (gaps / TUNING.ample_gap_m).clip(0, 1) ** 0.2
        narrowness = candidates.widths.min().clip(1e-3) / candidates.widths.clip(1e-3)
        fit = candidates.holds**TUNING.hold_power * np.sqrt(narrowness * room * shape.confidence)
        return np.asarray(fit * firmness)

    def _why_blocked(self) -> str:
        """Tells measured obstacles from space that could not be seen into."""
        descent = self._lower(self._near.where(self._near.is_measured))
        is_clear = np.maximum(descent.fingers, descent.palm) <= self._highest_tips
        if not (is_clear & (self.progress == self.progress.max())).any():
            return reasons.BLOCKED
        return reasons.UNSEEN_FIXED if self._is_fixed else reasons.UNSEEN
