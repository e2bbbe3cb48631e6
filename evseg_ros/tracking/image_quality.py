"""Judges how well the detector can see in a window, from the sensor's data alone.

The detector's own scores cannot say. In a bad view it does not doubt an object, it misses it.
"""

from dataclasses import dataclass

import numpy as np

from evseg_ros.tracking.motion import MotionEstimator
from evseg_ros.windows.window import Window


@dataclass(frozen=True)
class Tuning:
    """These were tuned on ten swaying photos, lit, dark and blurred."""

    # A frame with this mean, as a share of full scale, is as good as a brighter one.
    ample_light: float = 0.08
    # A frame is worth half once the view has moved by so many cells since its exposure began.
    halving_smear: float = 2.0
    # So many events for each pixel are as good as more, and are worth this share of a sharp frame.
    ample_events: float = 0.05
    events_worth: float = 0.3
    # When the light changes, events of one polarity outnumber the others by this for each pixel.
    burst_events: float = 0.25


TUNING = Tuning()


def image_quality(window: Window, motion: MotionEstimator, averaged: int) -> float:
    """Returns a number from 0 to 1, for the window that `motion` took last.

    The detector sees an average of so many dark frames.
    """
    pixels, events = window.size.width * window.size.height, len(window.events)
    burst = TUNING.burst_events * pixels
    if events > burst and abs(2 * np.count_nonzero(window.events["on"]) - events) > burst:
        return 0.0
    frame = motion.pictures.frame
    # Noise falls with the root of the number of frames.
    light = min(frame.strength * max(averaged, 1) ** 0.5 / TUNING.ample_light, 1) if frame else 0.0
    from_frame = light * sharpness(window, motion)
    from_events = TUNING.events_worth * min(events / (TUNING.ample_events * pixels), 1)
    return from_frame + (1 - from_frame) * from_events


def sharpness(window: Window, motion: MotionEstimator) -> float:
    """Returns 1 for a frame that the view has not moved since, and 0 without a frame."""
    if not (frame := window.frame):
        return 0.0
    smear = motion.path.travel_since(frame.mid_exposure_us - frame.exposure_us // 2)
    return 1 / (1 + (smear / TUNING.halving_smear) ** 2)
