"""Makes a first estimate of the rig, with OpenCV's solvers."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.mapping.lens import Lens
from evseg_ros.offline.calibration.arm import MAX_OFFSET_S, ArmPath, pose_of, turn_of
from evseg_ros.offline.calibration.board import Board
from evseg_ros.offline.calibration.model import BoardViews, RigModel
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import Size

_LENS_VIEWS = 20
_OFFSET_STEP_S = 0.01
# A view whose rotations differ from the arm's by more than this is taken for a false detection.
_OUTLIER_RADIANS = np.radians(5)


def first_lens(views: BoardViews, board: Board, size: Size) -> Calibration:
    """Fits the views that show most of the board, with two radial terms of distortion."""
    counts = views.is_seen.sum(axis=1)
    full = views[counts >= np.median(counts)]
    chosen = full[:: max(1, len(full) // _LENS_VIEWS)]
    points = [board.points[is_seen].astype(np.float32) for is_seen in chosen.is_seen]
    pixels = [view[np.isfinite(view[:, 0])].astype(np.float32) for view in chosen.pixels]
    flags = cv2.CALIB_FIX_K3 | cv2.CALIB_ZERO_TANGENT_DIST
    _, matrix, distortion, _, _ = cv2.calibrateCamera(
        points, pixels, size, np.eye(3), np.zeros(5), flags=flags
    )
    return Calibration(size, tuple(matrix.ravel().tolist()), tuple(distortion.ravel().tolist()))


def board_poses(views: BoardViews, board: Board, lens: Lens) -> Array:
    """Returns the board's (V, 4, 4) poses in the camera, each from its own picture alone."""
    poses = []
    for pixels, is_seen in zip(views.pixels, views.is_seen, strict=True):
        rays = lens.undistort(pixels[is_seen, None])
        _, turn, shift = cv2.solvePnP(board.points[is_seen], rays, np.eye(3), np.zeros(4))
        poses.append(pose_of(Rotation.from_rotvec(turn.ravel()), shift.ravel()))
    return np.array(poses)


def match_to_arm(
    views: BoardViews, poses: Array, board: Board, arm: ArmPath
) -> tuple[BoardViews, Array, float]:
    """Finds the clock's offset, and numbers each view's corners from the same end of the board.

    Between two views the camera turns by the same angle as the arm, however it is mounted.
    Returns the views for which that holds, their poses, and the offset.
    """
    quarters = np.array(board.quarter_turns)
    spins = pose_of(
        Rotation.from_rotvec(np.outer(quarters, (0, 0, np.pi / 2))), np.zeros((len(quarters), 3))
    )
    seen = np.array([_angles(poses @ spin, poses) for spin in spins])

    def mismatches(offset_s: float) -> Array:
        """Returns how far the camera's rotation between two views differs from the arm's.

        The angles are (quarter turns, V, V), in radians.
        """
        wrist = arm(views.times_s + offset_s)
        return np.asarray(np.abs(seen - _angles(wrist, wrist)))

    def cost(offset_s: float) -> float:
        is_known = arm.knows(views.times_s + offset_s)
        if is_known.mean() < 0.5:
            return np.inf
        least = mismatches(offset_s).min(axis=0)[is_known][:, is_known]
        return float(least.clip(0, _OUTLIER_RADIANS).mean())

    offsets_s = sorted(np.arange(-MAX_OFFSET_S, MAX_OFFSET_S, _OFFSET_STEP_S).tolist(), key=abs)
    offset_s = min(offsets_s, key=cost)
    is_known, misfit = arm.knows(views.times_s + offset_s), mismatches(offset_s)
    # Each view is compared with all that are settled, as one pair alone can fit two numberings.
    pixels, turned = views.pixels.copy(), poses.copy()
    settled: list[int] = []
    wrist = arm(views.times_s + offset_s)
    for index in np.argsort(np.median(misfit.min(axis=0), axis=1) + ~is_known):
        angles = _angles(poses[index] @ spins, turned[settled])
        choice = np.abs(angles - _angles(wrist[[index]], wrist[settled])).sum(axis=1).argmin()
        grid = pixels[index].reshape(*board.corners[::-1], 2)
        pixels[index] = np.rot90(grid, quarters[choice]).reshape(-1, 2).copy()
        turned[index] = poses[index] @ spins[choice]
        settled += [index] * bool(is_known[index])
    disagreements = np.median(np.abs(_angles(turned, turned) - _angles(wrist, wrist)), axis=1)
    is_kept = is_known & (disagreements < _OUTLIER_RADIANS)
    return replace(views, pixels=pixels)[is_kept], turned[is_kept], offset_s


def first_rig(
    board: Board, lens: Calibration, poses: Array, wrist: Array, offset_s: float
) -> RigModel:
    """Solves the hand-eye problem.

    `poses` are the board's (V, 4, 4) poses in the camera, and `wrist` the arm's at the same times.
    """
    parts = [list(part) for pose in (wrist, poses) for part in (pose[:, :3, :3], pose[:, :3, 3:])]
    rotation, _ = cv2.calibrateHandEye(
        parts[0], parts[1], parts[2], parts[3], method=cv2.CALIB_HAND_EYE_PARK
    )
    # OpenCV's position trusts the squares' size. This solves for the mount's position, the board's
    # and the size together.
    turns = wrist[:, :3, :3]
    design = np.dstack(
        [turns, np.broadcast_to(-np.eye(3), turns.shape), turns @ rotation @ poses[:, :3, 3:]]
    )
    solved = np.linalg.lstsq(design.reshape(-1, 7), -wrist[:, :3, 3].ravel(), rcond=None)[0]
    mount = pose_of(Rotation.from_matrix(rotation), solved[:3])
    board_pose = pose_of(turn_of(wrist @ mount @ poses).mean(), solved[3:6])
    return RigModel(board, lens, mount, board_pose, offset_s, float(solved[6]))


def _angles(poses: Array, others: Array) -> Array:
    """Returns (A, B): the angle between each of `poses` and each of `others`."""
    # The trace of one rotation against another is 1 + 2 cos of the angle between them.
    traces = np.inner(poses[:, :3, :3].reshape(-1, 9), others[:, :3, :3].reshape(-1, 9))
    return np.asarray(np.arccos(np.clip((traces - 1) / 2, -1, 1)))
