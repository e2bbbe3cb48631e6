"""Keeps the cell from running ahead of real time, or far ahead of the perception nodes."""

import math
import time

from evseg_ros.windows.window import WINDOW_US

# One window waits for the next one's data to close it, one is being worked on, and one is queued.
_MAX_LEAD_NS = 2500 * WINDOW_US
# Perception that stays silent for this long is not running, and is no longer waited for.
_TIMEOUT_S = 10.0


class Pacing:
    def __init__(self) -> None:
        self._due_at, self._heard_at, self._done_ns = 0.0, -math.inf, 0

    def note_result(self, stamp_ns: int) -> None:
        self._heard_at, self._done_ns = time.monotonic(), stamp_ns

    def note_window(self) -> None:
        """Records that a window begins. Time that was lost is not made up."""
        self._due_at = time.monotonic() + WINDOW_US / 1e6

    def wait_s(self, now_ns: int) -> float:
        """Returns how long the next window must still wait, unless a result comes first."""
        is_ahead = now_ns - self._done_ns > _MAX_LEAD_NS
        until = max(self._due_at, self._heard_at + _TIMEOUT_S) if is_ahead else self._due_at
        return max(0.0, until - time.monotonic())
