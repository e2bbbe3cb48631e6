"""Estimates the offset from the sensor's clock to the host's clock."""

from collections import deque

_HISTORY_NS = 5 * 10**9
# An estimate that falls by more than this means that the host's clock was set back.
_CLOCK_STEP_NS = 5 * 10**8
_DRIFT_SAMPLES = 12


class ClockOffset:
    """An estimate of host time minus sensor time, from the times at which data arrives.

    Transport only ever adds delay, so the least-delayed recent arrival gives the best estimate.
    Forgetting old arrivals lets the estimate follow the sensor's drift.
    """

    def __init__(self) -> None:
        # These are (arrival, offset) pairs with rising offsets, so the first offset is the smallest
        # recent one.
        self._arrivals: deque[tuple[int, int]] = deque()
        # These are (arrival, estimate) pairs, one for each `_HISTORY_NS`. They give the drift.
        self._estimates: deque[tuple[int, int]] = deque(maxlen=_DRIFT_SAMPLES + 1)
        self._stamp_ns = 0

    @property
    def offset_ns(self) -> int | None:
        return self._arrivals[0][1] if self._arrivals else None

    @property
    def drift_ppm(self) -> float | None:
        """Returns how much faster the host's clock has run over the last minute, if known."""
        if len(self._estimates) < 3:
            return None
        # The very first estimate rests on a single arrival, so it is skipped.
        (then_ns, before_ns), (now_ns, after_ns) = self._estimates[1], self._estimates[-1]
        return 1e6 * (after_ns - before_ns) / (now_ns - then_ns)

    def observe(self, sensor_us: int, arrival_ns: int) -> None:
        offset_ns = arrival_ns - 1000 * sensor_us
        while self._arrivals and self._arrivals[-1][1] >= offset_ns:
            self._arrivals.pop()
        self._arrivals.append((arrival_ns, offset_ns))
        while self._arrivals[0][0] < arrival_ns - _HISTORY_NS:
            self._arrivals.popleft()
        if not self._estimates or arrival_ns >= self._estimates[-1][0] + _HISTORY_NS:
            self._estimates.append((arrival_ns, self._arrivals[0][1]))

    def stamp_ns(self, sensor_us: int) -> int | None:
        """Converts a sensor time to host time, or returns None before the first arrival.

        Call it with rising times. The stamps then rise too, even when the estimate improves, unless
        the host's clock is set back.
        """
        if (offset_ns := self.offset_ns) is None:
            return None
        stamp_ns = 1000 * sensor_us + offset_ns
        if stamp_ns < self._stamp_ns - _CLOCK_STEP_NS:
            self._estimates.clear()
            self._stamp_ns = stamp_ns
        else:
            self._stamp_ns = max(stamp_ns, self._stamp_ns + 1000)
        return self._stamp_ns
