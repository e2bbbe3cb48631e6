"""Queues the windows that wait for the inference thread."""

import threading
from collections import deque

from evseg_ros.windows.messages import WindowMessage

# The queue holds several windows, because one late packet can close two at once.
_DEPTH = 3


class Backlog:
    """A queue that drops old windows when inference falls behind, so that latency stays bounded.

    Once it has overflowed, it keeps only the newest window until inference has caught up. With
    little time to spare in each window, a full queue would otherwise take seconds to drain.
    """

    def __init__(self) -> None:
        self.dropped = 0
        self._windows: deque[WindowMessage] = deque()
        self._changed = threading.Condition()
        self._is_closed = self._is_behind = False

    @property
    def is_filling(self) -> bool:
        """Says whether a further delay could make the queue drop a window."""
        return len(self._windows) >= _DEPTH - 1 or self._is_behind

    def put(self, message: WindowMessage) -> None:
        with self._changed:
            self._is_behind |= len(self._windows) == _DEPTH
            if self._is_behind:
                self.dropped += len(self._windows)
                self._windows.clear()
            self._windows.append(message)
            self._changed.notify()

    def get(self) -> WindowMessage | None:
        """Waits for the next window. Returns None once the queue is closed."""
        with self._changed:
            self._is_behind &= bool(self._windows)
            self._changed.wait_for(lambda: self._windows or self._is_closed)
            return None if self._is_closed else self._windows.popleft()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
