"""Turns a driver's serialised ROS messages into events and frames, live or from a bag."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import EventBatch, Frame, sensor_size
from evseg_ros.sensor.event_array import decode_event_array
from evseg_ros.sensor.images import decode_pixels
from evseg_ros.sensor.packets import PacketDecoder

IMAGE_TYPE = "sensor_msgs/msg/Image"
PACKET_TYPE = "event_camera_msgs/msg/EventPacket"
MAX_MESSAGE_BYTES = 64 << 20

_PACKET_FIELDS = """
std_msgs/Header header
uint32 height
uint32 width
uint64 seq
uint64 time_base
string encoding
bool is_bigendian
uint8[] events
"""


def is_events_type(type_name: str) -> bool:
    """Several packages define `EventArray`, all with one layout."""
    return type_name == PACKET_TYPE or type_name.endswith("/EventArray")


def stamps_exposure_start(events_type: str) -> bool:
    """The dv drivers stamp a frame with the start of its exposure; the others with the middle."""
    return events_type.startswith("dv_ros")


@cache
def typestore(*, ros1: bool) -> Typestore:
    """Our own definitions, since bags often store none, or ones that cannot be parsed."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(_PACKET_FIELDS, PACKET_TYPE))
    return store


@dataclass(frozen=True)
class Decoded:
    """`host_stamp_ns` is when the driver's computer got the data, if the message says."""

    data: EventBatch | Frame
    frame_id: str
    host_stamp_ns: int | None = None


class MessageDecoder:
    """Decodes one camera's topics."""

    def __init__(self, exposure_us: int, *, stamps_start: bool = False, ros1: bool = False) -> None:
        self.stamps_start = stamps_start
        self._exposure_us, self._ros1 = exposure_us, ros1
        self._store = typestore(ros1=ros1)
        self._packets = PacketDecoder()

    def decode(self, raw: bytes, type_name: str) -> Decoded:
        if len(raw) > MAX_MESSAGE_BYTES:
            raise EvsegError(
                f"a message of {len(raw)} bytes is over the {MAX_MESSAGE_BYTES >> 20} MiB limit"
            )
        if type_name not in (IMAGE_TYPE, PACKET_TYPE):
            return Decoded(*decode_event_array(raw, ros1=self._ros1))
        message = self._deserialise(raw, type_name)
        stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        if type_name == IMAGE_TYPE:
            middle_us = stamp_ns // 1000 + self.stamps_start * (self._exposure_us // 2)
            frame = Frame.from_pixels(decode_pixels(message), middle_us, self._exposure_us)
            return Decoded(frame, message.header.frame_id)
        if message.is_bigendian:
            raise EvsegError("big-endian event packets are not supported")
        size = sensor_size(message.width, message.height)
        events = self._packets.decode(message.encoding, message.events, message.time_base, size)
        return Decoded(EventBatch(events, size), message.header.frame_id, stamp_ns)

    def _deserialise(self, raw: bytes, type_name: str) -> Any:
        read = self._store.deserialize_ros1 if self._ros1 else self._store.deserialize_cdr
        try:
            return read(raw, type_name)
        except Exception as error:  # The generated readers raise whatever the bad bytes cause.
            raise EvsegError(f"malformed {type_name} of {len(raw)} bytes") from error
