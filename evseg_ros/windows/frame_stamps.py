"""Notices frames that are stamped further and further into the future."""

from collections import deque

from evseg_ros.sensor.data import Frame

_MIN_LEAD_US = 25_000


class FrameStampCheck:
    """A check that the frames' stamps advance no faster than the events' clock.

    `skew_us` is the newest frame's stamp minus the time that the events had reached when that frame
    arrived.
    """

    def __init__(self) -> None:
        self.skew_us: int | None = None
        self._has_new_events = self._is_running_ahead = False
        # For each recent frame, this holds its stamp and its lead. The lead is how long after its
        # own arrival the frame claims to have been exposed.
        self._leads_us: deque[tuple[int, int]] = deque(maxlen=3)

    def note_events(self) -> None:
        self._has_new_events = True

    def is_running_ahead(
        self, frame: Frame, events_until_us: int, ros_offset_ns: int | None
    ) -> bool:
        """Says whether the frames' stamps are running into the future, so this frame is unusable.

        `events_until_us` is on the sensor's clock. `ros_offset_ns` is ROS time minus sensor time.
        """
        has_new_events, self._has_new_events = self._has_new_events, False
        # Only the events give a clock to compare with. While they pause, the last verdict stands.
        if has_new_events:
            stamp_us = frame.mid_exposure_us
            self.skew_us = stamp_us - events_until_us
            if frame.arrival and ros_offset_ns is not None:
                self._note_lead(
                    stamp_us, stamp_us + (ros_offset_ns - frame.arrival.host_ns) // 1000
                )
        return self._is_running_ahead

    def _note_lead(self, stamp_us: int, lead_us: int) -> None:
        self._leads_us.append((stamp_us, lead_us))
        first_us, first_lead_us = self._leads_us[0]
        # If the stamps run at double speed, the lead grows by half as much as the stamps do.
        is_growing = 3 * (lead_us - first_lead_us) > stamp_us - first_us > 0
        self._is_running_ahead = is_growing and first_lead_us > _MIN_LEAD_US
