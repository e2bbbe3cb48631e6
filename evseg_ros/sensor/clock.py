"""Maps sensor time to the host's time."""

from collections import deque

_MEMORY_NS = 5 * 10**9


class ClockOffset:
    """Transport only ever adds delay, so the least-delayed recent arrival is the best estimate.

    Forgetting old arrivals lets the estimate follow the sensor's drift.
    """

    def __init__(self) -> None:
        # (arrival, offset), with offsets rising: the first is the smallest still remembered.
        self._arrivals: deque[tuple[int, int]] = deque()
        self._stamp_ns = 0

    def observe(self, sensor_us: int, arrival_ns: int) -> None:
        offset_ns = arrival_ns - 1000 * sensor_us
        while self._arrivals and self._arrivals[-1][1] >= offset_ns:
            self._arrivals.pop()
        self._arrivals.append((arrival_ns, offset_ns))
        while self._arrivals[0][0] < arrival_ns - _MEMORY_NS:
            self._arrivals.popleft()

    def stamp_ns(self, sensor_us: int) -> int | None:
        """For times in order: a better estimate never turns the stamps back."""
        if not self._arrivals:
            return None
        self._stamp_ns = max(1000 * sensor_us + self._arrivals[0][1], self._stamp_ns + 1000)
        return self._stamp_ns
