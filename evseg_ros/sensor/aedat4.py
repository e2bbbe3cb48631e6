"""Reads and writes aedat4 files, through dv-processing."""

import heapq
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path

import dv_processing as dv
import numpy as np

from evseg_ros.files import whole_file
from evseg_ros.sensor.data import EventBatch, Frame, Size, make_events, sensor_size


def read_aedat4(path: Path) -> Iterator[EventBatch | Frame]:
    """In the order that a camera would have delivered them."""
    recording = dv.io.MonoCameraRecording(str(path))
    streams: list[Iterator[EventBatch | Frame]] = []
    if recording.isEventStreamAvailable():
        streams.append(_events(recording))
    if recording.isFrameStreamAvailable():
        streams.append(_frames(recording))
    return heapq.merge(*streams, key=_ready_us)


def _ready_us(item: EventBatch | Frame) -> int:
    return item.exposure_end_us if isinstance(item, Frame) else int(item.events["t_us"][0])


def _events(recording: dv.io.MonoCameraRecording) -> Iterator[EventBatch]:
    size = sensor_size(*recording.getEventResolution())
    while (store := recording.getNextEventBatch()) is not None:
        if not store.isEmpty():
            raw = store.numpy()
            yield EventBatch(
                make_events(raw["timestamp"], raw["x"], raw["y"], raw["polarity"]), size
            )


def _frames(recording: dv.io.MonoCameraRecording) -> Iterator[Frame]:
    while (frame := recording.getNextFrame()) is not None:
        exposure_us = frame.exposure // timedelta(microseconds=1)
        pixels = frame.image if frame.image.ndim == 2 else frame.image[..., 2::-1]
        yield Frame.from_pixels(pixels, frame.timestamp + exposure_us // 2, exposure_us)


def write_aedat4(path: Path, size: Size, items: Iterable[EventBatch | Frame]) -> None:
    """Events must be in order of time. Frames keep their top 8 bits."""
    config = dv.io.MonoCameraWriter.Config("evseg", dv.CompressionType.ZSTD_HIGH)
    config.addEventStream(tuple(size))
    config.addFrameStream(tuple(size))
    with whole_file(path) as partial:
        writer = dv.io.MonoCameraWriter(str(partial), config)
        for item in items:
            if isinstance(item, Frame):
                writer.writeFrame(_to_dv_frame(item))
                continue
            store = dv.EventStore()
            for t_us, x, y, on in item.events.tolist():
                store.push_back(t_us, x, y, bool(on))
            writer.writeEvents(store)
        # It has no close method, and writes its index as it is destroyed.
        del writer


def _to_dv_frame(frame: Frame) -> dv.Frame:
    image = frame.image if frame.image.ndim == 2 else frame.image[..., ::-1]
    pixels = np.ascontiguousarray(image >> 8, np.uint8)
    start_us = frame.mid_exposure_us - frame.exposure_us // 2
    return dv.Frame(start_us, frame.exposure_us, 0, 0, pixels, dv.FrameSource.SENSOR)
