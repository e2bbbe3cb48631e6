"""Defines a window of sensor time, and the event frame and voxel grid that its events make."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Frame, Size, packed_xy

WINDOW_US = 25_000
MAX_FRAME_AGE_US = 200_000
# Events are processed in chunks of this size, so that the intermediate arrays stay in the CPU
# cache.
_CHUNK_EVENTS = 16_384


def pixel_indices(events: Array, size: Size) -> Array:
    """Returns each event's index into a flattened (H, W) image."""
    return _flattened(events, size).astype(np.intp)


def _flattened(events: Array, size: Size) -> Array:
    indices = packed_xy(events).astype(np.int32)
    indices -= (indices >> 16) * np.int32((1 << 16) - size.width)
    return indices


def polarity_signs(events: Array) -> Array:
    """Returns each event's polarity as float32: 1 for ON, and -1 for OFF."""
    return np.asarray(events["on"].astype(np.float32) * np.float32(2) - np.float32(1))


def count_events(events: Array, size: Size) -> Array:
    """Returns (2, H, W) float32 counts for each pixel: OFF events first, then ON events."""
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
    """The filtered events of [start_us, end_us), and the newest frame that goes with them.

    `epoch` changes when the sensor's clock jumps. Windows of different epochs are unrelated.
    `host_ns` is the window's end in ROS time, or in sensor time if the data came without arrival
    times. `frame_id` is the camera's TF frame.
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
        """Returns the middle of the frame's exposure, on the clock of `host_ns`."""
        assert self.frame
        return self.host_ns + 1000 * (self.frame.mid_exposure_us - self.end_us)

    @cached_property
    def event_frame(self) -> Array:
        """Returns (2, H, W) float32 counts for each pixel: OFF events first, then ON events."""
        return count_events(self.events, self.size)

    def voxel_grid(self, bins: int, size: Size | None = None) -> Array:
        """Returns a (bins, H, W) float32 voxel grid.

        Each event's sign is shared between the two time bins nearest to it. With a `size` other
        than the sensor's, an event counts in the cell that holds its pixel.
        """
        size = size or self.size
        area = size.width * size.height
        # An event exactly on the last bin adds zero to the bin after it, so there is a spare one.
        grid = np.zeros((bins + 1) * area, np.float32)
        # The low 32 bits of the times give the same differences, and are twice as fast.
        start = np.uint32(self.start_us & 0xFFFFFFFF)
        for first in range(0, len(self.events), _CHUNK_EVENTS):
            events = self.events[first : first + _CHUNK_EVENTS]
            cells = _flattened(events, self.size)
            if size != self.size:
                cells = _cell_of_pixel(self.size, size).take(cells)
            position = (events["t_us"].astype(np.uint32) - start).view(np.int32).astype(np.float32)
            position *= np.float32((bins - 1) / (self.end_us - self.start_us))
            earlier = position.astype(np.int32)
            sign = polarity_signs(events)
            later_share = sign * (position - earlier.astype(np.float32))
            indices = (cells + earlier * np.int32(area)).astype(np.intp)
            np.add.at(grid, indices, sign - later_share)
            np.add.at(grid[area:], indices, later_share)
        return grid[: bins * area].reshape(bins, *size.shape)
