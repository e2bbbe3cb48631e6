"""What every source is decoded into. All times are microseconds on the sensor's clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError

EVENT_DTYPE = np.dtype([("t_us", "<i8"), ("x", "<u2"), ("y", "<u2"), ("on", "u1")], align=True)
MAX_SENSOR_SIDE = 2048
MAX_MESSAGE_EVENTS = 1 << 22

# numpy copies structured arrays field by field, and opaque ones many times faster.
_OPAQUE_EVENT = np.dtype((np.void, EVENT_DTYPE.itemsize))
_PLACE = np.dtype({"names": ["place"], "formats": ["<u4"], "offsets": [8], "itemsize": 16})

# glibc gives large blocks back to the system, and mapping them anew for each window took a third of
# the decoding time. Once it has freed a block of this size, it keeps smaller ones. See mallopt(3).
np.empty(12 << 20, np.uint8)


class Size(NamedTuple):
    """Pixels, in OpenCV's order."""

    width: int
    height: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


DAVIS346 = Size(346, 260)


def sensor_size(width: int, height: int) -> Size:
    """A size that came from outside, checked before anything is allocated for it."""
    size = Size(int(width), int(height))
    if min(size) < 1 or max(size) > MAX_SENSOR_SIDE:
        raise EvsegError(f"sensor size {size} is outside 1 to {MAX_SENSOR_SIDE} pixels a side")
    return size


class Arrival(NamedTuple):
    """When data reached the computer, in ROS time, and the `frame_id` that it came with."""

    host_ns: int
    frame_id: str = ""


@dataclass(frozen=True)
class EventBatch:
    """Events as they arrived together: an (N,) array of `EVENT_DTYPE`.

    `packets_lost` is how many the driver numbered between the last one and this.
    """

    events: Array
    size: Size
    arrival: Arrival | None = None
    packets_lost: int = 0


@dataclass(frozen=True)
class Frame:
    """An APS frame: (H, W) or RGB (H, W, 3), uint16 at full scale, linear in light."""

    image: Array
    mid_exposure_us: int
    exposure_us: int = 0
    arrival: Arrival | None = None

    @classmethod
    def from_pixels(cls, pixels: Array, mid_exposure_us: int, exposure_us: int = 0) -> "Frame":
        """Accepts 8-bit pixels too, which go into the top bits as the drivers' own do."""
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
    """The same, later on the sensor's clock."""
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


def events_at(t_us: Array, places: Array, on: Array) -> Array:
    """As `make_events`, for x and y in the form of `places_of`."""
    events = np.zeros(len(t_us), EVENT_DTYPE)
    events["t_us"], places_of(events)[:], events["on"] = t_us, places, on
    return events


def places_of(events: Array) -> Array:
    """Each event's x and y as one number, `y << 16 | x`, which is half the work to move."""
    return np.asarray(events.view(_PLACE)["place"])


def join_events(parts: Sequence[Array]) -> Array:
    if not parts:
        return np.zeros(0, EVENT_DTYPE)
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([part.view(_OPAQUE_EVENT) for part in parts]).view(EVENT_DTYPE)
