"""The windows that wait for the inference thread."""

import threading
from collections import deque

from evseg_ros.windows.parcels import Parcel

# A slow packet can close two windows at once.
_DEPTH = 3


class Backlog:
    """Drops the oldest window when inference falls behind, so that latency stays bounded.

    After a flood, only the newest is kept: with little time to spare, a full queue would last.
    """

    def __init__(self) -> None:
        self.dropped = self._offered = 0
        self._windows: deque[Parcel] = deque(maxlen=_DEPTH)
        self._changed = threading.Condition()
        self._is_closed = False

    def put(self, parcel: Parcel) -> None:
        with self._changed:
            self._offered += 1
            if self._offered > _DEPTH:
                self.dropped += len(self._windows)
                self._windows.clear()
            self.dropped += len(self._windows) == _DEPTH
            self._windows.append(parcel)
            self._changed.notify()

    def get(self) -> Parcel | None:
        """Waits for a window. None means closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._windows or self._is_closed)
            self._offered = 0
            return None if self._is_closed else self._windows.popleft()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
