"""Averages dark frames along the scene's motion, so that the detector sees less noise."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Frame
from evseg_ros.tracking.pyramids import GRID, Pyramid, enlargement, quick_median
from evseg_ros.tracking.scene_path import ScenePath


@dataclass(frozen=True)
class Tuning:
    """These were tuned on sliding photos and on rendered scans, in the dark."""

    # A frame whose mean is above this share of full scale has too little noise to matter.
    dim_mean: float = 0.06
    most_frames: int = 12
    oldest_us: int = 400_000
    # Frames are compared in blocks of this side. An earlier frame counts for half where it differs
    # from the newest by so many times the noise of a block, as it does where something has moved.
    block_px: int = 4
    halving_sigmas: float = 8.0


TUNING = Tuning()


class EarlierFrame(NamedTuple):
    """A dark frame, and the (2, 3) `matrix` from its pixels to those of the newest frame."""

    frame: Frame
    matrix: Array


class DarkFrames:
    """Keeps the latest frames for as long as they are dark."""

    def __init__(self) -> None:
        self._frames: deque[Frame] = deque(maxlen=TUNING.most_frames)

    def __len__(self) -> int:
        return len(self._frames)

    def note_window(self, frame: Frame | None, pyramid: Pyramid | None) -> None:
        frames = self._frames
        if not (frame and pyramid) or pyramid.strength > TUNING.dim_mean:
            frames.clear()
        elif not frames or frames[-1].mid_exposure_us != frame.mid_exposure_us:
            frames.append(frame)
            oldest_us = frame.mid_exposure_us - TUNING.oldest_us
            while frames[0].mid_exposure_us < oldest_us or (
                frames[0].image.shape != frame.image.shape
            ):
                frames.popleft()

    def earlier(self, path: ScenePath) -> list[EarlierFrame]:
        """Returns all the frames but the newest, each with its motion since."""
        if not self._frames:
            return []
        *earlier, newest = self._frames
        to_pixels = enlargement(GRID, newest.size)
        to_grid = np.linalg.inv(to_pixels)
        moves = (path.between(frame.mid_exposure_us, newest.mid_exposure_us) for frame in earlier)
        return [
            EarlierFrame(frame, to_pixels[:2] @ np.vstack([move, (0, 0, 1)]) @ to_grid)
            for frame, move in zip(earlier, moves, strict=True)
        ]


def averaged(newest: Frame, earlier: Sequence[EarlierFrame]) -> Frame:
    image = newest.image.astype(np.float32)
    size, side = newest.size, TUNING.block_px
    blocks = size.width // side, size.height // side
    # Neighbouring pixels differ by about as much as one pixel does in two frames.
    noise = 1.5 * quick_median(np.abs(np.diff(image[::7], axis=1))) + 64
    tolerance = np.float32(TUNING.halving_sigmas * noise / side)
    changes, weights = np.zeros_like(image), np.ones(size.shape, np.float32)
    for frame, matrix in earlier:
        # What the earlier frame did not have in view stays as the newest has it.
        change: Array = cv2.warpAffine(
            frame.image.astype(np.float32),
            matrix,
            size,
            image.copy(),
            borderMode=cv2.BORDER_TRANSPARENT,
        )
        change -= image
        errors = np.square(cv2.resize(change, blocks, interpolation=cv2.INTER_AREA) / tolerance)
        errors = cv2.blur(errors if errors.ndim == 2 else errors.mean(axis=2), (3, 3))
        weight = cv2.resize(1 / (1 + np.square(errors)), size)
        changes += change * (weight if change.ndim == 2 else weight[..., None])
        weights += weight
    image += changes / (weights if image.ndim == 2 else weights[..., None])
    return replace(newest, image=np.rint(image).astype(np.uint16))
