"""Keeps the stream's time rising when the sensor's clock does not."""

from evseg_ros.windows.window import WINDOW_US


class Epochs:
    """The current epoch, which lasts from one jump of the sensor's clock to the next.

    `number` counts the epochs. The stream's time is the sensor's time plus `shift_us`.
    """

    def __init__(self) -> None:
        self.number = self.shift_us = 0

    def begin_next(self, sensor_us: int, closed_until_us: int) -> None:
        """Puts the new clock's first time after the windows that have already been closed."""
        # This leaves room for the other stream, which may turn out to start a little earlier.
        earliest_us = closed_until_us + WINDOW_US
        self.shift_us = max(0, earliest_us - sensor_us)
        self.number += 1

    def postpone(self, delay_us: int) -> None:
        """Shifts all later data, because the timer has already closed the windows of its time."""
        self.shift_us += delay_us
