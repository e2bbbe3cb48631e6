"""The clips that the tracker is scored on. All are filmed through the simulated sensor."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from cases.circling_still import CirclingStill
from cases.clips import Clip, ClipRun, numbered_truths, window_ends_us
from cases.occluders import OccludedSource
from evseg_ros.offline.evaluation.cases import Truth
from evseg_ros.offline.evaluation.photos import labels_on_sensor, light_of_picture, video_on_sensor
from evseg_ros.offline.simulation.datasets.pictures import Picture, pictures_in
from evseg_ros.offline.simulation.radiance.lamps import SwitchedLamp
from evseg_ros.offline.simulation.sensor.davis import DavisSettings, RadianceSource
from evseg_ros.offline.simulation.sensor.filming import film
from evseg_ros.windows.window import WINDOW_US
from matching import matching_id

LIT_WINDOWS, DARK_WINDOWS = 8, 32
_SWEEP_WINDOWS, _COVERED_WINDOWS, _COVERED_PX = 20, 40, 200

# With the light out, frames are at 3% of full scale and the pixels are as noisy as in `DARK`.
_LIGHT_OUT = DavisSettings(shadow_noise_hz=2.5)
_DARK_GAIN = 0.03 / _LIGHT_OUT.white_level


def video_clip(folder: Path, sensor: DavisSettings, rng: Generator) -> Clip:
    """Films a folder under a DAVIS set's `JPEGImages`, at one frame for each window."""
    video, labels = video_on_sensor(pictures_in(folder.resolve()))
    return _film(video, sensor, numbered_truths(instances for instances, _ in labels), rng)


def light_out_clip(picture: Picture, rng: Generator) -> Clip:
    """Films a photo that circles at 3 pixels a window, while the light goes out."""
    still = _circling(picture, 3, rng)
    source = SwitchedLamp(still, LIT_WINDOWS * WINDOW_US + 5_000, 20_000, (1, _DARK_GAIN))
    return _film(source, _LIGHT_OUT, _truths(picture, still, LIT_WINDOWS + DARK_WINDOWS), rng)


def covered_clip(picture: Picture, speed_px: float, rng: Generator) -> Clip:
    """Films a photo that circles, while a plate hides its left half for a second."""
    still = _circling(picture, speed_px, rng)
    turns = np.cumsum([LIT_WINDOWS, _SWEEP_WINDOWS, _COVERED_WINDOWS, _SWEEP_WINDOWS])
    source = OccludedSource(still, tuple(turns * WINDOW_US), (0, _COVERED_PX, _COVERED_PX, 0))
    truths = _truths(picture, still, int(turns[-1]) + LIT_WINDOWS)
    for truth in truths:
        truth.labels[:, : source.edge_px(truth.stamp_us)] = 0
    return _film(source, DavisSettings(), truths, rng)


def fates_after_covering(clip: Clip, run: ClipRun) -> list[str]:
    """Says what became of each object that was found, and then wholly hidden."""
    true_ids = np.unique(clip.truths[0].labels)
    before, after = (
        {
            true_id: matching_id(clip.truths[index].labels == true_id, run.masks[index])
            for true_id in true_ids
        }
        for index in (LIT_WINDOWS - 1, -1)
    )

    def fate(old_id: int, new_id: int) -> str:
        if new_id == old_id:
            return "same id"
        if not new_id:
            return "not found"
        return "another's id" if new_id in before.values() else "new id"

    while_covered = clip.truths[len(clip.truths) // 2].labels
    return [
        fate(old_id, after[true_id])
        for true_id, old_id in before.items()
        if true_id and old_id and true_id not in while_covered
    ]


def _film(
    source: RadianceSource, sensor: DavisSettings, truths: list[Truth], rng: Generator
) -> Clip:
    return Clip(list(film(source, sensor, rng, end_us=truths[-1].stamp_us)), truths)


def _circling(picture: Picture, speed_px: float, rng: Generator) -> CirclingStill:
    phase = rng.uniform(0, 2 * np.pi)
    return CirclingStill(light_of_picture(picture), speed_px, radius_px=15, phase=phase)


def _truths(picture: Picture, still: CirclingStill, windows: int) -> list[Truth]:
    instances, valid = (layer.astype(np.uint16) for layer in labels_on_sensor(picture))
    return [
        Truth(end_us, still.labels(instances, end_us), still.labels(valid, end_us) > 0)
        for end_us in window_ends_us(windows)
    ]
