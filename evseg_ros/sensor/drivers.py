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
