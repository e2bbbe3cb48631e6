"""The topic names that each DAVIS346 driver uses by default."""

from typing import NamedTuple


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


def camera_info_beside(topic: str) -> str:
    """Where ROS's convention, and each of these drivers, puts a camera's calibration."""
    namespace, slash, _ = topic.rpartition("/")
    return f"{namespace}{slash}camera_info"
