"""Maps sensor time to the host's time."""

from collections import deque

_MEMORY_NS = 5 * 10**9
# An estimate that falls by more than this means that the host's clock was set back.
_STEP_NS = 5 * 10**8
_DRIFT_SAMPLES = 12


class ClockOffset:
    """Transport only ever adds delay, so the least-delayed recent arrival is the best estimate.

    Forgetting old arrivals lets the estimate follow the sensor's drift.
    """

    def __init__(self) -> None:
        # (arrival, offset), with offsets rising: the first is the smallest still remembered.
        self._arrivals: deque[tuple[int, int]] = deque()
        # (arrival, estimate), one for each span of memory.
        self._estimates: deque[tuple[int, int]] = deque(maxlen=_DRIFT_SAMPLES + 1)
        self._stamp_ns = 0

    @property
    def offset_ns(self) -> int | None:
        return self._arrivals[0][1] if self._arrivals else None

    @property
    def drift_ppm(self) -> float | None:
        """How much faster the host's clock runs, over the last minute."""
        if len(self._estimates) < 3:
            return None
        # The very first estimate rests on one arrival.
        (then_ns, before_ns), (now_ns, after_ns) = self._estimates[1], self._estimates[-1]
        return 1e6 * (after_ns - before_ns) / (now_ns - then_ns)

    def observe(self, sensor_us: int, arrival_ns: int) -> None:
        offset_ns = arrival_ns - 1000 * sensor_us
        while self._arrivals and self._arrivals[-1][1] >= offset_ns:
            self._arrivals.pop()
        self._arrivals.append((arrival_ns, offset_ns))
        while self._arrivals[0][0] < arrival_ns - _MEMORY_NS:
            self._arrivals.popleft()
        if not self._estimates or arrival_ns >= self._estimates[-1][0] + _MEMORY_NS:
            self._estimates.append((arrival_ns, self._arrivals[0][1]))

    def stamp_ns(self, sensor_us: int) -> int | None:
        """For times in order: a better estimate never turns the stamps back."""
        if (offset_ns := self.offset_ns) is None:
            return None
        stamp_ns = 1000 * sensor_us + offset_ns
        if stamp_ns < self._stamp_ns - _STEP_NS:
            self._estimates.clear()
            self._stamp_ns = stamp_ns
        else:
            self._stamp_ns = max(stamp_ns, self._stamp_ns + 1000)
        return self._stamp_ns
