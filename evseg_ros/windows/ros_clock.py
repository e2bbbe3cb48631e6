"""Gives windows their stamps in ROS time."""

from evseg_ros.sensor.clock import ClockOffset
from evseg_ros.windows.epochs import Epochs


class RosClock:
    """An estimate of the offset from the stream's time to ROS time, within one epoch."""

    def __init__(self, epochs: Epochs) -> None:
        self._epochs, self._offset = epochs, ClockOffset()

    @property
    def sensor_offset_ns(self) -> int | None:
        """Returns ROS time minus sensor time, or None until data has come with an arrival time."""
        offset_ns = self._offset.offset_ns
        return None if offset_ns is None else offset_ns + 1000 * self._epochs.shift_us

    @property
    def drift_ppm(self) -> float | None:
        return self._offset.drift_ppm

    def note_events(self, until_us: int, arrival_ns: int) -> None:
        self._offset.observe(until_us, arrival_ns)

    def note_frame(self, until_us: int, arrival_ns: int, *, are_events_flowing: bool) -> None:
        """Uses a frame's arrival only if there are no events to go by, as its stamp may be off."""
        if not are_events_flowing or self._offset.offset_ns is None:
            self._offset.observe(until_us, arrival_ns)

    def stamp_ns(self, stream_us: int) -> int:
        """Converts rising stream times to ROS time, or to sensor time if no arrival is known."""
        return self._offset.stamp_ns(stream_us) or 1000 * (stream_us - self._epochs.shift_us)
