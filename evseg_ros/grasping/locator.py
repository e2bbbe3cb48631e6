"""From masks, calibration and TF to grasps in metres. Nothing is guessed."""

import math
import operator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.grasping.gripper_mask import GripperMask
from evseg_ros.grasping.landmarks import Landmark
from evseg_ros.grasping.lens import Lens
from evseg_ros.grasping.solids import needed_baseline_m, sightlines
from evseg_ros.grasping.survey import Survey
from evseg_ros.grasping.views import Box, Sight
from evseg_ros.health import Health, Problem
from evseg_ros.sensor.calibration import Calibration, read_calibration
from evseg_ros.sensor.data import Size
from evseg_ros.sensor.poses import NoPoseError, quaternion_of
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import GraspSettings
from evseg_ros.windows.window import Window

_RIM_PX = 3
_USUAL_DROP_M = 0.6
# A score halves at this age, and at this doubt about the height.
_HALVING_AGE_NS, _HALVING_SIGMA_M = 10**9, 0.04
# The best keeps its place against others that are nearly as good.
_RUNNER_UP_SHARE = 0.9


@dataclass(frozen=True)
class Grasp:
    """In `frame`, in metres. `pose` is 4x4, between the fingertips: +z approaches and y closes.

    `top` is the z of the object's top, which is `depth` above the fingertips. `width` is the
    object's, and `opening` the gripper's on the way in. `covariance` is 6x6, as in ROS. `age_ns` is
    zero if this window showed the object there. A `score` of zero means that it cannot be taken.
    """

    id: int
    frame: str
    pose: Array
    top: float
    depth: float
    width: float
    opening: float
    covariance: Array
    score: float
    method: str
    age_ns: int

    @cached_property
    def orientation(self) -> tuple[float, ...]:
        """x, y, z, w."""
        return quaternion_of(self.pose)


class Locator:
    """Takes windows in order."""

    def __init__(self, settings: GraspSettings, rig: Rig) -> None:
        self._settings, self._rig = settings, rig
        path = settings.calibration_file
        self._from_file = read_calibration(Path(path)) if path else None
        self._gripper = GripperMask(settings.gripper_mask)
        self._level_frame = settings.support_frame or settings.target_frame
        self._checked: tuple[Calibration, Size] | None = None
        self._lens: Lens | None = None
        self._lens_problem = "no calibration: publish CameraInfo, or set calibration_file"
        self._survey = Survey(settings)
        self._epoch, self._best_id = 0, 0
        self._to_target = np.eye(4)
        self._blind = (np.zeros(0, bool),) * 2
        self._looked_up: tuple[Window, Array] | None = None
        self.health = Health([], {"calibration": "no windows yet", "tf": "no windows yet"})

    def awaits_pose(self, window: Window) -> bool:
        """Whether TF for this window is still to come."""
        try:
            if self._from_file or self._rig.calibration:
                self._camera_pose(window)
        except NoPoseError as error:
            return error.is_early
        return False

    def locate(
        self,
        window: Window,
        labels: Array,
        objects: dict[int, tuple[Box, float]],
        *,
        stale: bool,
        skim: bool = False,
    ) -> tuple[tuple[Grasp, ...], str]:
        """The grasps, best first, and what is missing if objects in view have none.

        With `skim`, it only repeats what is known.
        """
        if window.epoch != self._epoch:
            self._epoch, self._survey = window.epoch, Survey(self._settings)
        self.health = self._check_rig(window)
        problem = next((each.text for each in self.health.problems), "")
        if not (problem or stale or skim):
            self._survey.take_in(self._sight(window, labels, objects))
        if not skim:
            self._survey.work(self._best_id)
        grasps = self._grasps(window.host_ns)
        if objects and not any(each.id in objects and each.score for each in grasps):
            problem = problem or self._what_is_missing(window, objects, grasps)
        return grasps, problem

    def _check_rig(self, window: Window) -> Health:
        health = Health([], {})
        for part, check in (("calibration", self._lens_for), ("tf", self._camera_pose)):
            try:
                check(window)
                health.values[part] = "ok"
            except EvsegError as error:
                health.values[part] = str(error)
                health.problems.append(Problem(part, str(error)))
        return health

    def _camera_pose(self, window: Window) -> Array:
        """At the window's end. Also brings the target frame's pose up to date."""
        if not (self._looked_up and self._looked_up[0] is window):
            poses, level, now_ns = self._rig.poses, self._level_frame, window.host_ns
            self._to_target = poses.pose(level, self._settings.target_frame, now_ns)
            self._looked_up = window, poses.pose(window.frame_id, level, now_ns)
        return self._looked_up[1]

    def _sight(self, window: Window, labels: Array, objects: dict[int, tuple[Box, float]]) -> Sight:
        lens, pose, frame = self._lens_for(window), self._camera_pose(window), None
        if window.frame:
            # A frame may be up to half a window ahead of TF. It is then left out.
            with suppress(NoPoseError):
                taken_ns = window.frame_host_ns
                then = (
                    pose
                    if taken_ns == window.host_ns
                    else self._rig.poses.pose(window.frame_id, self._level_frame, taken_ns)
                )
                frame = window.frame.image, then
        return Sight(window.host_ns, labels, objects, pose, frame, lens, *self._blind)

    def _lens_for(self, window: Window) -> Lens:
        calibration = self._from_file or self._rig.calibration
        if calibration and (calibration, window.size) != self._checked:
            self._checked = calibration, window.size
            self._lens, self._survey = None, Survey(self._settings)
            try:
                calibration.check(window.size)
                self._lens = Lens(calibration)
            except EvsegError as error:
                self._lens_problem = f"bad calibration: {error}"
            else:
                is_blind = ~self._lens.is_valid | self._gripper.pixels(window.size)
                rim = np.ones((2 * _RIM_PX + 1,) * 2, np.uint8)
                self._blind = is_blind, cv2.dilate(is_blind.view(np.uint8), rim, borderValue=1) > 0
        if self._lens is None:
            raise EvsegError(self._lens_problem)
        return self._lens

    def _grasps(self, now_ns: int) -> tuple[Grasp, ...]:
        settings = self._settings
        grasps = [
            grasp
            for landmark in self._survey.landmarks.values()
            if (grasp := self._grasp(landmark, now_ns))
            and all(map(operator.le, settings.workspace_min, grasp.pose[:3, 3]))
            and all(map(operator.ge, settings.workspace_max, grasp.pose[:3, 3]))
        ]
        grasps.sort(key=lambda each: -each.score)
        self._best_id = grasps[0].id if grasps else 0
        return tuple(grasps)

    def _grasp(self, landmark: Landmark, now_ns: int) -> Grasp | None:
        solid, jaws = landmark.solid, landmark.jaws
        if not (solid and jaws):
            return None
        cos, sin, (x, y, z) = math.cos(jaws.yaw), math.sin(jaws.yaw), jaws.position.tolist()
        pose = np.array([[-sin, cos, 0, x], [cos, sin, 0, y], [0, 0, -1, z], [0, 0, 0, 1]])
        top, covariance = solid.top, jaws.covariance
        if self._level_frame != self._settings.target_frame:
            turn = np.kron(np.eye(2), self._to_target[:3, :3])
            pose, covariance = self._to_target @ pose, turn @ covariance @ turn.T
            top = float(self._to_target[2] @ (x, y, top, 1))
        age_ns = now_ns - landmark.seen_ns
        doubt = (1 + age_ns / _HALVING_AGE_NS) * (1 + (solid.top_sigma / _HALVING_SIGMA_M) ** 2)
        score = jaws.quality * math.sqrt(landmark.score) / doubt
        score *= 1 if landmark.id == self._best_id else _RUNNER_UP_SHARE
        frame, width, opening = self._settings.target_frame, jaws.width, jaws.opening
        return Grasp(
            landmark.id,
            frame,
            pose,
            top,
            solid.top - z,
            width,
            opening,
            covariance,
            score,
            solid.method,
            age_ns,
        )

    def _what_is_missing(
        self, window: Window, objects: dict[int, tuple[Box, float]], grasps: tuple[Grasp, ...]
    ) -> str:
        if not self._survey.looks_down:
            return (
                f"TF says that the camera does not look down in {self._level_frame}: "
                f"is {window.frame_id} its optical frame, with z forward?"
            )
        in_view = [each for each in self._survey.landmarks.values() if each.id in objects]
        if any(each.id in objects for each in grasps):
            return "every object is too wide for the gripper, too flat, or too close to another"
        if any(each.jaws for each in in_view):
            return "every object is outside the workspace"
        newest = max(in_view, key=lambda each: len(each.views), default=None)
        baseline_m = sightlines(newest.views).baseline_m if newest else 0
        lacking_cm = math.ceil(100 * (needed_baseline_m(_USUAL_DROP_M) - baseline_m) - 0.1)
        if self._settings.support_frame:
            return "no object lies on the support plane yet: check support_height if this lasts"
        if lacking_cm > 0:
            return f"move the camera {lacking_cm} cm sideways, or set support_frame if it is fixed"
        return "the views disagree so far: move further sideways, and check the calibration"
