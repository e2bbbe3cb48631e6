"""What the drivers put on the wire, written plainly and apart from our decoders."""

import struct
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import Frame
from evseg_ros.sensor.poses import Transform
from support.streams import ROOT, arrival_us

IMAGE = "sensor_msgs/msg/Image"
PACKET = "event_camera_msgs/msg/EventPacket"
OLD_PACKET = "event_array_msgs/msg/EventArray"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
TF = "tf2_msgs/msg/TFMessage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"


@cache
def store(ros1=False):
    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    for path in (ROOT / "test" / "messages").glob("*/Event*.msg"):
        types.register(get_types_from_msg(path.read_text(), f"{path.parent.name}/msg/{path.stem}"))
    packet = ROOT / "test" / "messages" / "event_camera_msgs" / "EventPacket.msg"
    types.register(get_types_from_msg(packet.read_text(), OLD_PACKET))
    path = ROOT / "test" / "messages" / "tf2_msgs" / "TFMessage.msg"
    types.register(get_types_from_msg(path.read_text(), TF))
    return types


def encode_libcaer(events, base_us):
    t_us, x, y, on = (events[name].astype(np.int64) for name in ("t_us", "x", "y", "on"))
    words = x << 17 | y << 2 | on << 1 | 1, (t_us - base_us) % 2**31
    return np.column_stack(words).astype("<u4").tobytes()


def encode_libcaer_cmp(events, base_us):
    words = []
    for t_us, x, y, on in events.tolist():
        offset = t_us - base_us
        words += [offset >> 12, 1 << 12 | offset & 0xFFF, 2 << 12 | x, 3 << 12 | on << 11 | y]
    return struct.pack(f"<{len(words)}H", *words)


def encode_mono(events, base_us):
    t_us, x, y, on = (events[name].astype(np.uint64) for name in ("t_us", "x", "y", "on"))
    return (on << 63 | y << 48 | x << 32 | (t_us - base_us) * 1000).astype("<u8").tobytes()


def encode_evt3(events, _base_us):
    words = []
    for t_us, x, y, on in events.tolist():
        words += [8 << 12 | t_us >> 12 & 0xFFF, 6 << 12 | t_us & 0xFFF, y, 2 << 12 | on << 11 | x]
    return struct.pack(f"<{len(words)}H", *words)


ENCODERS = {
    "libcaer": encode_libcaer,
    "libcaer_cmp": encode_libcaer_cmp,
    "evt3": encode_evt3,
    "mono": encode_mono,
}


@dataclass(frozen=True)
class Driver:
    """`name` is the launch argument. An empty `encoding` means an `EventArray`."""

    name: str
    events_topic: str
    frames_topic: str
    events_type: str
    frame_encoding: str
    encoding: str = ""
    frame_id: str = ""
    ros1: bool = False

    def message(self, item, little_endian=True, seq=0):
        """The topic, the type and the bytes."""
        types = store(self.ros1)
        if isinstance(item, Transform):
            topic = "/tf_static" if item.stamp_ns is None else "/tf"
            kind, fields = TF, self._transform(item)
        elif isinstance(item, Calibration):
            topic = self.events_topic.replace("events", "camera_info")
            kind, fields = CAMERA_INFO, self._camera_info(item)
        elif isinstance(item, Frame) and self.frame_encoding in ("png", "jpeg"):
            topic, kind, fields = self.frames_topic, COMPRESSED_IMAGE, self._compressed(item)
        elif isinstance(item, Frame):
            topic, kind, fields = self.frames_topic, IMAGE, self._image(item)
        else:
            topic, kind, fields = self.events_topic, self.events_type, self._events(item, seq)
        size = {} if kind in (TF, COMPRESSED_IMAGE) else item.size._asdict()
        message = types.types[kind](**size, **fields)
        if self.ros1:
            return topic, kind, bytes(types.serialize_ros1(message, kind))
        return topic, kind, bytes(types.serialize_cdr(message, kind, little_endian=little_endian))

    def _time(self, t_us):
        time = store(self.ros1).types["builtin_interfaces/msg/Time"]
        return time(t_us // 10**6, t_us % 10**6 * 1000)

    def _header(self, t_us):
        header = store(self.ros1).types["std_msgs/msg/Header"]
        return header(*[0] * self.ros1, self._time(t_us), self.frame_id)

    def _transform(self, transform):
        make = {name.split("/")[-1]: kind for name, kind in store(self.ros1).types.items()}
        header = self._header((transform.stamp_ns or 0) // 1000)
        header.frame_id = transform.parent
        pose = make["Vector3"](*transform.position), make["Quaternion"](*transform.orientation)
        stamped = make["TransformStamped"](header, transform.child, make["Transform"](*pose))
        return {"transforms": [stamped]}

    def _camera_info(self, calibration):
        numbers = calibration.distortion, calibration.matrix, np.eye(3).ravel(), np.zeros(12)
        names = "DKRP" if self.ros1 else "dkrp"
        region = store(self.ros1).types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
        return {
            "header": self._header(0),
            "distortion_model": calibration.model,
            **{name: np.array(each, float) for name, each in zip(names, numbers, strict=True)},
            "binning_x": 0,
            "binning_y": 0,
            "roi": region,
        }

    def _image(self, frame):
        pixels = (
            frame.image if self.frame_encoding.endswith("16") else (frame.image >> 8).astype("u1")
        )
        stamp_us = frame.mid_exposure_us - (frame.exposure_us // 2 if self.name == "dv" else 0)
        return {
            "header": self._header(stamp_us),
            "encoding": self.frame_encoding,
            "is_bigendian": 0,
            "step": pixels[0].nbytes,
            "data": np.frombuffer(pixels.tobytes(), np.uint8),
        }

    def _compressed(self, frame):
        pixels = frame.image if self.frame_encoding == "png" else (frame.image >> 8).astype("u1")
        pixels = pixels[..., ::-1] if pixels.ndim == 3 else pixels
        return {
            "header": self._header(frame.mid_exposure_us),
            "format": self.frame_encoding,
            "data": cv2.imencode(f".{self.frame_encoding}", pixels)[1].ravel(),
        }

    def _events(self, batch, seq):
        # Real event headers are on another clock, or plain wrong.
        header = self._header(1_700_000)
        if not self.encoding:
            event = store(self.ros1).types[self.events_type.removesuffix("Array")]
            rows = batch.events.tolist()
            return {
                "header": header,
                "events": [event(x, y, self._time(t), on) for t, x, y, on in rows],
            }
        base_us = int(batch.events["t_us"][0]) if len(batch.events) else 0
        return {
            "header": header,
            "seq": seq,
            "time_base": base_us * 1000,
            "encoding": self.encoding,
            "is_bigendian": False,
            "events": np.frombuffer(ENCODERS[self.encoding](batch.events, base_us), np.uint8),
        }


_LIBCAER = "libcaer", "/event_camera/events", "/event_camera/image_raw", PACKET, "mono16"
DRIVERS = {
    **{encoding: Driver(*_LIBCAER, encoding, "davis") for encoding in ENCODERS},
    "dv": Driver("dv", "/events", "/frame", "dv_ros2_msgs/msg/EventArray", "mono8"),
    "dvs": Driver("dvs", "/dvs/events", "/dvs/image_raw", "dvs_msgs/msg/EventArray", "mono8"),
}


def write_bag(path, driver, items, storage="MCAP", extra_image_topic=None, received_us=arrival_us):
    if driver.ros1:
        writer = rosbag1.Writer(path)
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    connections = {}
    with writer:
        for index, item in enumerate(items):
            topic, kind, raw = driver.message(item)
            for name in [topic] + [extra_image_topic] * bool(extra_image_topic and kind == IMAGE):
                if name not in connections:
                    connections[name] = writer.add_connection(
                        name, kind, typestore=store(driver.ros1)
                    )
                writer.write(connections[name], received_us(item) * 1000 + index, raw)
    return path
