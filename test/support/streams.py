"""Small streams of events and frames, and what `evseg run` makes of them."""

import json
from functools import cache
from itertools import takewhile
from pathlib import Path

import numpy as np

from evseg_ros.files import read_image
from evseg_ros.resources import DEMO_CLIP, shipped_file
from evseg_ros.sensor import data
from evseg_ros.sensor.data import EventBatch, Frame, Size, join_events, make_events
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.settings import WindowSettings

CLIP = str(shipped_file(DEMO_CLIP))
ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"
SMALL = Size(32, 24)
UNFILTERED = WindowSettings(hot_pixel_filter=False, noise_filter=False)
START_US = 50_000_000


def random_events(rng, count, start_us, end_us, size=SMALL):
    t_us = np.sort(rng.integers(start_us, end_us, count))
    x, y = (rng.integers(side, size=count) for side in size)
    return make_events(t_us, x, y, rng.integers(2, size=count))


def grey_frame(mid_exposure_us, exposure_us=5_000, size=SMALL):
    return Frame.from_pixels(np.full(size.shape, 100, np.uint8), mid_exposure_us, exposure_us)


def events_over(start_us, end_us, count=600):
    events = random_events(np.random.default_rng(0), count, start_us, end_us)
    events["t_us"][:1] = start_us
    return events


def frames_over(start_us, end_us, period_us=25_000, exposure_us=5_000):
    return [grey_frame(t_us, exposure_us) for t_us in range(start_us, end_us, period_us)]


def arrival_us(item):
    return item.exposure_end_us if isinstance(item, Frame) else int(item.events["t_us"][-1])


def deliver(events, frames, packet_us=10_000, size=SMALL):
    """Packets and frames in the order that a driver would send them."""
    cuts = np.flatnonzero(np.diff(events["t_us"] // packet_us)) + 1
    packets = [EventBatch(part, size) for part in np.split(events, cuts) if len(part)]
    return sorted([*packets, *frames], key=arrival_us)


@cache
def demo_start(packet_us=10_000, until_us=300_000):
    """The lit start of the demo clip."""
    recording = read_recording(shipped_file(DEMO_CLIP))
    items = list(takewhile(lambda item: arrival_us(item) < until_us, recording))
    events = join_events([item.events for item in items if isinstance(item, EventBatch)])
    frames = [item for item in items if isinstance(item, Frame)]
    return deliver(events, frames, packet_us, items[0].size)


def shifted(items, shift_us):
    return (data.shifted(item, shift_us) for item in items)


def same_but_for_ids(first, second):
    pairs = np.unique(np.stack([first.ravel(), second.ravel()]), axis=1)
    return len(set(pairs[0])) == len(set(pairs[1])) == pairs.shape[1] and not pairs[:, 0].any()


def read_results(folder):
    """The lines of objects.jsonl, and their masks."""
    lines = [json.loads(line) for line in (folder / "objects.jsonl").read_text().splitlines()]
    return lines, [read_image(folder / "masks" / f"{line['stamp_us']}.png") for line in lines]
