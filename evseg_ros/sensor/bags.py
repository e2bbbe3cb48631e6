"""Streams events, frames, calibration and TF from ROS 1 and ROS 2 bags."""

from collections.abc import Container, Iterator
from pathlib import Path

from rosbags import rosbag1, rosbag2
from ruamel.yaml import YAML

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.files import natural_order
from evseg_ros.sensor.definitions import CAMERA_INFO_TYPE, IMAGE_TYPE, TF_TYPE
from evseg_ros.sensor.drivers import (
    NO_TOPIC,
    STATIC_TF_TOPIC,
    TF_TOPIC,
    camera_info_beside,
    tf_topics,
)
from evseg_ros.sensor.images import decode_pixels
from evseg_ros.sensor.messages import (
    MessageDecoder,
    header_stamp_ns,
    is_events_type,
    stamps_exposure_start,
)
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import InputSettings

BAG_SUFFIXES = ".mcap", ".db3", ".bag"

# A bag recorded beside the running node holds these too, and none of them is a camera frame.
_OWN_IMAGES = ("/masks", "/overlay", "/event_frame", "/voxel_grid")


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").exists() or bool(_files(path))
    return path.suffix in BAG_SUFFIXES


class Bag:
    """`types` has each topic's that has messages."""

    def __init__(self, path: Path) -> None:
        self.ros1 = path.is_file() and path.suffix == ".bag"
        self._open = rosbag1.Reader if self.ros1 else rosbag2.Reader
        self._parts = _parts(path) if path.is_dir() else [path]
        self.types: dict[str, str] = {}
        for part in self._parts:
            with self._open(part) as reader:
                self.types |= {c.topic: c.msgtype for c in reader.connections if c.msgcount}
        self.event_topics = [topic for topic, kind in self.types.items() if is_events_type(kind)]
        self.image_topics = [topic for topic, kind in self.types.items() if kind == IMAGE_TYPE]
        self.frame_topics = [each for each in self.image_topics if not each.endswith(_OWN_IMAGES)]

    def messages(self, topics: Container[str]) -> Iterator[tuple[str, int, bytes]]:
        """Each one's topic, time of receipt and bytes, in the order recorded."""
        for part in self._parts:
            with self._open(part) as reader:
                wanted = [c for c in reader.connections if c.topic in topics]
                # An empty list would select every topic.
                for connection, received_ns, raw in reader.messages(wanted) if wanted else ():
                    yield connection.topic, received_ns, bytes(raw)

    def images(self, topic: str) -> Iterator[tuple[int, int, Array]]:
        """Each one's stamp, time of receipt and pixels."""
        decoder = MessageDecoder(0, ros1=self.ros1)
        for _, received_ns, raw in self.messages([topic]):
            message = decoder.deserialise(raw, IMAGE_TYPE)
            yield header_stamp_ns(message.header), received_ns, decode_pixels(message)


def read_bag(path: Path, settings: InputSettings) -> Iterator[Item]:
    """In the order recorded."""
    bag = Bag(path)
    types, pictures = bag.types, bag.image_topics if settings.frames_topic else bag.frame_topics
    events = choose_topic("events_topic", settings.events_topic, bag.event_topics)
    frames = choose_topic("frames_topic", settings.frames_topic, pictures)
    if not events and not frames:
        raise EvsegError(f"no events or frames among its topics ({', '.join(types) or 'none'})")

    info = _camera_info(settings.camera_info_topic, events or frames, types)
    moving, fixed = _tf_topics(settings.tf_topic, types)
    stamps_start = stamps_exposure_start(types.get(events, ""))
    decoder = MessageDecoder(settings.exposure_us, stamps_start=stamps_start, ros1=bag.ros1)
    for topic, received_ns, raw in bag.messages({events, frames, info, moving, fixed}):
        if topic in (moving, fixed):
            yield from decoder.decode_transforms(raw, is_static=topic == fixed)
        elif topic == info:
            yield decoder.decode_calibration(raw)
        else:
            yield decoder.decode(raw, types[topic], received_ns)


def _camera_info(asked: str, camera_topic: str, types: dict[str, str]) -> str:
    """Unasked, only the camera's own: another camera's would give wrong grasps."""
    choices = [topic for topic, kind in types.items() if kind == CAMERA_INFO_TYPE]
    if asked:
        return choose_topic("camera_info_topic", asked, choices)
    return own if (own := camera_info_beside(camera_topic)) in choices else ""


def _tf_topics(asked: str, types: dict[str, str]) -> tuple[str, str]:
    """Chooses one robot's topics, because two robots often have the same frame names."""
    named = {"/" + topic.lstrip("/"): topic for topic, kind in types.items() if kind == TF_TYPE}
    robots = sorted({topic.removesuffix("_static") for topic in named})
    if not asked:
        robots = [TF_TOPIC] if TF_TOPIC in robots else [r for r in robots if r.endswith(TF_TOPIC)]
    chosen = choose_topic("tf_topic", asked, robots)
    if not chosen:
        return "", ""
    moving, fixed = tf_topics(chosen)
    return named.get(moving, ""), named.get(fixed) or named.get(STATIC_TF_TOPIC, "")


def _files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.mcap"), *folder.glob("*.db3")], key=natural_order)


def _parts(folder: Path) -> list[Path]:
    """A bag's files, opened one by one: real metadata can lack the name of their format."""
    metadata = folder / "metadata.yaml"
    if not metadata.exists():
        # A recorder that was killed leaves none.
        if not (files := _files(folder)):
            raise EvsegError("the folder holds no ROS 2 bag")
        return files
    info = YAML(typ="safe").load(metadata.read_bytes())["rosbag2_bagfile_information"]
    if info.get("compression_format"):
        return [folder]
    return [folder / Path(name).name for name in info["relative_file_paths"]]


def choose_topic(setting: str, asked: str, choices: list[str]) -> str:
    """The topic to read, or an empty string."""
    if asked == NO_TOPIC:
        return ""
    matches = [topic for topic in choices if not asked or topic.lstrip("/") == asked.lstrip("/")]
    if len(matches) > 1 or (asked and not matches):
        problem = f"{asked} is not such a topic" if asked else "several topics fit"
        raise EvsegError(f"{problem}: set {setting} to one of {', '.join([*choices, NO_TOPIC])}")
    return matches[0] if matches else ""
