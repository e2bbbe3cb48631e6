"""Defines the unknowns of a calibration, and predicts the board's corners in each picture."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.offline.calibration.arm import pose_of
from evseg_ros.offline.calibration.board import Board
from evseg_ros.offline.calibration.corners import Corners
from evseg_ros.sensor.calibration import FISHEYE, Calibration

# A step of the fit is one vector, laid out by these slices. Poses step in their own frames.
MOUNT_TURN, MOUNT_SHIFT = slice(0, 3), slice(3, 6)
BOARD_TURN, BOARD_SHIFT = slice(6, 9), slice(9, 12)
OFFSET = slice(12, 13)
SCALE, STRETCH, BOW = slice(13, 14), slice(14, 15), slice(15, 18)
FOCAL, PIXEL_ASPECT, CENTRE, DISTORTION = slice(18, 19), slice(19, 20), slice(20, 22), slice(22, 27)
UNKNOWNS = 27

# An arm maps (T,) times to (T, 4, 4) poses of the camera's mount frame in the board's TF frame.
Arm = Callable[[Array], Array]


@dataclass(frozen=True)
class BoardViews:
    """The frames that show the board. `pixels` is (V, N, 2), and NaN for unseen corners."""

    frames: Array
    times_s: Array
    pixels: Array

    @classmethod
    def of(cls, found: Mapping[int, Corners], times_s: Array, board: Board) -> "BoardViews":
        frames = np.array(list(found), int)
        pixels = np.reshape([view.pixels for view in found.values()], (-1, len(board.points), 2))
        return cls(frames, times_s[frames], pixels)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, chosen: Array | slice) -> "BoardViews":
        return BoardViews(self.frames[chosen], self.times_s[chosen], self.pixels[chosen])

    @property
    def is_seen(self) -> Array:
        return np.asarray(np.isfinite(self.pixels[..., 0]))


@dataclass(frozen=True)
class RigModel:
    """The values of all that a calibration finds.

    `mount` is the camera's pose in its mount frame, and `board_pose` is the board's pose in its TF
    frame. `offset_s` is added to the frames' stamps. No print is exact, so the board is larger by
    `scale`, wider than it is high by `stretch`, and out of its plane by three quadratic terms,
    `bow_m`.
    """

    board: Board
    lens: Calibration
    mount: Array
    board_pose: Array
    offset_s: float = 0.0
    scale: float = 1.0
    stretch: float = 0.0
    bow_m: Array = field(default_factory=lambda: np.zeros(3))

    def moved(self, step: Array) -> "RigModel":
        matrix = np.array(self.lens.matrix, float)
        matrix[[0, 4]] *= (1 + step[FOCAL]) * (1 + step[PIXEL_ASPECT] * (0.5, -0.5))
        matrix[[2, 5]] += step[CENTRE]
        distortion = self.lens.distortion
        if step[DISTORTION].any():
            distortion = tuple(map(sum, zip_longest(distortion, step[DISTORTION], fillvalue=0)))
        return RigModel(
            self.board,
            replace(self.lens, matrix=tuple(matrix.tolist()), distortion=distortion),
            self.mount @ pose_of(Rotation.from_rotvec(step[MOUNT_TURN]), step[MOUNT_SHIFT]),
            self.board_pose @ pose_of(Rotation.from_rotvec(step[BOARD_TURN]), step[BOARD_SHIFT]),
            self.offset_s + step[OFFSET].item(),
            self.scale * (1 + step[SCALE].item()),
            self.stretch + step[STRETCH].item(),
            self.bow_m + step[BOW],
        )

    def shaped(self, points: Array) -> Array:
        """Maps (..., 3) points of the ideal board to the printed board."""
        u, v = (points[..., axis] / self.board.points[-1, axis] for axis in range(2))
        shaped = points * (self.scale * (1 + self.stretch * np.array([0.5, -0.5, 0])))
        # The terms average to about zero, so that the board's own plane is its mean plane.
        shaped[..., 2] = np.stack([u * u - 1 / 3, v * v - 1 / 3, u * v], axis=-1) @ self.bow_m
        return np.asarray(shaped)

    def board_in_camera(self, arm: Arm, times_s: Array) -> Array:
        """Returns the board's (T, 4, 4) poses in the camera's frame."""
        cameras = arm(times_s + self.offset_s) @ self.mount
        return np.asarray(np.linalg.inv(cameras) @ self.board_pose)

    def corners_in_camera(self, arm: Arm, views: BoardViews) -> Array:
        """Returns the (V, N, 3) corners of the printed board in the camera's frame."""
        return transformed(self.board_in_camera(arm, views.times_s), self.shaped(self.board.points))

    def reprojection_errors(self, arm: Arm, views: BoardViews) -> Array:
        """Returns the (V, N, 2) seen corners less the predicted ones, with zero for unseen ones."""
        errors, is_seen = np.zeros(views.pixels.shape), views.is_seen
        points = self.corners_in_camera(arm, views)[is_seen]
        errors[is_seen] = views.pixels[is_seen] - project(self.lens, points)
        return errors


def transformed(poses: Array, points: Array) -> Array:
    return np.asarray(points @ poses[..., :3, :3].swapaxes(-1, -2) + poses[..., None, :3, 3])


def project(lens: Calibration, points: Array) -> Array:
    """Maps (..., 3) points in the camera's frame to (..., 2) pixels."""
    matrix, distortion = np.reshape(lens.matrix, (3, 3)).astype(float), lens.distortion
    library = cv2.fisheye if lens.model == FISHEYE else cv2
    coefficients = np.array(distortion if any(distortion) else [0] * 4, float)
    pixels, _ = library.projectPoints(
        points.reshape(-1, 1, 3), np.zeros(3), np.zeros(3), matrix, coefficients
    )
    return np.asarray(pixels.reshape(*points.shape[:-1], 2))


def rms(vectors: Array) -> float:
    """Returns the root mean square length of (N, D) vectors."""
    return float(np.sqrt((vectors**2).sum(axis=1).mean()))


def view_errors_px(errors: Array, views: BoardViews) -> Array:
    """Returns the root mean square of each view's (N, 2) reprojection errors."""
    return np.asarray(np.sqrt((errors**2).sum(axis=(1, 2)) / views.is_seen.sum(axis=1)))
