"""Times SAM 2.1 tiny in PyTorch on one core, where it takes seconds for each frame."""

import time

import torch
from sam2 import Sam2

from cases.clips import Clip, numbered_truths
from evseg_ros.sensor.bags import Bag
from evseg_ros.sensor.data import Frame
from evseg_ros.sensor.drivers import TRUTH_TOPIC
from timing.bench import Bench, keep_to_one_core
from timing.clips import clip, items_of

FRAMES = 3


def report(bench: Bench) -> None:
    path, sam = clip(bench, 10), Sam2()
    keep_to_one_core()
    torch.set_num_threads(1)
    frames = [item for item in items_of(path) if isinstance(item, Frame)][:FRAMES]
    _, _, labels = next(Bag(path).images(TRUTH_TOPIC))
    started = time.process_time()
    sam.run(Clip(list(frames), numbered_truths([labels * (labels == labels.max())])))
    frame_ms = 1000 * (time.process_time() - started) / FRAMES
    print(f"\nSAM 2.1 tiny, one object: {frame_ms:.0f} ms of CPU a frame.")
