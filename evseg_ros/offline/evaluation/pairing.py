"""Pairs true masks, and masks that were recorded earlier, with windows by their stamps."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from evseg_ros.errors import EvsegError
from evseg_ros.offline.evaluation.cases import RecordedMask, Truth
from evseg_ros.pipeline import Result
from evseg_ros.sensor.data import Size, join_events
from evseg_ros.windows.window import WINDOW_US, Window

# A mask belongs to a window if their stamps are at most this far apart.
_TOLERANCE_US = WINDOW_US // 2
# True masks are taken to be in ROS time if they are this much nearer to it than to the sensor's.
_OTHER_CLOCK_US = 10_000_000


class TruthPairing:
    """A stream of true masks that are handed out to the windows.

    `paired` counts the windows that got a true mask, and `unpaired` the true masks near no window.
    """

    def __init__(self, truths: Iterator[Truth]) -> None:
        self._truths = truths
        self.paired = self.unpaired = 0

    def with_truths(self, results: Iterable[Result]) -> Iterator[tuple[Result, Truth | None]]:
        """Yields each result with the nearest true mask within the tolerance, or with None.

        The true masks are on the sensor's clock, as frames are, unless they are far nearer to ROS
        time.
        """
        upcoming, is_in_ros_time = next(self._truths, None), None
        for result in results:
            times_us, nearest = (result.stamp_us, result.window.host_ns // 1000), None
            if upcoming and is_in_ros_time is None:
                to_sensor, to_ros = (abs(upcoming.stamp_us - time_us) for time_us in times_us)
                is_in_ros_time = to_ros + _OTHER_CLOCK_US < to_sensor
            now_us, least_us = times_us[bool(is_in_ros_time)], _TOLERANCE_US + 1
            while upcoming and upcoming.stamp_us <= now_us + _TOLERANCE_US:
                apart_us = abs(upcoming.stamp_us - now_us)
                self.unpaired += apart_us > _TOLERANCE_US
                if apart_us < least_us:
                    nearest, least_us = upcoming, apart_us
                upcoming = next(self._truths, None)
            self.paired += nearest is not None
            yield result, nearest
        self.unpaired += bool(upcoming) + sum(1 for _ in self._truths)


def recorded_results(windows: Iterator[Window], masks: Iterator[RecordedMask]) -> Iterator[Result]:
    """Turns recorded masks into the windows' results.

    A window that the node missed keeps the mask before it, as a subscriber would.
    """

    def result_of(window: Window, mask: RecordedMask) -> Result:
        if mask.labels.shape != window.size.shape:
            raise EvsegError(f"the recorded masks are not of the sensor's size, {window.size}")
        latency_ms = (mask.received_ns - mask.stamp_ns) / 1e6
        return replace(Result.of_masks(window, mask.labels), latency_ms=latency_ms)

    upcoming, last, window = next(masks, None), None, None
    for window in windows:
        is_new = False
        while upcoming and upcoming.stamp_ns <= window.host_ns + 1000 * _TOLERANCE_US:
            if upcoming.stamp_ns > window.host_ns - 1000 * _TOLERANCE_US:
                last, is_new = result_of(window, upcoming), True
            upcoming = next(masks, None)
        # The recording of masks may start after the camera's, and end before it.
        if last and (is_new or upcoming):
            yield last if is_new else replace(last, window=window, latency_ms=float("nan"))
    if window and not last:
        raise EvsegError("no recorded mask has a window's stamp: replay with use_sim_time:=true")
    # With no camera data, the masks themselves mark the windows.
    for mask in chain([upcoming], masks) if upcoming and not window else ():
        end_us, size = mask.stamp_ns // 1000, Size(*mask.labels.shape[::-1])
        blank = Window(end_us - WINDOW_US, end_us, size, join_events([]), None, 0, mask.stamp_ns)
        yield result_of(blank, mask)
