"""Holds a stream to one sensor size."""

from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import EventBatch, Frame, Size, sensor_size

_ITEMS_TO_CONFIRM = 3


class SensorSize:
    """The sensor size of a stream, which every batch of events and every frame must have.

    With `may_change`, three items in a row of a new size replace the old size. One wrong message or
    a swapped camera therefore cannot block the input for good. Frames never overrule events.
    """

    def __init__(self, *, may_change: bool) -> None:
        self.size: Size | None = None
        self._may_change, self._has_events = may_change, False
        self._candidate, self._candidate_count = Size(0, 0), 0

    def admit(self, item: EventBatch | Frame) -> bool:
        """Says whether this item changes the size. Raises `EvsegError` if it does not fit."""
        before, is_events = self.size or sensor_size(*item.size), isinstance(item, EventBatch)
        may_decide = is_events or not self._has_events
        self._has_events |= is_events
        if may_decide:
            self._candidate_count = self._candidate_count + 1 if item.size == self._candidate else 1
            self._candidate = item.size
        is_confirmed = (
            self._may_change and may_decide and self._candidate_count >= _ITEMS_TO_CONFIRM
        )
        if item.size != before and not is_confirmed:
            kind = "batch of events" if is_events else "frame"
            raise EvsegError(f"a {item.size} {kind} does not fit the {before} input before it")
        self.size = item.size
        return item.size != before
