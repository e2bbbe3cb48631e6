"""Keeps the few pictures that a map is built from, and the camera's path between them."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import dist
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    max_keyframes: int = 10
    # A keyframe is taken once the camera has moved by this share of its distance to the scene.
    step_share: float = 1 / 36
    # A keyframe is taken this often even at rest, because time shows whether the scene moves.
    interval_ns: int = 15 * 10**7
    # A keyframe is dropped once the camera is further from it than this share of the distance to
    # the scene, once their optical axes' cosine falls to this value, or at this age.
    max_distance_share: float = 0.4
    min_axis_cosine: float = 0.9
    max_age_ns: int = 30 * 10**9
    # When keyframes are thinned out, a wait between two of them counts as a move at this speed, for
    # at most this long.
    wait_speed_m_s: float = 0.12
    max_useful_wait_s: float = 0.2
    # In the dark, a keyframe is averaged with the exposures that are this near to it in time.
    burst_ns: int = 6 * 10**7


TUNING = Tuning()
# The poses of this many windows reach back beyond the oldest keyframe.
_TRAJECTORY_WINDOWS = 1300
_RECENT_NS = 10**8


class Exposure(NamedTuple):
    """A frame, a window's event counts or its masks, with the ROS time that the image shows."""

    image: Array
    stamp_ns: int


@dataclass(frozen=True)
class Keyframe:
    """An exposure that is kept for mapping. `burst` holds it and its neighbours in time.

    `labels` has the masks of the window in which it was taken, `scores` has their scores by id, and
    `pose` is the camera's pose in that window.
    """

    exposure: Exposure
    burst: tuple[Exposure, ...]
    labels: Exposure
    scores: dict[int, float]
    pose: Array

    @property
    def position(self) -> list[float]:
        return list(self.pose[:3, 3].tolist())


class Trajectory(NamedTuple):
    """The camera's (N, 4, 4) poses according to TF, at the ends of recent windows."""

    stamps_ns: Array
    poses: Array

    def at(self, stamps_ns: Array | int, shift_s: Array | float = 0.0) -> Array:
        """Interpolates the poses linearly, and extrapolates them past the last one."""
        known_s = (self.stamps_ns - self.stamps_ns[-1]) / 1e9
        wanted_s = (stamps_ns - self.stamps_ns[-1]) / 1e9 + shift_s
        wanted_s = np.maximum(wanted_s, known_s[0])
        after = np.searchsorted(known_s[1:-1], wanted_s) + 1
        share = (wanted_s - known_s[after - 1]) / (known_s[after] - known_s[after - 1])
        before = self.poses[after - 1]
        return np.asarray(before + share[..., None, None] * (self.poses[after] - before))


class KeyframeBuffer:
    """Chooses and keeps the keyframes. It takes windows in order, with rising stamps.

    `baseline_m` is the greatest distance between two keyframes, measured at a right angle to the
    newest one's optical axis.
    """

    def __init__(self) -> None:
        self.keyframes: list[Keyframe] = []
        self.baseline_m = 0.0
        self._path: deque[tuple[int, Array]] = deque(maxlen=_TRAJECTORY_WINDOWS)
        self._recent: deque[Exposure] = deque(maxlen=3)

    def trajectory(self, since_ns: int) -> Trajectory:
        stamps_ns, poses = [], []
        for stamp_ns, pose in reversed(self._path):
            stamps_ns.append(stamp_ns)
            poses.append(pose)
            if stamp_ns < since_ns and len(poses) > 1:
                break
        return Trajectory(np.array(stamps_ns[::-1]), np.array(poses[::-1]))

    def recent_trajectory(self) -> Trajectory:
        return self.trajectory(self._path[-1][0] - _RECENT_NS)

    def note_pose(self, stamp_ns: int, pose: Array) -> None:
        self._path.append((stamp_ns, pose))

    @property
    def known_for_s(self) -> float:
        """The time that the stored trajectory spans."""
        return (self._path[-1][0] - self._path[0][0]) / 1e9 if self._path else 0.0

    def offer(
        self,
        exposure: Exposure,
        labels: Array,
        scores: dict[int, float],
        distance_m: float,
        *,
        force: bool,
    ) -> bool:
        """Takes the exposure of the window whose pose was noted last.

        Returns whether it became a keyframe. With `force`, it need not be far from the last one.
        """
        if self._recent and exposure.stamp_ns <= self._recent[-1].stamp_ns:
            return False
        if self._recent and exposure.image.dtype != self._recent[-1].image.dtype:
            # Frames have come on or gone off, and cannot be matched with event counts.
            self.forget()
        self._recent.append(exposure)
        for index, keyframe in enumerate(self.keyframes):
            if exposure.stamp_ns - keyframe.exposure.stamp_ns < TUNING.burst_ns:
                self.keyframes[index] = replace(keyframe, burst=(*keyframe.burst, exposure))
        stamp_ns, pose = self._path[-1]
        if self.keyframes and not force:
            last = self.keyframes[-1]
            is_near = dist(last.position, pose[:3, 3]) < TUNING.step_share * distance_m
            if is_near and stamp_ns - last.labels.stamp_ns < TUNING.interval_ns:
                return False
        burst = (
            near for near in self._recent if exposure.stamp_ns - near.stamp_ns < TUNING.burst_ns
        )
        new = Keyframe(exposure, tuple(burst), Exposure(labels, stamp_ns), scores, pose)
        self._add(new, distance_m)
        return True

    def forget(self) -> None:
        self.keyframes, self.baseline_m = [], 0.0
        self._recent.clear()

    def _add(self, new: Keyframe, distance_m: float) -> None:
        self.keyframes = [
            old
            for old in self.keyframes
            if dist(old.position, new.position) < TUNING.max_distance_share * distance_m
            and old.pose[:3, 2] @ new.pose[:3, 2] > TUNING.min_axis_cosine
            and new.labels.stamp_ns - old.labels.stamp_ns < TUNING.max_age_ns
        ]
        self.keyframes.append(new)
        if len(self.keyframes) > TUNING.max_keyframes:
            del self.keyframes[self._least_needed()]
        across = np.array([keyframe.position for keyframe in self.keyframes]) @ new.pose[:3, :2]
        self.baseline_m = float(np.linalg.norm(across[:, None] - across, axis=2).max())

    def _least_needed(self) -> int:
        """Finds the keyframe that is closest to its two neighbours, in place and in time."""
        places = np.array([keyframe.position for keyframe in self.keyframes])
        waits_s = np.diff([keyframe.exposure.stamp_ns for keyframe in self.keyframes]) / 1e9
        steps_m = np.linalg.norm(np.diff(places, axis=0), axis=1)
        gaps = np.hypot(
            steps_m, TUNING.wait_speed_m_s * np.minimum(waits_s, TUNING.max_useful_wait_s)
        )
        return int((gaps[:-1] + gaps[1:]).argmin()) + 1


def bend_of(keyframes: Sequence[Keyframe]) -> float:
    """Returns the largest angle between two of the camera's lines of motion, from 0 to pi / 2."""
    steps = np.diff([keyframe.position for keyframe in keyframes], axis=0)[:, :2] @ (1, 1j)
    steps = steps[np.abs(steps) >= np.abs(steps).max() / 4]
    return float(np.abs(np.angle((steps[:, None] * steps.conj()) ** 2)).max() / 2)
