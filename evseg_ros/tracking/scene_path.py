"""Remembers how the scene as a whole has moved in the picture."""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.tracking.pyramids import GRID

# These four points stand for the whole picture. Their rows are x, y and 1.
PROBES = np.array([[x * GRID.width, y * GRID.height, 1] for x in (0.2, 0.8) for y in (0.2, 0.8)]).T


class _Place(NamedTuple):
    stamp_us: int
    pose: Array
    travel: float


class ScenePath:
    """The scene's poses in the last so many `windows`. An earlier time gets the oldest pose."""

    def __init__(self, windows: int) -> None:
        self._places: deque[_Place] = deque(maxlen=windows)
        self._added = 0

    @property
    def travel(self) -> float:
        """The length of the whole path, in cells."""
        return self._places[-1].travel if self._places else 0.0

    def add(self, end_us: int, matrix: Array | None) -> None:
        """Takes the 3x3 matrix by which the scene moved in a window, or None if it did not."""
        places = self._places
        pose, travel = places[-1].pose if places else np.eye(3), self.travel
        if matrix is not None:
            pose = matrix @ pose
            travel += float(np.hypot(*(matrix @ PROBES - PROBES)[:2]).mean())
        elif len(places) > 1 and places[-2].pose is pose:
            # A rest of any length needs only its two ends.
            places.pop()
        places.append(_Place(end_us, pose, travel))
        self._added += matrix is not None
        if self._added == places.maxlen:
            # Zooms multiply up, and over hours the poses would lose all their precision.
            inverse, self._added = cv2.invert(pose)[1], 0
            places.extend([place._replace(pose=place.pose @ inverse) for place in places])

    def between(self, earlier_us: int, later_us: int) -> Array:
        """Returns the (2, 3) matrix from where things were at one time to where at the other."""
        return np.asarray(self._at(later_us).pose[:2] @ cv2.invert(self._at(earlier_us).pose)[1])

    def travel_since(self, stamp_us: int) -> float:
        return self.travel - self._at(stamp_us).travel

    def _at(self, stamp_us: int) -> _Place:
        later = self._places[-1]
        for earlier in reversed(self._places):
            if earlier.stamp_us <= stamp_us:
                break
            later = earlier
        if later is earlier:
            return later
        share = (stamp_us - earlier.stamp_us) / (later.stamp_us - earlier.stamp_us)
        pose = earlier.pose + share * (later.pose - earlier.pose)
        return _Place(stamp_us, pose, earlier.travel + share * (later.travel - earlier.travel))
