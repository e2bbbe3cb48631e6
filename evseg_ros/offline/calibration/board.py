"""Describes the geometry and the pattern of a chessboard or a ChArUco board."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError

MAX_CORNERS = 1000


@dataclass(frozen=True)
class Board:
    """A printed calibration board. It is a ChArUco board if it has a `dictionary`.

    `corners` counts the inner corners, across and down. `marker_share` is a marker's side divided
    by a square's. The board's frame has its origin in the middle, x to the right, y down and z into
    the paper.
    """

    corners: tuple[int, int]
    square_m: float
    dictionary: str = ""
    marker_share: float = 0.75

    def __post_init__(self) -> None:
        if not 0.001 <= self.square_m <= 0.5:
            raise EvsegError(f"--square {self.square_m:g} is not between 0.001 and 0.5 metres")
        if len(self.points) > MAX_CORNERS:
            raise EvsegError(f"the board has more corners than the limit of {MAX_CORNERS}")
        if not 0.3 <= self.marker_share <= 0.9:
            raise EvsegError("--marker is in metres, and must be 30 to 90% of --square")
        if self.dictionary and len(self.markers.bytesList) < np.prod(self.squares) // 2:
            raise EvsegError(f"the dictionary {self.dictionary} has too few markers for this board")

    def __str__(self) -> str:
        kind = "ChArUco board" if self.dictionary else "chessboard"
        return f"{kind} of {self.corners[0]}x{self.corners[1]} inner corners"

    @property
    def squares(self) -> tuple[int, int]:
        return self.corners[0] + 1, self.corners[1] + 1

    @cached_property
    def points(self) -> Array:
        """Returns the (N, 3) inner corners in metres, row by row."""
        grid = np.indices(self.corners).T.reshape(-1, 2)
        return np.asarray(np.insert((grid - grid.mean(axis=0)) * self.square_m, 2, 0, axis=1))

    @property
    def quarter_turns(self) -> range:
        """Returns the rotations of the board, in quarter turns, that a detector may confuse."""
        if self.dictionary:
            return range(1)
        return range(0, 4, 1 if self.corners[0] == self.corners[1] else 2)

    @cached_property
    def markers(self) -> cv2.aruco.Dictionary:
        prefix = "DICT_"
        known = {
            name.removeprefix(prefix).upper(): name
            for name in dir(cv2.aruco)
            if name.startswith(prefix)
        }
        if not (name := known.get(self.dictionary.upper().removeprefix(prefix))):
            raise EvsegError(f"the dictionary {self.dictionary} is not one of {', '.join(known)}")
        return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name))

    def charuco(self, *, is_legacy: bool = False) -> cv2.aruco.CharucoBoard:
        """Returns OpenCV's model of the board.

        The legacy pattern is that of OpenCV before 4.6, where a board with an even number of rows
        began with a white square.
        """
        board = cv2.aruco.CharucoBoard(self.squares, 1, self.marker_share, self.markers)
        board.setLegacyPattern(is_legacy)
        return board

    def picture(self, square_px: int) -> Array:
        """Returns the pattern as uint8, without a margin."""
        width, height = self.squares
        if self.dictionary:
            return self.charuco().generateImage((width * square_px, height * square_px))
        pattern = (np.indices((height, width)).sum(axis=0) % 2 * 255).astype(np.uint8)
        return np.asarray(pattern.repeat(square_px, axis=0).repeat(square_px, axis=1))
