"""Reads and writes aedat4 files, through dv-processing."""

import heapq
import tempfile
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path

import dv_processing as dv
import numpy as np

from evseg_ros.errors import Notify, warn
from evseg_ros.files import whole_file
from evseg_ros.sensor.aedat4_repair import DamageScan
from evseg_ros.sensor.data import EventBatch, Frame, Size, make_events, sensor_size


def read_aedat4(path: Path, notify: Notify = warn) -> Iterator[EventBatch | Frame]:
    """Yields the file's events and frames in the order in which a camera would deliver them.

    `notify` is told if the file is cut short, or has damaged packets, which are left out.
    """
    scan = DamageScan(path)
    first_us = last_us = None
    with tempfile.TemporaryDirectory() as scratch:
        readable = scan.readable(Path(scratch))
        for item in _merged_streams(dv.io.MonoCameraRecording(str(readable))):
            last_us = _delivery_us(item)
            first_us = last_us if first_us is None else first_us
            yield item
    if damaged := scan.damaged:
        notify(
            f"{len(damaged)} damaged packets were left out, the first at byte {damaged[0].start}"
        )
    if not scan.is_closed and first_us is not None and last_us is not None:
        notify(
            f"{path.name} was not closed, or is cut short: all that can be read is used, and ends "
            f"at {(last_us - first_us) / 1e6:.2f} s"
        )


def _merged_streams(recording: dv.io.MonoCameraRecording) -> Iterator[EventBatch | Frame]:
    streams: list[Iterator[EventBatch | Frame]] = []
    if recording.isEventStreamAvailable():
        streams.append(_events(recording))
    if recording.isFrameStreamAvailable():
        streams.append(map(frame_from_dv, iter(recording.getNextFrame, None)))
    return heapq.merge(*streams, key=_delivery_us)


def _delivery_us(item: EventBatch | Frame) -> int:
    # A camera can deliver a frame only once its exposure has ended.
    return item.exposure_end_us if isinstance(item, Frame) else int(item.events["t_us"][0])


def _events(recording: dv.io.MonoCameraRecording) -> Iterator[EventBatch]:
    size = sensor_size(*recording.getEventResolution())
    while (store := recording.getNextEventBatch()) is not None:
        if not store.isEmpty():
            yield batch_from_dv(store, size)


def batch_from_dv(store: dv.EventStore, size: Size) -> EventBatch:
    raw = store.numpy()
    return EventBatch(make_events(raw["timestamp"], raw["x"], raw["y"], raw["polarity"]), size)


def frame_from_dv(frame: dv.Frame) -> Frame:
    """Converts a dv-processing frame, which is BGR and is stamped with its exposure's start."""
    exposure_us = frame.exposure // timedelta(microseconds=1)
    pixels = frame.image if frame.image.ndim == 2 else frame.image[..., 2::-1]
    return Frame.from_pixels(pixels, frame.timestamp + exposure_us // 2, exposure_us)


def write_aedat4(path: Path, size: Size, items: Iterable[EventBatch | Frame]) -> None:
    """Writes events, which must be in order of time, and the top 8 bits of each frame."""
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
        # The writer has no close method. It writes the file's index when it is destroyed.
        del writer


def _to_dv_frame(frame: Frame) -> dv.Frame:
    image = frame.image if frame.image.ndim == 2 else frame.image[..., ::-1]
    pixels = np.ascontiguousarray(image >> 8, np.uint8)
    start_us = frame.mid_exposure_us - frame.exposure_us // 2
    return dv.Frame(start_us, frame.exposure_us, 0, 0, pixels, dv.FrameSource.SENSOR)
