"""Writes a stream into a bag, as one of the DAVIS346 drivers would have published it."""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.bag_writer import BagWriter
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import EventBatch, Frame, Size
from evseg_ros.sensor.definitions import (
    CAMERA_INFO_TYPE,
    IMAGE_TYPE,
    PACKET_TYPE,
    TF_TYPE,
    Fields,
    header,
    image,
    serialise,
)
from evseg_ros.sensor.drivers import (
    DRIVER_TOPICS,
    START_NS,
    STATIC_TF_TOPIC,
    TF_TOPIC,
    TRUTH_TOPIC,
    camera_info_beside,
)
from evseg_ros.sensor.messages import stamps_exposure_start, transform_fields
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.rig import Item

CAMERA_FRAME = "event_camera"


class Format(NamedTuple):
    """How a driver publishes: its message type, the span of a packet and the depth of a frame."""

    driver: str
    events_type: str
    packet_us: int
    frame_bits: int


FORMATS = {
    "libcaer": Format("libcaer", PACKET_TYPE, 10_000, 16),
    "libcaer_cmp": Format("libcaer", PACKET_TYPE, 10_000, 16),
    "dv": Format("dv", "dv_ros2_msgs/msg/EventArray", 5_000, 8),
    "dvs": Format("dvs", "dvs_msgs/msg/EventArray", 25_000, 8),
}


class DriverBag:
    """A writer of one driver's topics. All times that it is given are on the sensor's clock."""

    def __init__(self, bag: BagWriter, name: str) -> None:
        self._bag, self._name, self._format = bag, name, FORMATS[name]
        self._topics = DRIVER_TOPICS[self._format.driver]
        self._seq = 0

    def write(self, item: Item) -> None:
        if isinstance(item, EventBatch):
            cuts = np.flatnonzero(np.diff(item.events["t_us"] // self._format.packet_us)) + 1
            for events in np.split(item.events, cuts) if len(item.events) else ():
                self._write_events(events, item.size)
        elif isinstance(item, Frame):
            self._write_frame(item)
        elif isinstance(item, Calibration):
            self._write_calibration(item)
        else:
            self.write_transform(item)

    def write_truth(self, stamp_us: int, labels: Array) -> None:
        fields = image(header(1000 * stamp_us, CAMERA_FRAME), labels.astype("<u2"), "mono16")
        self._write(TRUTH_TOPIC, IMAGE_TYPE, stamp_us, fields)

    def _write(self, topic: str, type_name: str, sensor_us: int, fields: Fields) -> None:
        self._bag.write(topic, type_name, START_NS + 1000 * sensor_us, serialise(type_name, fields))

    def _write_events(self, events: Array, size: Size) -> None:
        received_ns = START_NS + 1000 * int(events["t_us"][-1])
        raw = events_message(self._name, events, size, received_ns, self._seq)
        self._seq += 1
        self._bag.write(self._topics.events, self._format.events_type, received_ns, raw)

    def _write_frame(self, frame: Frame) -> None:
        bits, stamp_us = self._format.frame_bits, frame.mid_exposure_us
        stamp_us -= stamps_exposure_start(self._format.events_type) * (frame.exposure_us // 2)
        pixels = frame.image if bits == 16 else (frame.image >> 8).astype(np.uint8)
        encoding = f"{'mono' if pixels.ndim == 2 else 'rgb'}{bits}"
        fields = image(header(1000 * stamp_us, CAMERA_FRAME), pixels, encoding)
        self._write(self._topics.frames, IMAGE_TYPE, frame.exposure_end_us, fields)

    def _write_calibration(self, lens: Calibration) -> None:
        fields = {
            "header": header(0, CAMERA_FRAME),
            "distortion_model": lens.model,
            "d": lens.distortion,
            "k": lens.matrix,
            "r": np.eye(3).ravel(),
            "p": np.pad(np.reshape(lens.matrix, (3, 3)), ((0, 0), (0, 1))).ravel(),
            **lens.size._asdict(),
        }
        self._write(camera_info_beside(self._topics.events), CAMERA_INFO_TYPE, 0, fields)

    def write_transform(self, link: Transform, namespace: str = "") -> None:
        stamp_ns = link.stamp_ns or 0
        topic = STATIC_TF_TOPIC if link.stamp_ns is None else TF_TOPIC
        self._write(
            namespace + topic,
            TF_TYPE,
            stamp_ns // 1000,
            transform_fields(link, START_NS + stamp_ns),
        )


def events_message(name: str, events: Array, size: Size, stamp_ns: int, seq: int) -> bytes:
    """Returns one or more events as a serialised message, in one of the `FORMATS`."""
    kind, first_us = FORMATS[name].events_type, int(events["t_us"][0])
    fields = size._asdict() | {"header": header(stamp_ns, CAMERA_FRAME)}
    if kind != PACKET_TYPE:
        # The message is serialised with an empty array, whose count the real array then replaces.
        return serialise(kind, fields)[:-4] + _event_array(events)
    encode = _libcaer if name == "libcaer" else _libcaer_cmp
    fields |= {"seq": seq, "time_base": 1000 * first_us, "encoding": name}
    return serialise(kind, fields | {"events": encode(events, first_us).view(np.uint8)})


def _libcaer(events: Array, base_us: int) -> Array:
    x, y, on = (events[name].astype(np.int64) for name in ("x", "y", "on"))
    words = x << 17 | y << 2 | on << 1 | 1, events["t_us"] - base_us
    return np.column_stack(words).astype("<u4").ravel()


def _libcaer_cmp(events: Array, base_us: int) -> Array:
    """Encodes events as `libcaer_cmp`, which sends the time and the column only as they change."""
    t_us, row = events["t_us"] - base_us, events["on"].astype(np.int64) << 11 | events["y"]
    words = np.column_stack([t_us >> 12, t_us & 0xFFF, events["x"], row]) | np.arange(4) << 12
    is_new = np.diff(words, axis=0, prepend=-1) != 0
    is_new[:, -1] = True
    return np.asarray(words[is_new], "<u2")


def _event_array(events: Array) -> bytes:
    """Encodes events as a CDR array.

    CDR aligns each field on its own, so only the first event has no padding before it.
    """
    rows = np.zeros((len(events), 4), "<u4")
    rows[:, 1], micro = np.divmod(events["t_us"], 10**6)
    rows[:, 2], rows[:, 3] = 1000 * micro, events["on"]
    halves = rows.view("<u2")
    halves[0, :2] = events["x"][0], events["y"][0]
    halves[:-1, -1], halves[1:, 0] = events["x"][1:], events["y"][1:]
    return len(events).to_bytes(4, "little") + rows.tobytes()[:-3]
