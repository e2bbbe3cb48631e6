"""Decodes serialised ROS messages, live or from a bag, into the data that the pipeline takes."""

from dataclasses import replace
from typing import Any

from evseg_ros.errors import EvsegError
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import Arrival, EventBatch, Frame, sensor_size
from evseg_ros.sensor.definitions import (
    CAMERA_INFO_TYPE,
    COMPRESSED_IMAGE_TYPE,
    IMAGE_TYPE,
    OLD_PACKET_TYPE,
    PACKET_TYPE,
    TF_TYPE,
    Fields,
    header,
    pose,
    typestore,
)
from evseg_ros.sensor.event_array import decode_event_array
from evseg_ros.sensor.images import decode_pixels
from evseg_ros.sensor.packets import PacketDecoder
from evseg_ros.sensor.poses import Transform

MAX_MESSAGE_BYTES = 64 << 20

_MAX_TRANSPORT_NS = 10**9
_MAX_FRAME_ID_CHARACTERS = 256
# A larger step in `seq` is not packet loss. It comes from another driver's count, or from damage.
_MAX_LOST_PACKETS = 1_000_000


def is_events_type(type_name: str) -> bool:
    """Says whether a message type holds events.

    Several packages define an `EventArray`. All but `OLD_PACKET_TYPE` have the same layout.
    """
    return type_name == PACKET_TYPE or type_name.endswith("/EventArray")


def is_image_type(type_name: str) -> bool:
    return type_name in (IMAGE_TYPE, COMPRESSED_IMAGE_TYPE)


def stamps_exposure_start(events_type: str) -> bool:
    """Says whether the driver that sends this type of events stamps frames at exposure start.

    The dv drivers do so. The other drivers stamp a frame with the middle of its exposure.
    """
    return events_type.startswith("dv_ros")


class MessageDecoder:
    """A decoder for the topics of one camera.

    Image messages carry no exposure time, so `exposure_us` supplies it. `stamps_start` says that a
    frame's stamp is the start of its exposure, and not the middle.
    """

    def __init__(self, exposure_us: int, *, stamps_start: bool = False, ros1: bool = False) -> None:
        self.stamps_start = stamps_start
        self._exposure_us, self._ros1 = exposure_us, ros1
        self._store = typestore(ros1=ros1)
        self._packets = PacketDecoder()
        self._last_seq: int | None = None

    def decode(self, raw: bytes, type_name: str, received_ns: int) -> EventBatch | Frame:
        """Decodes events or an image. `received_ns` is the ROS time at which the message came."""
        if not is_image_type(type_name) and type_name not in (PACKET_TYPE, OLD_PACKET_TYPE):
            _check_length(raw)
            batch, frame_id = decode_event_array(raw, ros1=self._ros1)
            return replace(batch, arrival=_arrival(received_ns, frame_id))
        message = self.deserialise(raw, type_name)
        stamp_ns, frame_id = header_stamp_ns(message.header), message.header.frame_id
        if is_image_type(type_name):
            middle_us = stamp_ns // 1000 + self.stamps_start * (self._exposure_us // 2)
            frame = Frame.from_pixels(decode_pixels(message), middle_us, self._exposure_us)
            return replace(frame, arrival=_arrival(received_ns, frame_id))
        if message.is_bigendian:
            raise EvsegError("big-endian event packets are not supported")
        size = sensor_size(message.width, message.height)
        events = self._packets.decode(message.encoding, message.events, message.time_base, size)
        # The driver's own stamp is earlier than the time of receipt, and so closer to the truth.
        # But a stamp from long ago, as in a replayed bag, says nothing about today's clock.
        is_recent = 0 <= received_ns - stamp_ns < _MAX_TRANSPORT_NS
        arrival = _arrival(stamp_ns if is_recent else received_ns, frame_id)
        lost = 0 if self._last_seq is None else message.seq - self._last_seq - 1
        self._last_seq = message.seq
        return EventBatch(events, size, arrival, lost if 0 < lost <= _MAX_LOST_PACKETS else 0)

    def decode_calibration(self, raw: bytes) -> Calibration:
        return Calibration.from_camera_info(self.deserialise(raw, CAMERA_INFO_TYPE))

    def decode_transforms(self, raw: bytes, *, is_static: bool) -> list[Transform]:
        transforms = []
        for stamped in self.deserialise(raw, TF_TYPE).transforms:
            translation, rotation = stamped.transform.translation, stamped.transform.rotation
            transforms.append(
                Transform(
                    stamped.header.frame_id,
                    stamped.child_frame_id,
                    (translation.x, translation.y, translation.z),
                    (rotation.x, rotation.y, rotation.z, rotation.w),
                    None if is_static else header_stamp_ns(stamped.header),
                )
            )
        return transforms

    def deserialise(self, raw: bytes, type_name: str) -> Any:
        _check_length(raw)
        read = self._store.deserialize_ros1 if self._ros1 else self._store.deserialize_cdr
        try:
            # The reader slices off the CDR header. That would copy a `bytes`, but not a view.
            return read(memoryview(raw), type_name)
        except Exception as error:  # The generated readers raise whatever the bad bytes cause.
            raise EvsegError(f"malformed {type_name} of {len(raw)} bytes") from error


def transform_fields(link: Transform, stamp_ns: int) -> Fields:
    """Returns the fields of a TF message that holds this one transform."""
    translation, rotation = pose(link.position, link.orientation)
    stamped = {
        "header": header(stamp_ns, link.parent),
        "child_frame_id": link.child,
        "transform": {"translation": translation, "rotation": rotation},
    }
    return {"transforms": [stamped]}


def _arrival(host_ns: int, frame_id: str) -> Arrival:
    # The `frame_id` is checked because it is copied into every output message.
    if len(frame_id) > _MAX_FRAME_ID_CHARACTERS or not frame_id.isprintable():
        raise EvsegError(f"a frame_id is not text of up to {_MAX_FRAME_ID_CHARACTERS} characters")
    return Arrival(host_ns, frame_id)


def _check_length(raw: bytes) -> None:
    if len(raw) > MAX_MESSAGE_BYTES:
        raise EvsegError(
            f"a message of {len(raw)} bytes is over the {MAX_MESSAGE_BYTES >> 20} MiB limit"
        )


def header_stamp_ns(header: Any) -> int:
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)
