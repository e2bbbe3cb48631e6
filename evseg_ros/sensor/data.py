"""Defines the events and frames that every source is decoded into.

Times that end in `_us` are microseconds on the sensor's clock.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError

EVENT_DTYPE = np.dtype([("t_us", "<i8"), ("x", "<u2"), ("y", "<u2"), ("on", "u1")], align=True)
MAX_SENSOR_SIDE = 2048
MAX_MESSAGE_EVENTS = 1 << 22

# numpy copies structured arrays field by field. It copies opaque records many times faster.
_OPAQUE_EVENT = np.dtype((np.void, EVENT_DTYPE.itemsize))
# This view of an event reads its x and y together, as one 32-bit number.
_PACKED_XY = np.dtype({"names": ["xy"], "formats": ["<u4"], "offsets": [8], "itemsize": 16})

# glibc gives large blocks back to the system, and mapping them anew for each window would take a
# third of the decoding time. Once glibc has freed a block of this size, it keeps smaller blocks for
# reuse. See mallopt(3).
np.empty(12 << 20, np.uint8)


class Size(NamedTuple):
    """The size of a picture in pixels, in OpenCV's order. `shape` gives numpy's order."""

    width: int
    height: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


DAVIS346 = Size(346, 260)


def sensor_size(width: int, height: int) -> Size:
    """Checks a size that came from a message or a file, before anything is allocated for it."""
    size = Size(int(width), int(height))
    if min(size) < 1 or max(size) > MAX_SENSOR_SIDE:
        raise EvsegError(f"sensor size {size} is outside 1 to {MAX_SENSOR_SIDE} pixels a side")
    return size


class Arrival(NamedTuple):
    """The ROS time at which data reached the computer, and the `frame_id` that it came with."""

    host_ns: int
    frame_id: str = ""


@dataclass(frozen=True)
class EventBatch:
    """Events that arrived together.

    `events` is an (N,) array of `EVENT_DTYPE`. `packets_lost` is the number of packets that the
    driver's sequence numbers show to be missing just before this batch.
    """

    events: Array
    size: Size
    arrival: Arrival | None = None
    packets_lost: int = 0


@dataclass(frozen=True)
class Frame:
    """An intensity (APS) frame.

    `image` is (H, W) grey or (H, W, 3) RGB. Its values use the full uint16 range, and are linear in
    light.
    """

    image: Array
    mid_exposure_us: int
    exposure_us: int = 0
    arrival: Arrival | None = None

    @classmethod
    def from_pixels(cls, pixels: Array, mid_exposure_us: int, exposure_us: int = 0) -> "Frame":
        """Makes a frame from 8-bit or 16-bit pixels.

        8-bit values go into the top bits, which is where the drivers put theirs.
        """
        image = pixels.astype(np.uint16)
        if pixels.itemsize == 1:
            image <<= 8
        return cls(image, mid_exposure_us, exposure_us)

    @property
    def exposure_end_us(self) -> int:
        return self.mid_exposure_us + self.exposure_us // 2

    @property
    def size(self) -> Size:
        return Size(self.image.shape[1], self.image.shape[0])


def shifted(item: EventBatch | Frame, shift_us: int) -> EventBatch | Frame:
    """Returns a copy of the batch or frame that is `shift_us` later on the sensor's clock."""
    if isinstance(item, Frame):
        return replace(item, mid_exposure_us=item.mid_exposure_us + shift_us)
    return replace(item, events=shifted_events(item.events, shift_us))


def shifted_events(events: Array, shift_us: int) -> Array:
    events = events.view(_OPAQUE_EVENT).copy().view(EVENT_DTYPE)
    events["t_us"] += shift_us
    return events


def make_events(t_us: Array, x: Array, y: Array, on: Array) -> Array:
    events = np.zeros(len(t_us), EVENT_DTYPE)
    events["t_us"], events["x"], events["y"], events["on"] = t_us, x, y, on
    return events


def make_packed_events(t_us: Array, xy: Array, on: Array) -> Array:
    """Makes events like `make_events`, from x and y in the form that `packed_xy` gives."""
    events = np.zeros(len(t_us), EVENT_DTYPE)
    events["t_us"], packed_xy(events)[:], events["on"] = t_us, xy, on
    return events


def packed_xy(events: Array) -> Array:
    """Returns a view of each event's x and y as `y << 16 | x`, which is half the work to copy."""
    return np.asarray(events.view(_PACKED_XY)["xy"])


def join_events(parts: Sequence[Array]) -> Array:
    if not parts:
        return np.zeros(0, EVENT_DTYPE)
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([part.view(_OPAQUE_EVENT) for part in parts]).view(EVENT_DTYPE)
