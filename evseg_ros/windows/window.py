"""One slice of sensor time, and the images that its events make."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Frame, Size, places_of

WINDOW_US = 25_000
MAX_FRAME_AGE_US = 200_000
# So many events, and what is worked out from them, stay in a core's cache.
_CACHED_EVENTS = 16_384


def pixel_indices(events: Array, size: Size) -> Array:
    """Each event's index into a flattened (H, W) image."""
    return _flattened(events, size).astype(np.intp)


def _flattened(events: Array, size: Size) -> Array:
    places = places_of(events).astype(np.int32)
    places -= (places >> 16) * np.int32((1 << 16) - size.width)
    return places


def signs_of(events: Array) -> Array:
    """Float32: 1 for ON, and -1 for OFF."""
    return np.asarray(events["on"].astype(np.float32) * np.float32(2) - np.float32(1))


def count_events(events: Array, size: Size) -> Array:
    """(2, H, W) float32 counts: OFF events, then ON events."""
    area = size.width * size.height
    counts = np.zeros(2 * area, np.float32)
    indices = _flattened(events, size)
    indices += events["on"].astype(np.int32) * np.int32(area)
    # A value of the array's own dtype keeps `add.at` on its fast path.
    np.add.at(counts, indices.astype(np.intp), np.float32(1))
    return counts.reshape(2, *size.shape)


@lru_cache(maxsize=4)
def _cell_of_pixel(sensor: Size, grid: Size) -> Array:
    x, y = (
        (2 * np.arange(pixels) + 1) * cells // (2 * pixels)
        for pixels, cells in zip(sensor, grid, strict=True)
    )
    return np.asarray(y[:, None] * grid.width + x, np.int32).ravel()


@dataclass(frozen=True)
class Window:
    """The filtered events of [start_us, end_us), and the newest frame that it may use.

    `epoch` changes when the sensor's clock jumps, after which nothing earlier is related.
    `host_ns` is its end in ROS time, or in the sensor's if the data came with no arrival times.
    """

    start_us: int
    end_us: int
    size: Size
    events: Array
    frame: Frame | None
    epoch: int = 0
    host_ns: int = 0
    frame_id: str = ""

    @property
    def frame_host_ns(self) -> int:
        """The middle of the frame's exposure, on the clock of `host_ns`."""
        assert self.frame
        return self.host_ns + 1000 * (self.frame.mid_exposure_us - self.end_us)

    @cached_property
    def event_frame(self) -> Array:
        """(2, H, W) float32 counts: OFF events, then ON events."""
        return count_events(self.events, self.size)

    def voxel_grid(self, bins: int, size: Size | None = None) -> Array:
        """(bins, H, W) float32. Each event's sign is shared between its two nearest bins.

        With a `size` other than the sensor's, an event counts in the cell that holds its pixel.
        """
        size = size or self.size
        area = size.width * size.height
        # The spare bin takes the zero shares of events that sit exactly on the last one.
        grid = np.zeros((bins + 1) * area, np.float32)
        # The low bits give the same differences, in half the time.
        start = np.uint32(self.start_us & 0xFFFFFFFF)
        for first in range(0, len(self.events), _CACHED_EVENTS):
            events = self.events[first : first + _CACHED_EVENTS]
            cells = _flattened(events, self.size)
            if size != self.size:
                cells = _cell_of_pixel(self.size, size).take(cells)
            position = (events["t_us"].astype(np.uint32) - start).view(np.int32).astype(np.float32)
            position *= np.float32((bins - 1) / (self.end_us - self.start_us))
            earlier = position.astype(np.int32)
            sign = signs_of(events)
            later_share = sign * (position - earlier.astype(np.float32))
            indices = (cells + earlier * np.int32(area)).astype(np.intp)
            np.add.at(grid, indices, sign - later_share)
            np.add.at(grid[area:], indices, later_share)
        return grid[: bins * area].reshape(bins, *size.shape)
