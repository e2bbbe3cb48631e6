"""Reads and writes aedat4 files, through dv-processing."""

import heapq
import struct
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path

import dv_processing as dv
import lz4.frame
import numpy as np

from evseg_ros.errors import EvsegError
from evseg_ros.files import whole_file
from evseg_ros.sensor.data import EventBatch, Frame, Size, make_events, sensor_size

_SIGNATURE = b"#!AER-DAT4.0\r\n"
_LZ4_MAGIC = b"\x04\x22\x4d\x18"
_MAX_PACKET_BYTES = 1 << 28


def read_aedat4(path: Path) -> Iterator[EventBatch | Frame]:
    """In the order that a camera would have delivered them."""
    _check_lz4_packets(path)
    recording = dv.io.MonoCameraRecording(str(path))
    streams: list[Iterator[EventBatch | Frame]] = []
    if recording.isEventStreamAvailable():
        streams.append(_events(recording))
    if recording.isFrameStreamAvailable():
        streams.append(map(frame_from_dv, iter(recording.getNextFrame, None)))
    return heapq.merge(*streams, key=_ready_us)


def _check_lz4_packets(path: Path) -> None:
    """dv-processing never returns from a damaged LZ4 packet, not even for Ctrl-C."""
    with path.open("rb") as file:
        if file.read(len(_SIGNATURE)) != _SIGNATURE:
            raise EvsegError("not an aedat4 file")
        file.seek(int.from_bytes(file.read(4), "little"), 1)
        is_first = True
        # Each packet has a stream id and a length before it. The index at the end has neither.
        while len(head := file.read(8)) == 8 and not head.startswith(_LZ4_MAGIC):
            start, (_, length) = file.tell(), struct.unpack("<iI", head)
            packet = file.read(min(length, _MAX_PACKET_BYTES))
            if is_first and not packet.startswith(_LZ4_MAGIC):
                return
            is_first = False
            if len(packet) < length and packet[:4] == _LZ4_MAGIC[: len(packet)]:
                # The file ends here, which dv-processing copes with.
                return
            try:
                lz4.frame.decompress(packet)
            except RuntimeError as error:
                raise EvsegError(f"damaged in the packet at byte {start}") from error


def _ready_us(item: EventBatch | Frame) -> int:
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
    """Its stamp is the start of its exposure, and its colours are BGR."""
    exposure_us = frame.exposure // timedelta(microseconds=1)
    pixels = frame.image if frame.image.ndim == 2 else frame.image[..., 2::-1]
    return Frame.from_pixels(pixels, frame.timestamp + exposure_us // 2, exposure_us)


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
