"""Defines and serialises ROS message types without ROS.

The definitions are kept here because bags often store none, or ones that cannot be parsed.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

IMAGE_TYPE = "sensor_msgs/msg/Image"
PACKET_TYPE = "event_camera_msgs/msg/EventPacket"
# Before 2023, the `EventPacket` message had this name.
OLD_PACKET_TYPE = "event_array_msgs/msg/EventArray"
COMPRESSED_IMAGE_TYPE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
TF_TYPE = "tf2_msgs/msg/TFMessage"

# A message is written as nested dictionaries. A field that is left out is zero or empty.
Fields = Mapping[str, Any]

_HEADER = "std_msgs/Header header"
_DEFINITIONS = {
    "event_camera_msgs/EventPacket": f"{_HEADER}, uint32 height, uint32 width, uint64 seq, "
    "uint64 time_base, string encoding, bool is_bigendian, uint8[] events",
    "tf2_msgs/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    "vision_msgs/Point2D": "float64 x, float64 y",
    "vision_msgs/Pose2D": "Point2D position, float64 theta",
    "vision_msgs/BoundingBox2D": "Pose2D center, float64 size_x, float64 size_y",
    "vision_msgs/BoundingBox3D": "geometry_msgs/Pose center, geometry_msgs/Vector3 size",
    "vision_msgs/ObjectHypothesis": "string class_id, float64 score",
    "vision_msgs/ObjectHypothesisWithPose": "ObjectHypothesis hypothesis, "
    "geometry_msgs/PoseWithCovariance pose",
}
_DEFINITIONS["event_array_msgs/EventArray"] = _DEFINITIONS["event_camera_msgs/EventPacket"]
for _space in ("2D", "3D"):
    _DEFINITIONS[f"vision_msgs/Detection{_space}"] = (
        f"{_HEADER}, ObjectHypothesisWithPose[] results, BoundingBox{_space} bbox, string id"
    )
    _DEFINITIONS[f"vision_msgs/Detection{_space}Array"] = (
        f"{_HEADER}, Detection{_space}[] detections"
    )
for _package in ("dv_ros2_msgs", "dvs_msgs"):
    _DEFINITIONS[f"{_package}/Event"] = (
        "uint16 x, uint16 y, builtin_interfaces/Time ts, bool polarity"
    )
    _DEFINITIONS[f"{_package}/EventArray"] = (
        f"{_HEADER}, uint32 height, uint32 width, Event[] events"
    )


@cache
def typestore(*, ros1: bool) -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    types: dict[str, Any] = {}
    for name, fields in _DEFINITIONS.items():
        types |= get_types_from_msg(fields.replace(", ", "\n"), name.replace("/", "/msg/"))
    store.register(types)
    return store


def serialise(type_name: str, fields: Fields) -> bytes:
    """Serialises a message as CDR, which both a publisher and a bag accept."""
    return bytes(typestore(ros1=False).serialize_cdr(_builder(type_name)(fields), type_name))


def header(stamp_ns: int, frame_id: str) -> Fields:
    seconds, nanoseconds = divmod(max(0, stamp_ns), 10**9)
    return {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": frame_id}


def image(head: Fields, pixels: Any, encoding: str) -> Fields:
    """Returns the fields of an `Image` message for (H, W) or (H, W, C) pixels."""
    height, width = pixels.shape[:2]
    data = np.ascontiguousarray(pixels).view(np.uint8).ravel()
    size = {"height": height, "width": width, "step": len(data) // height}
    return {"header": head, "encoding": encoding, "data": data, **size}


def pose(position: Any, orientation: Any) -> tuple[Fields, Fields]:
    """Returns the fields of a `Point` and of a `Quaternion`, which is given as x, y, z, w."""
    return dict(zip("xyz", position, strict=True)), dict(zip("xyzw", orientation, strict=True))


def pose_fields(position: Any, orientation: Any) -> Fields:
    """Returns the fields of a `Pose` message."""
    return dict(zip(("position", "orientation"), pose(position, orientation), strict=True))


@cache
def _builder(type_name: str) -> Callable[[Fields], Any]:
    """Returns a function that turns `Fields` into the rosbags message of this type."""
    kind = typestore(ros1=False).types[type_name]
    parts = {name: _field(*what) for name, what in typestore(ros1=False).fielddefs[type_name][1]}
    defaults = {name: default for name, (_, default) in parts.items()}
    return lambda fields: kind(**defaults | {k: parts[k][0](v) for k, v in fields.items()})


def _field(form: Nodetype, detail: Any) -> tuple[Callable[[Any], Any], Any]:
    """Returns a function that converts a value for this field, and the field's default."""
    if form == Nodetype.NAME:
        return _builder(detail), _builder(detail)({})
    if form == Nodetype.BASE:
        return lambda value: value, "" if detail[0] == "string" else 0
    (inner_form, inner), length = detail
    if inner_form == Nodetype.BASE and inner[0] != "string":
        default = np.zeros(length if form == Nodetype.ARRAY else 0, inner[0])
        return lambda values: np.asarray(values, default.dtype), default
    convert, _ = _field(inner_form, inner)
    return lambda values: [convert(value) for value in values], []
