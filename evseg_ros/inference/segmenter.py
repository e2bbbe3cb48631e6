"""Mode `segnet`: finds the objects anew in each window, and matches them to the last."""

from evseg_ros.arrays import Array
from evseg_ros.inference.detector import Detector
from evseg_ros.inference.identities import Identities
from evseg_ros.inference.inputs import InputEncoder
from evseg_ros.inference.masks import Instance, Sighting, draw_instances
from evseg_ros.settings import InferenceSettings
from evseg_ros.windows.window import WINDOW_US, Window


class Segmenter:
    def __init__(self, settings: InferenceSettings) -> None:
        self._detector = Detector(settings.model, settings)
        self.model = self._detector.model
        self._settings = settings
        self._encoder = InputEncoder(self._detector.model.input_size)
        self._identities = Identities(settings)
        self._previous: Window | None = None

    def forget(self) -> None:
        self._previous = None

    def run_network(self, window: Window) -> dict[str, Array]:
        """It may work on one window while `segment` works on an earlier one."""
        return self.model.run(self._encoder.encode(window))

    def segment(self, window: Window, outputs: dict[str, Array]) -> tuple[Array, list[Instance]]:
        """An (H, W) uint16 image of ids, and its instances."""
        previous, self._previous = self._previous, window
        elapsed_windows = 1.0
        if previous and previous.epoch == window.epoch:
            elapsed_windows = max((window.end_us - previous.end_us) / WINDOW_US, 0.5)
        else:
            self._identities.forget()
            self._detector.forget()

        detection = self._detector.detect(outputs)
        logits, names = detection.candidates.logits, detection.class_names
        sightings = [
            Sighting(each.id, each.score, names[each.index], logits[each.index])
            for each in self._identities.assign(detection.candidates, elapsed_windows)
        ]
        return draw_instances(sightings, window.size, self._settings.min_area_px)
