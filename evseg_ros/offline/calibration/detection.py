"""Searches frames for the board, with OpenCV's detectors."""

from collections.abc import Iterable, Sequence
from functools import partial

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.calibration.board import Board
from evseg_ros.offline.calibration.corners import MIN_CORNERS, Corners, refine_corners

# Markers are read better from an enlarged picture. Large pictures only take longer.
_CHARUCO_SIDE_PX, _CHESSBOARD_SIDE_PX = 700, 640
_FIRST_FRAMES, _ENOUGH_VIEWS = 80, 25


def search_frames(images: Sequence[Array], board: Board) -> dict[int, Corners]:
    """Maps frames' indices to their corners. A search is slow, so it tries only some frames."""
    stride = max(1, round(len(images) / _FIRST_FRAMES))

    def search(indices: Iterable[int]) -> dict[int, Corners]:
        return {index: view for index in indices if (view := find_board(images[index], board))}

    found = search(range(0, len(images), stride))
    # More views are likeliest beside those that were found.
    beside = {index + step for index in found for step in range(1 - stride, stride)}
    for step in range(1, stride):
        if len(found) < _ENOUGH_VIEWS:
            found |= search(beside.intersection(range(step, len(images), stride)))
    return dict(sorted(found.items()))


def find_board(image: Array, board: Board) -> Corners | None:
    """Detects the board's corners in one picture, or returns None.

    A chessboard must be wholly in view, and its corners may be numbered from either end.
    """
    side = max(image.shape)
    scale = _CHARUCO_SIDE_PX / side if board.dictionary else min(1, _CHESSBOARD_SIDE_PX / side)
    method = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    grey = cv2.resize(eight_bits(image), None, fx=scale, fy=scale, interpolation=method)
    rough = (_charuco_corners if board.dictionary else _chessboard_corners)(grey, board)
    rough = (rough + 0.5) / scale - 0.5
    is_seen = np.isfinite(rough[:, 0])
    if is_seen.sum() < MIN_CORNERS:
        return None
    homography, _ = cv2.findHomography(board.points[is_seen, :2], rough[is_seen])
    if homography is None:
        return None
    return refine_corners(image, board, rough, partial(_apply_homography, homography))


def eight_bits(image: Array) -> Array:
    """Stretches a frame so that the paper is nearly white."""
    return cv2.convertScaleAbs(image, alpha=240 / max(1, np.percentile(image[::4, ::4], 98)))


def _apply_homography(homography: Array, points: Array) -> Array:
    return cv2.perspectiveTransform(np.ascontiguousarray(points[..., :2]), homography)


def _chessboard_corners(grey: Array, board: Board) -> Array:
    # The first detector is quicker and accepts narrow outer squares. The second bears more noise.
    is_found, pixels = cv2.findChessboardCorners(grey, board.corners)
    if not is_found:
        is_found, pixels = cv2.findChessboardCornersSB(grey, board.corners)
    if not is_found:
        return np.full((len(board.points), 2), np.nan)
    grid = pixels.reshape(*board.corners[::-1], 2).astype(float)
    # A mirrored numbering would put the camera behind the board.
    is_mirrored = np.linalg.det([grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]]) < 0
    return np.asarray((grid[::-1] if is_mirrored else grid).reshape(-1, 2))


def _charuco_corners(grey: Array, board: Board) -> Array:
    parameters = cv2.aruco.DetectorParameters()
    # On so few pixels, a marker lies close to the outline of its own square.
    parameters.minMarkerDistanceRate = 0.02
    best = np.full((len(board.points), 2), np.nan)
    for is_legacy in (False, True)[: 2 - board.squares[1] % 2]:
        layout = board.charuco(is_legacy=is_legacy)
        detector = cv2.aruco.CharucoDetector(layout, detectorParams=parameters)
        pixels, ids, _, _ = detector.detectBoard(grey)
        if ids is not None and len(ids) > np.isfinite(best[:, 0]).sum():
            best[:] = np.nan
            best[ids.ravel().astype(int)] = pixels.reshape(-1, 2)
    return best
