"""Keeps the recent history of a TF tree, and looks up poses in it.

tf2 is not used, because offline runs have no ROS and must give the same poses as live runs.
"""

import math
import threading
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from transforms3d.quaternions import quat2mat

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError

MAX_FRAMES = 1000

_MAX_SAMPLES_A_SECOND = 2_000
# A stamp this far before the newest means that the clock has restarted.
_RESTART_NS = 5 * 10**8
# Between samples further apart than this, a link that moved could have been anywhere.
_MAX_GAP_NS = 25 * 10**7
# A link is still if its position (in metres) and quaternion together change by less than this.
_MAX_STILL_DISTANCE = 2e-4
_STAMP = attrgetter("stamp_ns")


@dataclass(frozen=True)
class Transform:
    """The pose of the frame `child` in the frame `parent`.

    `position` is in metres, and `orientation` is a quaternion as x, y, z, w. `stamp_ns` is in ROS
    time, or None for a static transform.
    """

    parent: str
    child: str
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    stamp_ns: int | None = None

    @classmethod
    def from_matrix(
        cls, parent: str, child: str, pose: Array, stamp_ns: int | None = None
    ) -> "Transform":
        return cls(parent, child, tuple(pose[:3, 3].tolist()), quaternion_of(pose), stamp_ns)


class NoPoseError(EvsegError):
    """TF cannot give the pose. `is_early` means that the transform may still arrive."""

    def __init__(self, reason: str, *, is_early: bool = False) -> None:
        super().__init__(reason)
        self.is_early = is_early


def quaternion_of(pose: Array) -> tuple[float, ...]:
    """Returns the rotation of a pose as a unit quaternion x, y, z, w, with w not negative."""
    (a, b, c), (d, e, f), (g, h, i) = pose[:3, :3].tolist()
    # Each row is the quaternion scaled by one of its own components, so the longest row is the most
    # exact. The conversion in transforms3d takes ten times as long.
    rows = (
        (1 + a - e - i, b + d, c + g, h - f),
        (b + d, 1 - a + e - i, f + h, c - g),
        (c + g, f + h, 1 - a - e + i, d - b),
        (h - f, c - g, d - b, 1 + a + e + i),
    )
    longest = max(rows, key=lambda row: math.hypot(*row))
    length = math.copysign(math.hypot(*longest), longest[3])
    return tuple(part / length for part in longest)


def matrix_of(position: Sequence[float], orientation: Sequence[float]) -> Array:
    """Returns the 4x4 pose for a position and a quaternion given as x, y, z, w."""
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = quat2mat((orientation[3], *orientation[:3])), position
    return pose


class PoseHistory:
    """A buffer of the last `memory_s` seconds of transforms. Any thread may use it."""

    def __init__(self, memory_s: int = 10) -> None:
        self._memory_ns, self._max_samples = memory_s * 10**9, memory_s * _MAX_SAMPLES_A_SECOND
        self._links: dict[str, list[Transform]] = {}
        self._lock = threading.Lock()

    def add(self, transform: Transform) -> None:
        child, stamp_ns = _frame_name(transform.child), transform.stamp_ns
        with self._lock:
            samples = self._links.get(child)
            if samples is None and len(self._links) >= MAX_FRAMES:
                return
            newest_ns = samples[-1].stamp_ns if samples else None
            if (
                not samples
                or stamp_ns is None
                or newest_ns is None
                or stamp_ns < newest_ns - _RESTART_NS
                or transform.parent != samples[-1].parent
            ):
                self._links[child] = [transform]
                return
            samples.insert(bisect_left(samples, stamp_ns, key=_STAMP), transform)
            too_old = bisect_left(samples, stamp_ns - self._memory_ns, key=_STAMP)
            del samples[: max(too_old, len(samples) - self._max_samples)]

    @property
    def frames(self) -> list[str]:
        with self._lock:
            parents = {_frame_name(samples[-1].parent) for samples in self._links.values()}
            return sorted(parents | self._links.keys())

    def newest(self, child: str) -> Transform | None:
        """Returns the newest transform from this frame to its parent."""
        with self._lock:
            return samples[-1] if (samples := self._links.get(_frame_name(child))) else None

    def ancestry(self, frame: str) -> list[str]:
        """Lists the frame, its parent, and so on up to the root."""
        with self._lock:
            return self._ancestry(_frame_name(frame))

    def is_below(self, frame: str, other: str) -> bool:
        """Says whether `other` is the frame itself or one of its ancestors."""
        return _frame_name(other) in self.ancestry(frame)

    def links(self, frame: str, other: str) -> bool:
        """Says whether the two frames are in the same tree."""
        return self.ancestry(frame)[-1] == self.ancestry(other)[-1]

    def pose(self, of: str, in_frame: str, stamp_ns: int) -> Array:
        """Returns the 4x4 pose of one frame in another at this time. It never extrapolates."""
        if _frame_name(of) == _frame_name(in_frame):
            return np.eye(4)
        with self._lock:
            up, down = self._ancestry(_frame_name(of)), self._ancestry(_frame_name(in_frame))
            if up[-1] != down[-1]:
                raise NoPoseError(
                    f"TF does not link {of} to {in_frame}: publish the arm's TF and the camera's "
                    "mount, or set target_frame"
                )
            while up and down and up[-1] == down[-1]:
                del up[-1], down[-1]
            pose = self._chain(up, stamp_ns)
            return np.linalg.inv(self._chain(down, stamp_ns)) @ pose if down else pose

    def _ancestry(self, frame: str) -> list[str]:
        frames = [frame]
        while samples := self._links.get(frames[-1]):
            if (parent := _frame_name(samples[-1].parent)) in frames:
                raise NoPoseError(f"TF has a loop through {parent}")
            frames.append(parent)
        return frames

    def _chain(self, frames: list[str], stamp_ns: int) -> Array:
        pose = np.eye(4)
        for frame in frames:
            values = _interpolate(frame, self._links[frame], stamp_ns)
            pose = matrix_of(values[:3], values[3:]) @ pose
        return pose


def _frame_name(frame: str) -> str:
    """Removes the leading slash that ROS 1 allows in a frame's name."""
    return frame.removeprefix("/")


def _interpolate(frame: str, samples: list[Transform], stamp_ns: int) -> list[float]:
    if samples[-1].stamp_ns is None:
        return _pose_values(samples[-1])
    index = bisect_left(samples, stamp_ns, key=_STAMP)
    if index == len(samples):
        raise NoPoseError(f"TF for {frame} has stopped, or is on another clock", is_early=True)
    after, after_ns = _pose_values(samples[index]), _STAMP(samples[index])
    if after_ns == stamp_ns:
        return after
    if index == 0:
        raise NoPoseError(f"TF for {frame} starts after the camera's time: are the clocks alike?")
    before, before_ns = _pose_values(samples[index - 1]), _STAMP(samples[index - 1])
    # q and -q are the same rotation, so the blend uses the sign that is nearer.
    if math.dist(before[3:], after[3:]) > math.sqrt(2):
        after[3:] = [-component for component in after[3:]]
    if after_ns - before_ns > _MAX_GAP_NS and math.dist(before, after) > _MAX_STILL_DISTANCE:
        raise NoPoseError(f"TF for {frame} has a gap while it moves: publish it at 20 Hz or more")
    # The samples are close enough to blend quaternions linearly. `quat2mat` normalises the result.
    share = (stamp_ns - before_ns) / (after_ns - before_ns)
    return [a + share * (b - a) for a, b in zip(before, after, strict=True)]


def _pose_values(transform: Transform) -> list[float]:
    values = [*transform.position, *transform.orientation]
    if not (math.isfinite(sum(values)) and abs(math.hypot(*values[3:]) - 1) < 0.01):
        raise NoPoseError(f"TF for {transform.child} is not finite, or not a unit quaternion")
    return values
