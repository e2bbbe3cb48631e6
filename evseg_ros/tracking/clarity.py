"""Judges how well the segmenter can see in a window, from the sensor's data alone.

Its own scores cannot say: in a bad view it does not doubt an object, it misses it.
"""

import numpy as np

from evseg_ros.inference.inputs import white_level
from evseg_ros.windows.window import Window

_AMPLE_WHITE = 0.15 * 2**16
# As shares of the sensor's pixels.
_AMPLE_EVENTS = 0.05
_BURST_EVENTS = 0.25
_EVENTS_WORTH = 0.3
_BLURRING_SPEED = 3.0


def clarity(window: Window, speed: float) -> float:
    """From 0 to 1. `speed` is the picture's, in cells of a mask a window."""
    pixels, events = np.prod(window.size), len(window.events)
    # When the light changes, every pixel fires the same way.
    if abs(2 * np.count_nonzero(window.events["on"]) - events) > _BURST_EVENTS * pixels:
        return 0.0
    from_frame = white_level(window.frame) / _AMPLE_WHITE if window.frame else 0.0
    from_events = _EVENTS_WORTH * min(events / (_AMPLE_EVENTS * pixels), 1)
    return float(min(from_frame + from_events, 1) / (1 + (speed / _BLURRING_SPEED) ** 4))
