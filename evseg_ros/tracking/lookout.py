"""Runs the segmenter beside the tracker, a part in each window, so that none is late."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.detector import Detection, Detector
from evseg_ros.inference.inputs import InputEncoder, resize
from evseg_ros.sensor.data import Size
from evseg_ros.settings import InferenceSettings
from evseg_ros.tracking.clarity import clarity
from evseg_ros.windows.window import WINDOW_US, Window

# The last window of a look also has to take in what it found.
_STAGE_SHARES = (0.24, 0.31, 0.33, 0.12)
_LOOK_EVERY_WINDOWS = 12
# These follow one another at once, as the first windows may have no frame yet.
_FIRST_LOOKS = 2
# A window with more events than this, for each pixel, has no time to spare.
_BUSY_EVENTS = 0.6
_MAX_DELAY_WINDOWS = 4
_CLICKED_MIN_SCORE = 0.06
_COVER_A_LOGIT = 0.3


@dataclass(frozen=True)
class Findings:
    """Best first. `masks` is (M, h, w), as the tracker holds them."""

    masks: Array
    scores: Array
    class_names: list[str]


@dataclass(frozen=True)
class Look:
    """Of the window of `stamp_us`, which came `elapsed_windows` after the last look's."""

    findings: Findings
    stamp_us: int
    clarity: float
    elapsed_windows: float


def logits_of(masks: Array) -> Array:
    return (masks - np.float32(0.5)) / np.float32(_COVER_A_LOGIT)


class Lookout:
    def __init__(self, settings: InferenceSettings, mask_size: Size) -> None:
        self._detector = Detector(settings.segmenter_model, settings, _STAGE_SHARES)
        self._encoder = InputEncoder(self._detector.model.input_size)
        self._mask_size = mask_size
        self.forget()

    def forget(self) -> None:
        self._detector.forget()
        self._looking: Iterator[Look | None] = iter(())
        self._looks = self._last_us = self._busy_windows = 0

    def remember(self, window: Window) -> None:
        """Takes in every window, whether or not it is looked at."""
        self._encoder.remember(window)

    def advance(self, window: Window, flow: Array, *, is_urgent: bool) -> Look | None:
        """Does this window's part, and gives the look if that completes one."""
        is_busy = len(window.events) > _BUSY_EVENTS * window.size.width * window.size.height
        self._busy_windows = self._busy_windows + 1 if is_busy and self._looks > _FIRST_LOOKS else 0
        if 0 < self._busy_windows <= _MAX_DELAY_WINDOWS:
            return None
        for step in self._looking:
            return step
        elapsed_windows = (window.end_us - self._last_us) / WINDOW_US
        if is_urgent or self._looks < _FIRST_LOOKS or elapsed_windows > _LOOK_EVERY_WINDOWS - 0.5:
            self._looks, self._last_us = self._looks + 1, window.end_us
            view = clarity(window, float(np.median(np.hypot(*flow[::4, ::4].T))))
            look = partial(
                Look, stamp_us=window.end_us, clarity=view, elapsed_windows=elapsed_windows
            )
            inputs = self._encoder.encode(window)
            self._looking = _look(self._detector, inputs, self._mask_size, look)
            if self._looks == 1:
                # Nothing is tracked yet, which leaves time for a further stage.
                next(self._looking)
        return next(self._looking, None)

    def propose(self, window: Window) -> Findings:
        """Whatever might be an object, at once."""
        outputs = self._detector.model.run(self._encoder.encode(window))
        return _findings(self._detector.propose(outputs, _CLICKED_MIN_SCORE), self._mask_size)


# Not a method: a generator that held its lookout would keep the models alive after their use.
def _look(
    detector: Detector, inputs: dict[str, Array], size: Size, look: Callable[[Findings], Look]
) -> Iterator[Look | None]:
    stages = detector.model.run_in_stages(inputs)
    while not (outputs := next(stages)):
        yield None
    yield look(_findings(detector.detect(outputs), size))


def _findings(detection: Detection, size: Size) -> Findings:
    candidates = detection.candidates
    logits = np.array([resize(each, size) for each in candidates.logits], np.float32)
    masks = (0.5 + _COVER_A_LOGIT * logits.reshape(-1, *size.shape)).clip(0, 1)
    return Findings(masks, candidates.scores, detection.class_names)
