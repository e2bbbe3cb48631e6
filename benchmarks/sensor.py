"""Fits the sensor model to real DAVIS346 recordings, and prints a table for docs/sensor.md.

A recording's own frames, cleaned of noise, are filmed again through the fitted model. The same
statistics are then taken of both.
"""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.files import write_image
from evseg_ros.offline.simulation.sensor.davis import Davis, DavisSettings
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame, join_events
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.sensor.rig import Rig
from evseg_ros.windows.filters import filter_events
from evseg_ros.windows.window import WINDOW_US, count_events

# This is added to a frame, to stand in for the light that crushed blacks hide.
DARK_LEVELS = 10
MOVING_LEVELS = 6


def robust_sigma(values: Array) -> float:
    """Returns a standard deviation that edges and motion do not affect."""
    kept = np.abs(values) <= max(4.5 * float(np.median(np.abs(values))), 2.0)
    return float(values[kept].std())


def column_offsets(image: Array) -> Array:
    """Returns how far each column stands out from its neighbours, scaled to the offsets' sigma."""
    return np.asarray(np.median(np.diff(image, 2, axis=1), axis=0) / np.sqrt(6))


@dataclass(frozen=True)
class CameraClip:
    """A real or a simulated recording.

    It has (N, H, W) frames in 8-bit levels, their times, and the events from the first to the last.
    """

    frames: Array
    times_us: Array
    events: Array

    @classmethod
    def read(cls, items: Iterable[EventBatch | Frame]) -> "CameraClip":
        everything = list(items)
        frames = [item for item in everything if isinstance(item, Frame)]
        events = join_events([item.events for item in everything if isinstance(item, EventBatch)])
        times_us = np.array([frame.mid_exposure_us for frame in frames])
        during = (events["t_us"] >= times_us[0]) & (events["t_us"] < times_us[-1])
        return cls(np.stack([frame.image / 256 for frame in frames]), times_us, events[during])

    def between(self, start_us: int, end_us: int) -> Array:
        return self.events.compress(
            (self.events["t_us"] >= start_us) & (self.events["t_us"] < end_us)
        )

    def threshold(self) -> float:
        """Returns the frames' log change for each net event, or NaN if too little moves."""
        changes = np.diff(np.log(self.frames + DARK_LEVELS), axis=0)
        ratios = []
        for change, span_us in zip(changes, pairwise(self.times_us), strict=True):
            off, on = count_events(self.between(*span_us), DAVIS346)
            net, smooth = cv2.blur(on - off, (3, 3)), cv2.blur(change, (3, 3))
            moved = (np.abs(net) > 0.7) & (np.abs(smooth) > 0.1)
            ratios.extend(smooth[moved] / net[moved])
        return float(np.median(ratios)) if len(ratios) > 2_000 else np.nan

    @cached_property
    def statistics(self) -> dict[str, float]:
        starts_us = range(self.times_us[0], self.times_us[-1] - WINDOW_US, WINDOW_US)
        windows = [self.between(start_us, start_us + WINDOW_US) for start_us in starts_us]
        kept = [filter_events(events, DAVIS346, hot_pixels=False) for events in windows]
        seconds, total = len(windows) * WINDOW_US / 1e6, sum(map(len, windows))
        active = sum(
            np.count_nonzero(count_events(events, DAVIS346).sum(axis=0)) for events in windows
        )
        still = self.frames.mean(axis=0)
        is_lit = (still > 10) & (still < 240)
        alternation = np.arange(DAVIS346.width - 2) % 2 * 2 - 1
        columns = column_offsets(still)
        # Which columns read higher changes across the sensor, so stripes are measured locally.
        stripes = np.convolve(columns * alternation, np.full(21, 1 / 21), "same")
        return {
            "Frame noise, levels": robust_sigma(np.diff(self.frames, axis=0)[:, is_lit])
            / np.sqrt(2),
            "Column noise, levels": robust_sigma(columns - stripes * alternation),
            "Odd and even columns, levels": float(np.abs(stripes).mean()) * np.sqrt(6) / 4,
            "Row noise, levels": robust_sigma(column_offsets(still.T)),
            "Contrast threshold": self.threshold(),
            "Lone events, Hz a pixel": (total - sum(map(len, kept))) / seconds / still.size,
            "Thousand events/s": total / seconds / 1000,
            "ON share": float(self.events["on"].mean()),
            "Events an active pixel, a window": total / active,
        }


class FrameReplay:
    """A radiance source that fades from each of a clip's frames to the next."""

    size = DAVIS346
    speed_px_per_us = 8 / WINDOW_US

    def __init__(self, clip: CameraClip) -> None:
        still = np.median(clip.frames, axis=0)
        smooth = np.stack([cv2.blur(frame - still, (3, 3)) for frame in clip.frames])
        moving = np.where(np.abs(smooth) > MOVING_LEVELS, clip.frames - still, 0)
        clean = cv2.blur(still, (2, 2))
        self._frames = ((clean + moving).clip(0) / 255).astype(np.float32)
        self._times_us = clip.times_us

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        place = float(np.interp(t_us, self._times_us, np.arange(len(self._frames))))
        index = min(int(place), len(self._frames) - 2)
        before, after = self._frames[index : index + 2]
        return np.asarray(before + (after - before) * np.float32(place - index))


def fit(real: CameraClip) -> CameraClip:
    """Films the clip again through a sensor model that is fitted to it.

    The measured threshold is biased upwards, so a first simulation finds out by how much.
    """
    measured = real.statistics["Contrast threshold"]
    if np.isnan(measured):
        return refilm(real, DavisSettings().threshold)
    return refilm(real, measured**2 / refilm(real, measured).threshold())


def refilm(real: CameraClip, threshold: float) -> CameraClip:
    measured = real.statistics
    settings = DavisSettings(
        white_level=1,
        read_noise=measured["Frame noise, levels"],
        shot_noise=0,
        column_noise=measured["Column noise, levels"],
        column_stripes=measured["Odd and even columns, levels"],
        row_noise=measured["Row noise, levels"],
        threshold=threshold,
        dark_current=DARK_LEVELS / 255,
        noise_hz=measured["Lone events, Hz a pixel"],
        hot_pixels=0,
    )
    davis = Davis(FrameReplay(real), settings, np.random.default_rng(0), int(real.times_us[0]))
    times_us = real.times_us.tolist()
    batches = [EventBatch(davis.events_until(t_us), DAVIS346) for t_us in times_us[1:]]
    return CameraClip.read([*batches, *(davis.frame(t_us, 0) for t_us in times_us)])


def picture(clip: CameraClip) -> Array:
    """Draws the middle frame, beside the window of events that ends with it."""
    middle = len(clip.frames) // 2
    end_us = clip.times_us[middle]
    off, on = count_events(clip.between(end_us - WINDOW_US, end_us), DAVIS346)
    sides = [16 * np.sqrt(clip.frames[middle]), 128 + 50 * (on - off)]
    return np.asarray(np.hstack(sides).clip(0, 255), np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+", help="with events and mono frames")
    parser.add_argument("--picture", type=Path, help="a PNG to write: real left, simulated right")
    options = parser.parse_args()

    reals = [CameraClip.read(Rig().sift(read_recording(path))) for path in options.recordings]
    pairs = [(real, fit(real)) for real in reals]
    print("| Real / simulated |", " | ".join(path.stem for path in options.recordings), "|")
    print("|---" * (len(pairs) + 1) + "|")
    for name in reals[0].statistics:
        cells = (" / ".join(f"{clip.statistics[name]:.2f}" for clip in pair) for pair in pairs)
        print(f"| {name} |", " | ".join(cells), "|")
    if options.picture:
        rows = [np.hstack([picture(clip) for clip in pair]) for pair in pairs]
        write_image(options.picture, np.vstack(rows))


if __name__ == "__main__":
    main()
