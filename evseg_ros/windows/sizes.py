"""Holds a stream to one sensor size."""

from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import EventBatch, Frame, Size, sensor_size

_ITEMS_TO_CONFIRM = 3


class SensorSize:
    """With `may_change`, a run of one new size replaces the old, so that one lying message or a
    swapped camera cannot shut the input out. Frames never overrule events.
    """

    def __init__(self, *, may_change: bool) -> None:
        self.size: Size | None = None
        self._may_change, self._has_events = may_change, False
        self._rival, self._rival_count = Size(0, 0), 0

    def admit(self, item: EventBatch | Frame) -> bool:
        """Whether the size has changed. Refuses an item that does not fit."""
        before, is_events = self.size or sensor_size(*item.size), isinstance(item, EventBatch)
        has_a_say = is_events or not self._has_events
        self._has_events |= is_events
        if has_a_say:
            self._rival_count = self._rival_count + 1 if item.size == self._rival else 1
            self._rival = item.size
        is_confirmed = self._may_change and has_a_say and self._rival_count >= _ITEMS_TO_CONFIRM
        if item.size != before and not is_confirmed:
            kind = "batch of events" if is_events else "frame"
            raise EvsegError(f"a {item.size} {kind} does not fit the {before} input before it")
        self.size = item.size
        return item.size != before
