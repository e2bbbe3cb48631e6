"""Decodes a serialised `EventArray` through strided views, without an object for each event."""

import struct

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import EventBatch, join_events, make_events, sensor_size

_ROS1_EVENT_BYTES = 13
_CDR_EVENT_BYTES = 16


def decode_event_array(raw: bytes, *, ros1: bool = False) -> tuple[EventBatch, str]:
    """Returns the message's events, and the `frame_id` of its header."""
    # Both formats start with 12 bytes: a ROS 1 sequence number or the CDR preamble, and then the
    # stamp.
    order = "<" if ros1 or raw[1:2] != b"\0" else ">"
    try:
        (name_bytes,) = struct.unpack_from(f"{order}I", raw, 12)
        start = 16 + name_bytes + (0 if ros1 else -name_bytes % 4)
        height, width, count = struct.unpack_from(f"{order}3I", raw, start)
    except struct.error as error:
        raise EvsegError(f"an EventArray of {len(raw)} bytes is cut short") from error
    start += 12
    stride = _ROS1_EVENT_BYTES if ros1 else _CDR_EVENT_BYTES
    spare = len(raw) - start - max(0, stride * (count - 1) + _ROS1_EVENT_BYTES)
    if not 0 <= spare <= 3:
        raise EvsegError(f"an EventArray of {len(raw)} bytes cannot hold its {count} events")
    size = sensor_size(width, height)
    frame_id = raw[16 : 16 + name_bytes].rstrip(b"\0").decode(errors="replace")
    if count == 0:
        return EventBatch(join_events([]), size), frame_id

    def field(kind: str, offset: int) -> Array:
        return np.ndarray(count, order + kind, raw, start + offset, stride)

    t_us = field("u4", 4).astype(np.int64)
    t_us *= 1_000_000
    # numpy divides with vector instructions only in a contiguous array, hence the copy.
    t_us += field("u4", 8).astype(np.uint32) // np.uint32(1000)
    # CDR aligns each field on its own, so in every event but the first, x and y sit 2 bytes
    # earlier.
    shift = 0 if ros1 else 2
    events = make_events(t_us, field("u2", -shift), field("u2", 2 - shift), field("u1", 12) != 0)
    events["x"][0], events["y"][0] = struct.unpack_from(f"{order}2H", raw, start)
    return EventBatch(events, size), frame_id
