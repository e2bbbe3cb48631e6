"""The in-memory queue between the two nodes."""

import threading
from collections import deque
from dataclasses import dataclass

from std_msgs.msg import Header

from evseg_ros.windows.window import Window

# A slow packet can close two windows at once.
_DEPTH = 3


@dataclass(frozen=True)
class StampedWindow:
    window: Window
    header: Header


class Backlog:
    """Drops the oldest window when inference falls behind, so that latency stays bounded."""

    def __init__(self) -> None:
        self.dropped = 0
        self._windows: deque[StampedWindow] = deque(maxlen=_DEPTH)
        self._changed = threading.Condition()
        self._is_closed = False

    def put(self, stamped: StampedWindow) -> None:
        with self._changed:
            self.dropped += len(self._windows) == _DEPTH
            self._windows.append(stamped)
            self._changed.notify()

    def get(self) -> StampedWindow | None:
        """Waits for a window. None means closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._windows or self._is_closed)
            return None if self._is_closed else self._windows.popleft()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
