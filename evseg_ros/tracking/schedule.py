"""Decides which windows are keyframes: those in which the detector can learn something new."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Waits are in windows. These were tuned on swaying photos and on scans of a picking cell."""

    # A view that has moved by so many cells is a new one, but only after the wait.
    new_view_cells: float = 4.0
    new_view_wait: int = 16
    # This much of a move would carry a mask past the edge of its template.
    far_cells: float = 12.0
    # A window is worth a keyframe if it is this many times as good as the last one.
    sharper: float = 1.5
    # A window may be passed over while it is under this share of the last keyframe's quality.
    worse_share: float = 0.7
    longest_delay: int = 6
    # So many keyframes follow a start, and one follows a stop, at this wait.
    settling_keyframes: int = 3
    settling_wait: int = 2
    # Even a scene at rest gets a keyframe this often, in case the light has changed.
    longest_wait: int = 40
    # No keyframe follows another sooner than this, and the first comes with this window.
    shortest_wait: int = 1
    first_window: int = 1


TUNING = Tuning()
# The large model starts once the small one has settled, and dark frames have been gathered.
LARGE_TUNING = Tuning(settling_keyframes=1, shortest_wait=40, longest_wait=120, first_window=8)
EVERY_WINDOW = Tuning(longest_wait=1)


class KeyframeSchedule:
    """Takes windows in order. It depends on their data alone, so a rerun has the same result."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._waited, self._overdue = tuning.longest_wait, 0
        self._barred = tuning.first_window
        self._travel = self._quality = 0.0
        self._to_settle = tuning.settling_keyframes
        self._has_moved = False

    def note_window(self, *, is_moving: bool) -> None:
        self._waited += 1
        self._barred -= 1
        if self._has_moved and not is_moving:
            self.ask_for_another()
        self._has_moved = is_moving

    def ask_for_another(self) -> None:
        self._to_settle = max(self._to_settle, 1)

    def put_off(self, windows: int) -> None:
        """Adds so many windows to the shortest wait for the next keyframe."""
        self._barred += windows

    def is_due(self, travel: float, quality: float, *, is_changed: bool) -> bool:
        """Call this in each window in which the detector is free. `travel` is the view's so far."""
        tuning, moved, waited = self._tuning, travel - self._travel, self._waited
        is_wanted = (
            is_changed
            or quality > tuning.sharper * self._quality
            or moved >= tuning.far_cells
            or (moved >= tuning.new_view_cells and waited >= tuning.new_view_wait)
            or (self._to_settle > 0 and waited >= tuning.settling_wait)
            or waited >= tuning.longest_wait
        )
        if not is_wanted or self._barred > 0:
            return False
        self._overdue += 1
        if quality < tuning.worse_share * self._quality and self._overdue <= tuning.longest_delay:
            return False
        self._to_settle = max(self._to_settle - 1, 0)
        self._waited, self._overdue, self._barred = 0, 0, tuning.shortest_wait
        self._travel, self._quality = travel, quality
        return True
