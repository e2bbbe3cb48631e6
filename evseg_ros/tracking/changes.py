"""Finds where the picture changes by more than the camera's motion explains."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cells import square
from evseg_ros.tracking.motion import MotionEstimator
from evseg_ros.tracking.pyramids import GRID, Pyramid, quick_median, values_on_grid
from evseg_ros.tracking.scene_path import ScenePath


@dataclass(frozen=True)
class Tuning:
    """Contrasts are in a pyramid's values. They were tuned on swaying photos and rendered scans."""

    frame_contrast: float = 0.06
    frame_sigmas: float = 4.0
    event_contrast: float = 0.9
    # A thin line or a glint gets brighter and dimmer by this share as it crosses the cells.
    range_share: float = 0.4
    # A picture serves for comparison until the view has moved by so many cells. Beyond that,
    # parallax would shift tall things by more than the one cell that is allowed for.
    renewing_cells: float = 1.0
    # An edge in a blurred frame may lie this share of the blur from where a sharp one has it.
    blur_share: float = 0.7
    # Fewer changed cells than this are noise or glints.
    least_cells: int = 4
    recent_us: int = 100_000


TUNING = Tuning()


class _Reference(NamedTuple):
    values: Array
    stamp_us: int
    travel: float
    blur: float


class MarkedCells(NamedTuple):
    """Marks cells of the grid, as they were at that time."""

    cells: Array
    stamp_us: int


class ChangeDetector:
    """Compares frames with frames and events with events. `ignored` marks cells that never count.

    `in_frames` has the changes since they were last cleared. `in_events` has the cells in which
    events have begun since then. `recent` marks the newest change, for a few windows.
    """

    def __init__(self, motion: MotionEstimator, ignored: Array | None = None) -> None:
        self._motion, self._ignored = motion, ignored
        self._references: dict[bool, _Reference] = {}
        self._compared: Array | None = None
        self.recent: Array | None = None
        self._recent_us = 0
        self.in_frames: MarkedCells | None = None
        self.in_events: MarkedCells | None = None

    def __bool__(self) -> bool:
        return bool(self.in_frames or self.in_events)

    def clear(self) -> None:
        self.in_frames = self.in_events = None

    def find(self, end_us: int) -> Array | None:
        """Call it after `motion` has taken a window. It marks that window's changes, if any."""
        frame, events, newest = self._motion.pictures.frame, self._motion.pictures.events, None
        if frame and frame.levels[0] is not self._compared:
            self._compared = frame.levels[0]
            if newest := self._compare(frame):
                self.in_frames = self._joined(self.in_frames, newest)
        if events and (marks := self._compare(events)):
            self.in_events, newest = (
                self._joined(self.in_events, marks),
                self._joined(newest, marks),
            )
        if newest:
            self.recent, self._recent_us = newest.cells, end_us
        elif end_us - self._recent_us > TUNING.recent_us:
            self.recent = None
        return newest.cells if newest else None

    def _compare(self, pyramid: Pyramid) -> MarkedCells | None:
        path, blur = self._motion.path, 0.0
        if not pyramid.is_events:
            half_us = self._motion.pictures.longest_exposure_us // 2
            blur = path.travel_since(pyramid.stamp_us - half_us)
            blur -= path.travel_since(pyramid.stamp_us + half_us)
        now = _Reference(values_on_grid(pyramid), pyramid.stamp_us, path.travel, blur)
        earlier = self._references.setdefault(pyramid.is_events, now)
        if earlier is now:
            return None
        cells = _differs(earlier, now, path, is_events=pyramid.is_events)
        if self._ignored is not None:
            cells &= ~self._ignored
        is_changed = np.count_nonzero(cells) >= TUNING.least_cells
        # At rest the reference is kept, so that a slow creep adds up until it shows.
        if is_changed or now.travel - earlier.travel > TUNING.renewing_cells:
            self._references[pyramid.is_events] = now
        if not is_changed:
            return None
        # This gives back the cell of slack with which the change was found.
        cells = cv2.dilate(cells.view(np.uint8), square(1)).view(bool)
        return MarkedCells(cells, pyramid.stamp_us)

    def _joined(self, earlier: MarkedCells | None, later: MarkedCells) -> MarkedCells:
        if earlier is None:
            return later
        return later._replace(cells=later.cells | moved(earlier, self._motion.path, later.stamp_us))


def moved(marks: MarkedCells, path: ScenePath, stamp_us: int) -> Array:
    """Returns the cells to which the scene's motion has taken the marks by that time."""
    cells, matrix = marks.cells.view(np.uint8), path.between(marks.stamp_us, stamp_us)
    return cv2.warpAffine(cells, matrix, GRID, flags=cv2.INTER_NEAREST).view(bool)


def _differs(earlier: _Reference, now: _Reference, path: ScenePath, *, is_events: bool) -> Array:
    matrix = path.between(earlier.stamp_us, now.stamp_us)
    expected: Array = cv2.warpAffine(earlier.values, matrix, GRID, borderValue=np.nan)
    is_shared = np.isfinite(expected)
    np.copyto(expected, now.values, where=~is_shared)
    kernel = square(1 + int(TUNING.blur_share * max(now.blur, earlier.blur)))
    # What has just come into view may be the nearest match of a cell beside it.
    is_shared = cv2.erode(is_shared.view(np.uint8), kernel, borderValue=0).view(bool)
    if is_events:
        return np.asarray(
            (now.values - cv2.dilate(expected, kernel) > TUNING.event_contrast) & is_shared
        )
    # A change of exposure or of the light as a whole does not count.
    expected *= np.float32(
        quick_median(now.values[::3, ::3] / (expected[::3, ::3] + np.float32(1e-3)))
    )
    sigma = 1.5 * quick_median(np.abs(now.values[::3, ::3] - expected[::3, ::3]))
    pictures = now.values, expected
    highs, lows = (
        [extreme(picture, kernel) for picture in pictures] for extreme in (cv2.dilate, cv2.erode)
    )
    # Each picture must lie within the other's range nearby, which finds what came and what went.
    excess: Array = cv2.max(now.values - highs[1], lows[1] - now.values)
    excess = cv2.max(excess, cv2.max(expected - highs[0], lows[0] - expected))
    excess = excess - np.float32(TUNING.range_share) * cv2.min(
        highs[0] - lows[0], highs[1] - lows[1]
    )
    return np.asarray((excess > TUNING.frame_contrast + TUNING.frame_sigmas * sigma) & is_shared)
