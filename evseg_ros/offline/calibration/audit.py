"""Tests an existing calibration against a recording of a board."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evseg_ros.errors import EvsegError
from evseg_ros.mapping.lens import Lens
from evseg_ros.offline.calibration import model
from evseg_ros.offline.calibration.arm import pose_of, turn_of
from evseg_ros.offline.calibration.checks import check_search, check_turns
from evseg_ros.offline.calibration.detection import search_frames
from evseg_ros.offline.calibration.fit import FitProblem, fit_rig, free, validate
from evseg_ros.offline.calibration.model import BoardViews, RigModel, project, rms, transformed
from evseg_ros.offline.calibration.recording import BoardRecording
from evseg_ros.offline.calibration.result import QUANTITIES, CalibrationSetup, Tolerances
from evseg_ros.offline.calibration.solver import arm_path
from evseg_ros.offline.calibration.start import board_poses, match_to_arm
from evseg_ros.sensor.calibration_files import configured_lens
from evseg_ros.sensor.mount import Mount
from evseg_ros.settings import Settings

MAX_LENS_ERROR_PX = 0.5
MAX_SCATTER_M = 0.003

_OFFSETS_S = np.linspace(-0.1, 0.1, 101)
# The other lens parameters stay fixed, because the principal point can stand in for a rotation of
# the mount.
_FITTED = free(slice(model.FOCAL.stop))


@dataclass(frozen=True)
class Audit:
    """The result of testing a calibration. `problem` is empty if the calibration is good.

    `scatter_m` is the scatter of the board's centre, as the calibration places it from each view.
    """

    views: int
    turns: str
    lens_error_px: float
    scatter_m: float
    problem: str


def audit(recording: BoardRecording, setup: CalibrationSetup, settings: Settings) -> Audit:
    """Tests the lens, the mount and the clock offset.

    `setup.mount_frame` is the frame of the settings' mount, or else the camera's own frame.
    """
    board, lens = setup.board, _lens(recording, settings)
    arm = arm_path(recording, setup.mount_frame, setup.board_frame)
    mount = given.pose if (given := Mount.of(settings)) else np.eye(4)
    views = BoardViews.of(search_frames(recording.images, board), recording.times_s, board)
    if not (search := check_search(views, board)).passed:
        raise EvsegError(search.advice)
    views = views[np.all([arm.knows(views.times_s + offset) for offset in _OFFSETS_S], axis=0)]
    if not check_search(views, board).passed:
        raise EvsegError(f"only {len(views)} views of the board have a pose: {arm.problem}")

    poses = board_poses(views, board, lens)
    residuals = views.pixels - project(lens.calibration, transformed(poses, board.points))
    lens_error_px = rms(residuals[views.is_seen])
    centres_by_offset = [
        (arm(views.times_s + offset) @ mount @ poses)[:, :3, 3] for offset in _OFFSETS_S
    ]
    scatters_m = [rms(centres - centres.mean(axis=0)) for centres in centres_by_offset]
    scatter_m, least_m = scatters_m[len(scatters_m) // 2], min(scatters_m)
    turns = check_turns(arm(views.times_s), setup)

    def problems() -> Iterator[str]:
        if lens_error_px > MAX_LENS_ERROR_PX:
            yield "the corners do not fit the lens model: calibrate the lens again"
        moves = "the board seems to move: check --square, then the hand-eye calibration"
        if least_m > MAX_SCATTER_M:
            yield moves
        if scatter_m > max(1.3 * least_m, MAX_SCATTER_M / 2):
            offset_s = settings.time_offset + _OFFSETS_S[np.argmin(scatters_m)]
            yield (
                f"the clocks differ: time_offset {offset_s:.3f} brings the scatter to "
                f"{1000 * least_m:.1f} mm"
            )
        if not turns.passed:
            yield f"{turns.advice}, or errors can hide"
        matched, turned, _ = match_to_arm(views, poses, board, arm)
        if not check_search(matched, board).passed:
            yield moves
        placed = arm(matched.times_s) @ mount @ turned
        board_pose = pose_of(turn_of(placed).mean(), placed[:, :3, 3].mean(axis=0))
        rig = RigModel(board, lens.calibration, mount, board_pose)
        yield from _exceeded_tolerances(
            FitProblem(arm, setup.is_board_carried, _FITTED), rig, matched, settings
        )

    return Audit(len(views), turns.measured, lens_error_px, scatter_m, next(problems(), ""))


def _exceeded_tolerances(
    problem: FitProblem, rig: RigModel, views: BoardViews, settings: Settings
) -> Iterator[str]:
    """Fits the rig afresh, and names what is surely further off than its tolerance allows."""
    fit = fit_rig(problem, rig, views)
    errors = Tolerances.between(rig, fit.rig)
    uncertainties = Tolerances.of_fit(validate(problem, fit).covariance)
    for quantity, name, error, text, uncertainty in zip(
        QUANTITIES, Tolerances._fields, errors, errors.texts(), uncertainties, strict=True
    ):
        if error - uncertainty > getattr(settings, name):
            yield f"{quantity.lower()} is off by {text}, which is over {name}: calibrate again"


def _lens(recording: BoardRecording, settings: Settings) -> Lens:
    if not (calibration := configured_lens(settings, settings.events_topic)):
        if not (calibration := recording.rig.calibration):
            raise EvsegError("no calibration: record CameraInfo, or give a rig file as --config")
        if calibration.is_placeholder:
            raise EvsegError("no calibration: the CameraInfo is the driver's placeholder")
    calibration = calibration.for_sensor(recording.size)
    calibration.check(recording.size)
    return Lens(calibration)
