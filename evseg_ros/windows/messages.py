"""Defines the message that takes a window to the inference node, and its serialised form.

The bytes are a signature, the length of a JSON header, that header, and one LZ4 block. The block
holds byte planes, which compress far better than whole values. Two planes hold the time steps
between events, three hold the events' x, y and polarity, and two hold the frame.
"""

from dataclasses import dataclass
from typing import Annotated

import lz4.block
import numpy as np
from pydantic import BaseModel, Field, ValidationError

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import Frame, make_events, sensor_size
from evseg_ros.sensor.poses import Transform
from evseg_ros.windows.synchronizer import MAX_WINDOW_EVENTS
from evseg_ros.windows.window import Window

_SIGNATURE = b"evseg window 1\n"
_SIDE_BITS = 11
_MAX_SPAN_US = 0xFFFF
_Time = Annotated[int, Field(gt=-(1 << 62), lt=1 << 62)]


@dataclass(frozen=True)
class WindowMessage:
    """A window, with what the inference node needs besides.

    `stamp_ns` is the stamp for the outputs' headers. The synchronizer node counts `number` up from
    1, so that lost messages show. `transforms` are those that a replayed recording has given since
    the previous message.
    """

    window: Window
    stamp_ns: int
    calibration: Calibration | None = None
    transforms: tuple[Transform, ...] = ()
    number: int = 0


class _Header(BaseModel, ser_json_inf_nan="constants"):
    number: int
    # The stamp of a ROS header holds 31 bits of seconds.
    stamp_ns: Annotated[int, Field(ge=0, lt=10**9 << 31)]
    start_us: _Time
    span_us: Annotated[int, Field(gt=0, le=_MAX_SPAN_US)]
    size: tuple[int, int]
    epoch: int
    host_ns: int
    frame_id: Annotated[str, Field(max_length=256)]
    events: Annotated[int, Field(ge=0, le=MAX_WINDOW_EVENTS)]
    # This says whether the frame has colour, and gives its mid-exposure and exposure times in
    # microseconds.
    frame: tuple[bool, _Time, _Time] | None
    calibration: Calibration | None
    transforms: tuple[Transform, ...]


def pack(message: WindowMessage) -> bytes:
    window, frame, events = message.window, message.window.frame, message.window.events
    header = _Header(
        number=message.number,
        stamp_ns=message.stamp_ns,
        start_us=window.start_us,
        span_us=window.end_us - window.start_us,
        size=window.size,
        epoch=window.epoch,
        host_ns=window.host_ns,
        frame_id=window.frame_id,
        events=len(events),
        frame=(frame.image.ndim == 3, frame.mid_exposure_us, frame.exposure_us) if frame else None,
        calibration=message.calibration,
        transforms=message.transforms,
    ).model_dump_json()
    # A step back in time wraps around in 16 bits, and wraps back in the sum that `unpack` takes.
    steps = np.diff(events["t_us"], prepend=window.start_us).astype("<u2")
    addresses = (events["on"].astype("<u4") << _SIDE_BITS | events["y"]) << _SIDE_BITS | events["x"]
    planes = [
        _split_planes(steps, 2),
        _split_planes(addresses, 3),
        _split_planes(frame.image, 2) if frame else b"",
    ]
    header_bytes = header.encode()
    block = lz4.block.compress(b"".join(planes), store_size=False)
    return b"".join([_SIGNATURE, len(header_bytes).to_bytes(4, "little"), header_bytes, block])


def unpack(raw: bytes) -> WindowMessage:
    if not raw.startswith(_SIGNATURE):
        raise EvsegError("not a window from this release of evseg_ros: install one on both ends")
    start = len(_SIGNATURE) + 4
    end = start + int.from_bytes(raw[start - 4 : start], "little")
    try:
        header = _Header.model_validate_json(raw[start:end])
        size, count = sensor_size(*header.size), header.events
        samples = size.width * size.height * (3 if header.frame[0] else 1) if header.frame else 0
        length = 5 * count + 2 * samples
        block = np.frombuffer(lz4.block.decompress(raw[end:], max(length, 1)), np.uint8)
    except (ValidationError, lz4.block.LZ4BlockError) as error:
        raise EvsegError(f"a window of {len(raw)} bytes is damaged") from error
    if len(block) != length:
        raise EvsegError(f"a window of {len(raw)} bytes is not as long as it says")

    offsets_us = _join_planes(block[: 2 * count], 2, "<u2").cumsum(dtype=np.uint16)
    addresses, side = _join_planes(block[2 * count : 5 * count], 3, "<u4"), (1 << _SIDE_BITS) - 1
    x, y, on = addresses & side, addresses >> _SIDE_BITS & side, addresses >> 2 * _SIDE_BITS
    for values, limit in ((offsets_us, header.span_us), (x, size.width), (y, size.height), (on, 2)):
        if values.max(initial=0) >= limit:
            raise EvsegError("a window has events outside its time or its sensor")
    frame = None
    if header.frame:
        has_colour, middle_us, exposure_us = header.frame
        pixels = _join_planes(block[5 * count :], 2, "<u2")
        frame = Frame(pixels.reshape(size.shape + (3,) * has_colour), middle_us, exposure_us)
    window = Window(
        header.start_us,
        header.start_us + header.span_us,
        size,
        make_events(offsets_us.astype(np.int64) + header.start_us, x, y, on),
        frame,
        header.epoch,
        header.host_ns,
        header.frame_id,
    )
    return WindowMessage(
        window, header.stamp_ns, header.calibration, header.transforms, header.number
    )


def _split_planes(values: Array, count: int) -> bytes:
    """Returns the first `count` byte planes: the lowest byte of every value, and so on up."""
    return values.ravel().view(np.uint8).reshape(-1, values.itemsize).T[:count].tobytes()


def _join_planes(planes: Array, count: int, dtype: str) -> Array:
    values = np.zeros(len(planes) // count, dtype)
    columns = values.view(np.uint8).reshape(-1, values.itemsize).T
    for column, plane in zip(columns, planes.reshape(count, len(values)), strict=False):
        column[:] = plane
    return values
