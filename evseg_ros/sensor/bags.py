"""Streams events, frames, calibration and TF from ROS 1 and ROS 2 bags."""

from collections.abc import Iterator
from pathlib import Path

from rosbags import rosbag1, rosbag2
from ruamel.yaml import YAML

from evseg_ros.errors import EvsegError
from evseg_ros.sensor.definitions import CAMERA_INFO_TYPE, IMAGE_TYPE, TF_TYPE
from evseg_ros.sensor.drivers import NO_TOPIC, STATIC_TF_TOPIC, TF_TOPIC, camera_info_beside
from evseg_ros.sensor.messages import MessageDecoder, is_events_type, stamps_exposure_start
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import InputSettings

# A bag recorded beside the running node holds these too, and none of them is a camera frame.
_OWN_IMAGES = ("/masks", "/overlay", "/event_frame", "/voxel_grid")


def read_bag(path: Path, settings: InputSettings) -> Iterator[Item]:
    """In the order recorded."""
    ros1 = path.is_file() and path.suffix == ".bag"
    open_part = rosbag1.Reader if ros1 else rosbag2.Reader
    parts = _parts(path) if path.is_dir() else [path]
    types: dict[str, str] = {}
    for part in parts:
        with open_part(part) as reader:
            types |= {c.topic: c.msgtype for c in reader.connections if c.msgcount}

    event_topics = [topic for topic, kind in types.items() if is_events_type(kind)]
    image_topics = [topic for topic, kind in types.items() if kind == IMAGE_TYPE]
    if not settings.frames_topic:
        image_topics = [topic for topic in image_topics if not topic.endswith(_OWN_IMAGES)]
    events = _choose("events_topic", settings.events_topic, event_topics)
    frames = _choose("frames_topic", settings.frames_topic, image_topics)
    if not events and not frames:
        raise EvsegError(f"no events or frames among its topics ({', '.join(types) or 'none'})")

    info = _camera_info(settings.camera_info_topic, events or frames, types)
    tf_topics = [
        topic
        for topic, kind in types.items()
        if kind == TF_TYPE and topic.endswith((TF_TOPIC, STATIC_TF_TOPIC))
    ]

    stamps_start = stamps_exposure_start(types.get(events, ""))
    decoder = MessageDecoder(settings.exposure_us, stamps_start=stamps_start, ros1=ros1)
    for part in parts:
        with open_part(part) as reader:
            wanted = [
                c for c in reader.connections if c.topic in (events, frames, info, *tf_topics)
            ]
            # An empty list would select every topic.
            for connection, received_ns, raw in reader.messages(wanted) if wanted else ():
                if connection.msgtype == TF_TYPE:
                    is_static = connection.topic.endswith(STATIC_TF_TOPIC)
                    yield from decoder.decode_transforms(bytes(raw), is_static=is_static)
                elif connection.msgtype == CAMERA_INFO_TYPE:
                    yield decoder.decode_calibration(bytes(raw))
                else:
                    yield decoder.decode(bytes(raw), connection.msgtype, received_ns)


def _camera_info(asked: str, camera_topic: str, types: dict[str, str]) -> str:
    """Unasked, only the camera's own: another camera's would give wrong grasps."""
    choices = [topic for topic, kind in types.items() if kind == CAMERA_INFO_TYPE]
    if asked:
        return _choose("camera_info_topic", asked, choices)
    return own if (own := camera_info_beside(camera_topic)) in choices else ""


def _parts(folder: Path) -> list[Path]:
    """A bag's files, opened one by one: real metadata can lack the name of their format."""
    metadata = folder / "metadata.yaml"
    if not metadata.exists():
        # A recorder that was killed leaves none. Shorter names first, so _2 precedes _10.
        files = [*folder.glob("*.mcap"), *folder.glob("*.db3")]
        if not files:
            raise EvsegError("the folder holds no ROS 2 bag")
        return sorted(files, key=lambda file: (len(file.name), file.name))
    info = YAML(typ="safe").load(metadata.read_bytes())["rosbag2_bagfile_information"]
    if info.get("compression_format"):
        return [folder]
    return [folder / Path(name).name for name in info["relative_file_paths"]]


def _choose(setting: str, asked: str, choices: list[str]) -> str:
    """The topic to read, or an empty string."""
    if asked == NO_TOPIC:
        return ""
    matches = [topic for topic in choices if not asked or topic.lstrip("/") == asked.lstrip("/")]
    if len(matches) > 1 or (asked and not matches):
        problem = f"{asked} is not such a topic" if asked else "several topics fit"
        raise EvsegError(f"{problem}: set {setting} to one of {', '.join([*choices, NO_TOPIC])}")
    return matches[0] if matches else ""
