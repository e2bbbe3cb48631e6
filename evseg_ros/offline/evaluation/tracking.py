"""The clips that the tracker is scored on. All are filmed through the simulated sensor."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.evaluation.metrics import Overlap, overlap
from evseg_ros.offline.evaluation.photos import light_on_sensor, on_sensor, video_on_sensor
from evseg_ros.offline.evaluation.scores import TrackScores, score_tracks
from evseg_ros.offline.evaluation.vos import matching_id
from evseg_ros.offline.simulation.datasets.pictures import Picture, pictures_in
from evseg_ros.offline.simulation.radiance.lamps import SwitchedLamp
from evseg_ros.offline.simulation.radiance.occluders import OccludedSource
from evseg_ros.offline.simulation.radiance.stills import CirclingStill
from evseg_ros.offline.simulation.sensor.davis import DavisSettings, RadianceSource
from evseg_ros.offline.simulation.sensor.filming import film
from evseg_ros.pipeline import Pipeline
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.settings import Settings
from evseg_ros.tracking.prompts import MaskPrompt
from evseg_ros.windows.window import WINDOW_US

LIT_WINDOWS, DARK_WINDOWS = 8, 32
_SWEEP_WINDOWS, _COVERED_WINDOWS, _COVERED_PX = 20, 40, 200

# Leaves frames at 3% of full scale, as in `DARK`, and makes the pixels as noisy.
_LIGHT_OUT = DavisSettings(shadow_noise_hz=2.5)
_DARK_GAIN = 0.03 / _LIGHT_OUT.white_level


@dataclass(frozen=True)
class Clip:
    """`truths` are for the windows in order. A truth's `valid` pixels are the ones scored."""

    items: list[EventBatch | Frame]
    truths: list[Array]
    valid: list[Array] | None = None

    def run(self, settings: Settings, *, is_prompted: bool) -> list[Array]:
        """The masks of each window."""
        pipeline = Pipeline(settings.model_copy(update={"auto_seed": not is_prompted}))
        first = MaskPrompt(self.truths[0]) if is_prompted else None
        return self.in_order({r.stamp_us: r.masks for r in pipeline.run(self.items, first)})

    def in_order(self, masks: dict[int, Array]) -> list[Array]:
        """Takes masks by their stamps, and returns the nearest in time to each truth."""
        stamps_us = np.array(list(masks))
        nearest = (
            np.abs(stamps_us - WINDOW_US * (n + 1)).argmin() for n in range(len(self.truths))
        )
        return [masks[stamps_us[index]] for index in nearest]


def film_clip(
    footage: RadianceSource, sensor: DavisSettings, windows: int, rng: Generator
) -> list[EventBatch | Frame]:
    return list(film(footage, sensor, rng, end_us=windows * WINDOW_US))


def score_given(clip: Clip, settings: Settings) -> TrackScores:
    """With the first mask given."""
    return score_tracks(clip.truths, clip.run(settings, is_prompted=True))


def video_clip(frames: Path, sensor: DavisSettings, rng: Generator) -> Clip:
    """A folder under a DAVIS set's `JPEGImages`, at a frame a window, cropped to the sensor."""
    video, labels = video_on_sensor(pictures_in(frames.resolve()))
    return Clip(film_clip(video, sensor, len(labels), rng), [truth for truth, _ in labels])


def light_out_clip(picture: Picture, rng: Generator) -> Clip:
    """A photo that circles at 3 pixels a window, while the light goes out."""
    still = _circling(picture, 3, rng)
    footage = SwitchedLamp(still, LIT_WINDOWS * WINDOW_US + 5_000, 20_000, (1, _DARK_GAIN))
    windows = LIT_WINDOWS + DARK_WINDOWS
    return Clip(film_clip(footage, _LIGHT_OUT, windows, rng), *_labels(picture, still, windows))


def covered_clip(picture: Picture, speed_px: float, rng: Generator) -> Clip:
    """A photo that circles, while a plate hides its left half for a second."""
    still = _circling(picture, speed_px, rng)
    turns = np.cumsum([LIT_WINDOWS, _SWEEP_WINDOWS, _COVERED_WINDOWS, _SWEEP_WINDOWS])
    footage = OccludedSource(still, tuple(turns * WINDOW_US), (0, _COVERED_PX, _COVERED_PX, 0))
    windows = int(turns[-1]) + LIT_WINDOWS
    truths, valid = _labels(picture, still, windows)
    for index, truth in enumerate(truths):
        truth[:, : footage.edge_px(WINDOW_US * (index + 1))] = 0
    return Clip(film_clip(footage, DavisSettings(), windows, rng), truths, valid)


def score_covered(clip: Clip, settings: Settings) -> list[str]:
    """What became of each object that was found, and then wholly hidden."""
    masks = clip.run(settings, is_prompted=False)
    before, after = (
        {
            each: matching_id(clip.truths[at] == each, masks[at])
            for each in np.unique(clip.truths[0])
        }
        for at in (LIT_WINDOWS - 1, -1)
    )
    middle = clip.truths[len(masks) // 2]
    return [
        "same id"
        if after[each] == old
        else "not found"
        if not after[each]
        else "another's id"
        if after[each] in before.values()
        else "new id"
        for each, old in before.items()
        if each and old and each not in middle
    ]


def _circling(picture: Picture, speed_px: float, rng: Generator) -> CirclingStill:
    phase = rng.uniform(0, 2 * np.pi)
    return CirclingStill(light_on_sensor(picture), speed_px, radius_px=15, phase=phase)


def _labels(
    picture: Picture, still: CirclingStill, windows: int
) -> tuple[list[Array], list[Array]]:
    """Each window's instances, and where they hold."""
    truths, valids = (
        [still.labels(layer.astype(np.uint16), WINDOW_US * (index + 1)) for index in range(windows)]
        for layer in on_sensor(picture)
    )
    return truths, [each > 0 for each in valids]


def score_light_out(clip: Clip, settings: Settings) -> tuple[Overlap, Overlap]:
    """With no prompt: the last lit window, and the last of all."""
    assert clip.valid
    masks = clip.run(settings, is_prompted=False)
    lit, dark = (
        overlap(clip.truths[index][clip.valid[index]], masks[index][clip.valid[index]])
        for index in (LIT_WINDOWS - 1, -1)
    )
    return lit, dark
