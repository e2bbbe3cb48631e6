"""Takes a recording through the steps of a calibration, and stops at one that cannot succeed."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.grasping.gripper_mask import GripperMask
from evseg_ros.mapping.lens import Lens
from evseg_ros.offline.calibration import checks
from evseg_ros.offline.calibration.arm import ArmPath
from evseg_ros.offline.calibration.checks import LIMITS, Check
from evseg_ros.offline.calibration.corners import Corners, refine_corners
from evseg_ros.offline.calibration.detection import search_frames
from evseg_ros.offline.calibration.fit import FitProblem, fit_rig, validate
from evseg_ros.offline.calibration.model import (
    UNKNOWNS,
    BoardViews,
    RigModel,
    project,
    transformed,
    view_errors_px,
)
from evseg_ros.offline.calibration.recording import BoardRecording
from evseg_ros.offline.calibration.result import CalibrationResult, CalibrationSetup
from evseg_ros.offline.calibration.start import board_poses, first_lens, first_rig, match_to_arm
from evseg_ros.sensor.drivers import NO_TOPIC
from evseg_ros.sensor.poses import NoPoseError
from evseg_ros.settings import Settings

# The first pass takes this many frames. It only has to extend the lens model to the edges.
_FIRST_PASS_FRAMES = 80
# More corners than these add time, but no accuracy that an arm could use.
_MAX_CORNERS = 20_000
# Far outside the picture, the distortion polynomial folds back into it, so corners beyond this many
# half diagonals from the centre are ignored.
_WIDEST_RAY = 2.0


@dataclass
class SolverOutcome:
    """All that a calibration has found and checked, as far as it got.

    `found` maps the index of each frame that showed the board to its corners. A `result` may still
    have failed a check.
    """

    recording: BoardRecording
    setup: CalibrationSetup
    found: dict[int, Corners] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    uncovered: list[str] | None = None
    result: CalibrationResult | None = None

    @property
    def problems(self) -> list[str]:
        return [check.advice for check in self.checks if not check.passed]

    def views(self) -> BoardViews:
        sharp = {index: view for index, view in self.found.items() if not view.is_blurred}
        return BoardViews.of(sharp, self.recording.times_s, self.setup.board)


def arm_path(recording: BoardRecording, frame: str, board_frame: str) -> ArmPath:
    try:
        return recording.path(frame, board_frame)
    except NoPoseError as error:
        frames = ", ".join(recording.rig.poses.frames[:30])
        if not frames:
            raise EvsegError("the recording has no TF: record /tf and /tf_static too") from error
        if recording.rig.poses.links(frame, board_frame):
            raise
        raise EvsegError(
            f"TF does not link {frame} to {board_frame}; the recording has the frames {frames}"
        ) from error


def calibrate(
    recording: BoardRecording, setup: CalibrationSetup, settings: Settings
) -> SolverOutcome:
    """Fits the rig to the recording. The calibration is good if the outcome has no `problems`."""
    outcome, board = SolverOutcome(recording, setup), setup.board
    if recording.rig.poses.is_below(setup.mount_frame, recording.camera_frame):
        raise EvsegError(
            f"--mount-frame must be a frame that carries the camera's {recording.camera_frame}"
        )
    arm = arm_path(recording, setup.mount_frame, setup.board_frame)
    is_hidden = GripperMask(settings.gripper_mask).pixels(recording.size)

    def passes(*new: Check) -> bool:
        """Adds the checks, which replace earlier ones of the same name, and tells if all passed."""
        outcome.checks = list({check.name: check for check in (*outcome.checks, *new)}.values())
        return not outcome.problems

    has_clock = recording.has_events or settings.events_topic == NO_TOPIC
    outcome.found = search_frames(recording.images, board)
    searched, turns = outcome.views(), checks.check_turns(arm(recording.times_s), setup)
    if outcome.found and not passes(checks.check_blur(outcome.found.values())):
        return outcome
    if not passes(checks.check_events(has_clock), checks.check_search(searched, board), turns):
        return outcome

    problem = FitProblem(arm, setup.is_board_carried, np.ones(UNKNOWNS, bool))
    square_px = float(np.median([view.square_px for view in outcome.found.values()]))
    rig, matched = _first_fit(problem, arm, searched, recording, setup)

    def outlier_share(rig: RigModel | None) -> float:
        """Returns the share of the searched views that disagree with the rig.

        These views were found with no help from the fit, so they are an independent test of it.
        """
        if rig is None:
            return 1
        errors_px = view_errors_px(rig.reprojection_errors(arm, matched), matched)
        agreeing = np.sum(errors_px < LIMITS.outlier_squares * square_px)
        return float(1 - agreeing / arm.knows(searched.times_s + rig.offset_s).sum())

    if not passes(checks.check_agreement(outlier_share(rig), setup)) or rig is None:
        return outcome
    for max_frames in (_FIRST_PASS_FRAMES, _MAX_CORNERS // len(board.points)):
        outcome.found = _follow_board(recording, rig, arm, max(max_frames, _FIRST_PASS_FRAMES))
        if len(views := outcome.views()) < LIMITS.min_searched_views:
            passes(checks.check_views(views))
            return outcome
        fit = fit_rig(problem, rig, views)
        rig = fit.rig

    outcome.result = result = CalibrationResult.of(fit, validate(problem, fit), setup)
    outcome.uncovered = checks.uncovered_corners(fit.views, recording.size, is_hidden)
    passes(
        checks.check_blur(outcome.found.values()),
        checks.check_turns(arm(fit.views.times_s + rig.offset_s), setup),
        checks.check_agreement(max(outlier_share(rig), 1 - len(fit.views) / len(views)), setup),
        checks.check_views(fit.views),
        checks.check_coverage(outcome.uncovered),
        checks.check_lens(fit),
        checks.check_left_out(result, square_px),
        checks.check_square(result),
        *checks.check_tolerances(result),
        *(checks.check_table(result.table, fit, setup) if result.table else ()),
    )
    return outcome


def _first_fit(
    problem: FitProblem,
    arm: ArmPath,
    views: BoardViews,
    recording: BoardRecording,
    setup: CalibrationSetup,
) -> tuple[RigModel | None, BoardViews]:
    """Returns a first fit of the rig, or None, and the views that rotate as the arm does.

    The corners of those views are all numbered from the same end of the board.
    """
    # Views that fit no rig make the solvers fail in these ways.
    with suppress(cv2.error, EvsegError, ValueError):
        lens = first_lens(views, setup.board, recording.size)
        poses = board_poses(views, setup.board, Lens(lens))
        views, poses, offset_s = match_to_arm(views, poses, setup.board, arm)
        if len(views) >= LIMITS.min_searched_views:
            rig = first_rig(setup.board, lens, poses, arm(views.times_s + offset_s), offset_s)
            return fit_rig(problem, rig, views).rig, views
    return None, views


def _follow_board(
    recording: BoardRecording, rig: RigModel, arm: ArmPath, max_frames: int
) -> dict[int, Corners]:
    """Looks for each corner where the rig predicts it, so a partly visible board is enough."""
    frames = np.flatnonzero(arm.knows(recording.times_s + rig.offset_s))
    frames = frames[np.unique(np.linspace(0, len(frames) - 1, max_frames).astype(int))]
    widest = _WIDEST_RAY * np.hypot(*recording.size) / 2 / rig.lens.matrix[0]

    def pixels_of(pose: Array, points: Array) -> Array:
        return project(rig.lens, transformed(pose, rig.shaped(points)))

    found, poses = {}, rig.board_in_camera(arm, recording.times_s[frames])
    for index, pose in zip(frames.tolist(), poses, strict=True):
        x, y, z = transformed(pose, rig.shaped(rig.board.points)).T
        rough = pixels_of(pose, rig.board.points)
        rough[np.hypot(x, y) > widest * z] = np.nan
        image = recording.images[index]
        if corners := refine_corners(image, rig.board, rough, partial(pixels_of, pose)):
            found[index] = corners
    return found
