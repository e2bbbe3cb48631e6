"""Searches one object for jaw grasps when a planner asks, more widely than each map has time to.

Each finger gets a gap of its own. It can then come down in a hole between two neighbours, and the
palm can keep away from a wall. The jaws push the object to their middle as they close.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping import checks
from evseg_ros.grasping.candidates import ALL_PLACES, GraspCandidates, sample_candidates
from evseg_ros.grasping.chances import jaw_scores
from evseg_ros.grasping.collision import HEADROOM_M, Margins, lower_gripper, palm_radius
from evseg_ros.grasping.grips import Grips
from evseg_ros.grasping.jaws import RigBounds
from evseg_ros.grasping.plan import Plan, covariance_of
from evseg_ros.grasping.sections import Sections
from evseg_ros.mapping.scene_map import ObjectShape, Obstacles, SceneMap
from evseg_ros.settings import GraspSettings


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated bins."""

    # Each finger is tried with each of these additions to its least gap, as far as the jaws open.
    extra_gaps_m: tuple[float, ...] = (0, 0.003, 0.007, 0.013, 0.022, 0.045)
    # A candidate gets the gaps that let it go deepest. At each of these widths, the narrower gap is
    # worth the matching depth.
    gaps_m: tuple[float, ...] = (0.005, 0.01, 0.02)
    gap_worths_m: tuple[float, ...] = (0, 0.003, 0.004)
    # Pushing the object sideways costs this share of the distance, in depth.
    push_share: float = 0.25
    # This many of the best candidates are checked for collisions.
    max_checked: int = 24


TUNING = Tuning()
_EXTRA_GAPS_M = np.reshape(np.meshgrid(TUNING.extra_gaps_m, TUNING.extra_gaps_m), (2, -1, 1))


class JawGraspSearch:
    """Searches an object that stereo has measured."""

    def __init__(self, shape: ObjectShape, scene: SceneMap, gripper: GraspSettings) -> None:
        self._shape, self._scene, self._gripper = shape, scene, gripper
        self._bounds = RigBounds.at(shape, scene)
        self._highest_tips = shape.top - checks.TUNING.min_depth_m

    def ranked(self) -> Iterator[Plan]:
        """Yields the feasible grasps, best first."""
        grips = self._in_the_open()
        if self._scene.refusal or not len(grips.tips):
            return
        obstacles = self._obstacles_near(grips)
        grips = self._with_best_gaps(grips, obstacles)
        grips = grips.where(grips.tips <= self._highest_tips)
        if not len(grips.tips):
            return
        order = np.argsort(-self._scores(grips))
        grips = self._lowered(grips.where(order[: TUNING.max_checked]), obstacles)
        scores = self._scores(grips)
        middles, openings = grips.middles, grips.openings
        for index in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)].tolist():
            position = np.array([middles[index].real, middles[index].imag, grips.tips[index]])
            yield Plan(
                self._shape,
                position,
                # Half a turn gives the same grasp, so the yaw that turns the wrist least is taken.
                float((np.angle(grips.candidates.closings[index]) + np.pi / 2) % np.pi - np.pi / 2),
                float(grips.candidates.widths[index]),
                float(openings[index]),
                float(scores[index]),
                "",
                covariance_of(self._shape, self._scene, position),
            )

    def _scores(self, grips: Grips) -> Array:
        floor, _ = self._scene.floor_near(self._shape.centroid)
        return jaw_scores(self._shape, floor, grips, self._gripper.finger_width)

    def _in_the_open(self) -> Grips:
        """Returns the grips that the object and the table allow, with their least gaps."""
        shape, gripper = self._shape, self._gripper
        candidates = sample_candidates(
            shape.outline,
            shape.centroid,
            gripper.finger_width,
            self._bounds.landing_error_m,
            [],
            ALL_PLACES,
        )
        # The narrowest is always kept, as the checks need a candidate.
        candidates = candidates.where(
            candidates.widths <= max(gripper.max_opening, candidates.widths.min())
        )
        alone = replace(self._scene, obstacles=Obstacles.none())
        checked = checks.CheckedGrasps(
            shape, alone, gripper, candidates, self._bounds.margins(candidates)
        )
        gaps = np.tile((checked.openings[-1] - candidates.widths) / 2, (2, 1))
        grips = Grips(candidates, gaps, checked.lowest, checked.lowest)
        return grips.where(checked.is_clear[-1] & (candidates.holds > 0))

    def _margins(self, candidates: GraspCandidates) -> Margins:
        """Returns the rig's errors and the map's own together."""
        across, along, vertical = self._bounds.margins(candidates)
        sideways_m, vertical_m = checks.TUNING.sideways_error_m, checks.TUNING.vertical_error_m
        return Margins(across + sideways_m, along + sideways_m, vertical + vertical_m)

    def _obstacles_near(self, grips: Grips) -> Obstacles:
        """Returns the columns that the gripper could meet, with any gaps."""
        shape, margins = self._shape, self._margins(grips.candidates)
        pushes_m = (self._gripper.max_opening - grips.openings) / 2
        reach_m = (np.abs(grips.middles - complex(*shape.centroid)) + pushes_m).max()
        reach_m += palm_radius(self._gripper) + np.hypot(margins.across, margins.along).max()
        obstacles = self._scene.obstacles
        (x, y), z = obstacles.tops[:2] - shape.centroid[:, None], obstacles.tops[2]
        # A column counts as a square around its radius.
        is_near = x * x + y * y < (reach_m + np.sqrt(2) * obstacles.radii) ** 2
        is_high = z > grips.lowest.min() - margins.vertical - HEADROOM_M
        return obstacles.where(is_near & is_high & (obstacles.owners != shape.id))

    def _with_best_gaps(self, grips: Grips, obstacles: Obstacles) -> Grips:
        """Chooses each finger's gap, and estimates how deep the gripper then gets."""
        candidates, gripper = grips.candidates, self._gripper
        sections = Sections(candidates, obstacles, self._margins(candidates), gripper)
        spare_m = (gripper.max_opening - grips.openings).clip(0)
        shares = np.minimum(1, spare_m / (_EXTRA_GAPS_M.sum(axis=0) + 1e-9))
        # The axes are the finger, the pair of gaps and the candidate.
        gaps = grips.gaps[:, None] + shares * _EXTRA_GAPS_M
        outwards = gaps + candidates.widths / 2 + gripper.finger_thickness
        fingers = sections.finger(np.array([-outwards[0], outwards[1]])).max(axis=0)
        pushes = (gaps[1] - gaps[0]) / 2
        tips = np.maximum(np.maximum(fingers, sections.palm(pushes)), grips.lowest)
        worths = np.interp(gaps.min(axis=0), TUNING.gaps_m, TUNING.gap_worths_m)
        best = (tips + TUNING.push_share * np.abs(pushes) - worths).argmin(axis=0)
        every = np.arange(len(best))
        return grips._replace(gaps=gaps[:, best, every], tips=tips[best, every])

    def _lowered(self, grips: Grips, obstacles: Obstacles) -> Grips:
        """Lowers the gripper through the map itself, and keeps the grips that it reaches."""
        candidates, openings, gripper = grips.candidates, grips.openings, self._gripper
        descent = lower_gripper(
            candidates, openings[None], obstacles, self._margins(candidates), gripper, grips.pushes
        )
        tips = np.maximum(np.maximum(descent.fingers[0], descent.palm), grips.lowest)
        outwards = (openings / 2 + gripper.finger_thickness) * candidates.closings
        landings = grips.middles + np.array([outwards, -outwards])
        is_seen = self._scene.was_seen(np.array([landings.real, landings.imag, [tips, tips]]))
        is_reached = (tips <= self._highest_tips) & is_seen.all(axis=0)
        return grips._replace(tips=tips).where(is_reached)
