"""The topic names that each DAVIS346 driver uses by default."""

from typing import NamedTuple

from evseg_ros.settings import SynchronizerSettings


class Topics(NamedTuple):
    events: str
    frames: str


DRIVER_TOPICS = {
    "libcaer": Topics("/event_camera/events", "/event_camera/image_raw"),
    "dv": Topics("/events", "/frame"),
    "dvs": Topics("/dvs/events", "/dvs/image_raw"),
}

# As `frames_topic`, this turns frames off.
NO_TOPIC = "none"
TF_TOPIC, STATIC_TF_TOPIC = "/tf", "/tf_static"
# Where `evseg simulate` puts true masks, and `evseg evaluate` looks for them.
TRUTH_TOPIC = "/truth/masks"


def camera_info_beside(topic: str) -> str:
    """Where ROS's convention, and each of these drivers, puts a camera's calibration."""
    return _beside(topic, "camera_info")


def live_topics(settings: SynchronizerSettings) -> tuple[str, str, str]:
    """Of events, frames and calibration. Unless named, all three are one camera's."""
    usual = DRIVER_TOPICS[settings.driver]
    events = settings.events_topic or usual.events
    frames = settings.frames_topic or (
        usual.frames if events == NO_TOPIC else _beside(events, usual.frames.rpartition("/")[2])
    )
    camera = frames if events == NO_TOPIC else events
    return events, frames, settings.camera_info_topic or camera_info_beside(camera)


def tf_topics(chosen: str) -> tuple[str, str]:
    """Returns the topics of the moving and of the fixed links."""
    moving = "/" + (chosen or TF_TOPIC).lstrip("/")
    return moving, f"{moving}_static"


def choice_of(events_topic: str) -> dict[str, str]:
    """The setting that makes the nodes read this topic."""
    drivers = {topics.events: name for name, topics in DRIVER_TOPICS.items()}
    if events_topic in drivers:
        return {"driver": drivers[events_topic]}
    return {"events_topic": events_topic}


def how_to_choose(events_topic: str) -> str:
    ((name, value),) = choice_of(events_topic).items()
    return f"launch with {name}:={value}"


def _beside(topic: str, name: str) -> str:
    namespace, slash, _ = topic.rpartition("/")
    return f"{namespace}{slash}{name}"
