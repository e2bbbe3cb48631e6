"""Checks the lens, hand-eye and time calibration together, on a chessboard that stays put."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.inference.inputs import display_frame
from evseg_ros.mapping.lens import Lens
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.poses import NoPoseError
from evseg_ros.sensor.rig import Rig
from evseg_ros.windows.window import Window

_OFFSETS_S = np.linspace(-0.1, 0.1, 101)
_EVERY_WINDOWS = 4
# In those steps: long enough for TF to have come.
_DELAY = 5
_FEWEST_VIEWS = 10


@dataclass(frozen=True)
class BoardCheck:
    """`scatter_m` is the board's middle's, as TF places it; `best_offset_s` would make it least."""

    views: int
    lens_error_px: float
    scatter_m: float
    best_offset_s: float
    best_scatter_m: float
    turn_degrees: float


def check_board(
    windows: Iterable[Window],
    rig: Rig,
    calibration: Calibration | None,
    corners: tuple[int, int],
    square_m: float,
    board_frame: str,
) -> BoardCheck:
    """`corners` counts the inner ones. Without a `calibration`, it takes the rig's."""
    grid = np.insert(np.indices(corners).T.reshape(-1, 2) * square_m, 2, 0, axis=1)
    grid -= grid.mean(axis=0)
    lens, errors_px, places, turns, problem = None, [], [], [], "the board was not found"
    for window in _delayed(islice(windows, 0, None, _EVERY_WINDOWS)):
        if window.frame is None:
            continue
        grey = cv2.convertScaleAbs(display_frame(window.frame), alpha=200)
        is_found, pixels = cv2.findChessboardCornersSB(grey, corners, flags=cv2.CALIB_CB_ACCURACY)
        if not is_found:
            continue
        if not (calibration := calibration or rig.calibration):
            raise EvsegError("no calibration: record CameraInfo, or set calibration_file")
        if calibration.is_placeholder and calibration is rig.calibration:
            raise EvsegError("no calibration: the CameraInfo is the driver's placeholder")
        calibration = calibration.for_sensor(window.size)
        calibration.check(window.size)
        lens = lens or Lens(calibration)
        seen = lens.undistort(pixels.reshape(-1, 1, 2)).reshape(-1, 2)
        _, turn, middle = cv2.solvePnP(grid, seen, np.eye(3), np.zeros(4))
        expected = cv2.projectPoints(grid, turn, middle, np.eye(3), np.zeros(4))[0].reshape(-1, 2)
        try:
            stamps_ns = [window.frame_host_ns + round(1e9 * each) for each in _OFFSETS_S]
            poses = np.array([rig.poses.pose(window.frame_id, board_frame, t) for t in stamps_ns])
        except NoPoseError as error:
            problem = str(error)
            continue
        errors_px.append(lens.focal_px * _rms(expected - seen))
        places.append(poses[:, :3] @ np.append(middle, 1))
        turns.append(poses[len(poses) // 2, :3, :3].ravel())
    if len(places) < _FEWEST_VIEWS:
        raise EvsegError(f"only {len(places)} views can be used, of {_FEWEST_VIEWS}: {problem}")
    scatters_m = [_rms(each - each.mean(axis=0)) for each in np.stack(places, axis=1)]
    # The trace of one rotation against another is 1 + 2 cos of the angle between them.
    widest = np.arccos(np.clip((np.inner(turns, turns).min() - 1) / 2, -1, 1))
    return BoardCheck(
        len(places),
        float(np.mean(errors_px)),
        scatters_m[len(scatters_m) // 2],
        float(_OFFSETS_S[np.argmin(scatters_m)]),
        min(scatters_m),
        float(np.degrees(widest)),
    )


def _delayed(windows: Iterable[Window]) -> Iterator[Window]:
    waiting: deque[Window] = deque()
    for window in windows:
        waiting.append(window)
        if len(waiting) > _DELAY:
            yield waiting.popleft()
    yield from waiting


def _rms(vectors: Array) -> float:
    return float(np.sqrt((vectors**2).sum(axis=1).mean()))
