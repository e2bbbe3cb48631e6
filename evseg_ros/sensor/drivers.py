"""Knows the topic names of the DAVIS346 drivers, and which topics belong to one camera."""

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

# Setting a topic to this value turns that input off.
NO_TOPIC = "none"
TF_TOPIC, STATIC_TF_TOPIC = "/tf", "/tf_static"
# `evseg simulate` writes the true masks to this topic, and `evseg evaluate` reads them from it.
TRUTH_TOPIC = "/truth/masks"
# This is the ROS time at which a simulated sensor's clock reads zero. Any date would do.
START_NS = 1_800_000_000 * 10**9

# Outside any namespace, `/image_raw` is usually a webcam's and `/image` a viewer's.
_DV_FRAMES = "frame", "camera/image"
_ALL_FRAMES = "image_raw", "image", *_DV_FRAMES
_COMPRESSED = "/compressed"
_OWN_IMAGES = "/masks", "/overlay", "/event_frame", "/voxel_grid"


def absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


def camera_info_beside(topic: str) -> str:
    """Returns the `camera_info` topic in this topic's namespace, where ROS drivers publish it."""
    return _beside(topic.removesuffix(_COMPRESSED), "camera_info")


def frame_topics(events_topic: str) -> list[str]:
    """Lists the topics that may hold the frames of these events' camera, the best first.

    Live and in bags, frames from any other topic are used only if the user names it.
    """
    is_at_root = absolute(events_topic).count("/") == 1
    raw = [_beside(events_topic, name) for name in (_DV_FRAMES if is_at_root else _ALL_FRAMES)]
    return raw + [topic + _COMPRESSED for topic in raw]


def calibration_topics(events_topic: str, frames_topic: str) -> list[str]:
    """Lists the topics that may hold this camera's calibration, the best first."""
    if not events_topic:
        return [camera_info_beside(frames_topic)]
    own = [
        topic for topic in frame_topics(events_topic) if absolute(topic) == absolute(frames_topic)
    ]
    return list(dict.fromkeys(map(camera_info_beside, [events_topic, *own])))


def are_of_one_camera(topic: str, other: str) -> bool:
    topic, other = absolute(topic), absolute(other)
    return _beside(topic, "") == _beside(other, "") or other in frame_topics(topic)


def is_own_image(topic: str) -> bool:
    """Says whether a topic holds images that this package made, and not a camera's frames.

    A bag that was recorded beside the running node holds its images, and perhaps true masks.
    """
    return topic.removesuffix(_COMPRESSED).endswith(_OWN_IMAGES)


def candidate_frame_topics(image_topics: list[str]) -> list[str]:
    """Filters out this package's own images, and compressed copies of topics that are listed."""
    raw = (topic.removesuffix(_COMPRESSED) for topic in image_topics)
    pairs = zip(image_topics, raw, strict=True)
    kept = (topic for topic, original in pairs if topic == original or original not in image_topics)
    return [topic for topic in kept if not is_own_image(topic)]


def passed_over(topics: list[str]) -> str:
    """Returns the notice that tells the user that these image topics are not used."""
    return (
        f"passed over {', '.join(topics)}, which may be a viewer's or another camera's: if it has "
        "this camera's frames, name it as frames_topic"
    )


def live_events_topic(settings: SynchronizerSettings) -> str:
    return settings.events_topic or DRIVER_TOPICS[settings.driver].events


def live_frame_topics(settings: SynchronizerSettings) -> list[str]:
    """Lists the topics to take frames from, the best first."""
    events, usual = live_events_topic(settings), DRIVER_TOPICS[settings.driver]
    if settings.frames_topic:
        return [settings.frames_topic]
    return frame_topics(usual.events if events == NO_TOPIC else events)


def live_calibration_topics(settings: SynchronizerSettings) -> list[str]:
    if settings.camera_info_topic:
        return [settings.camera_info_topic]
    events = live_events_topic(settings)
    events = "" if events == NO_TOPIC else events
    beside = (calibration_topics(events, frames) for frames in live_frame_topics(settings))
    return list(dict.fromkeys(topic for topics in beside for topic in topics))


def tf_topics(chosen: str) -> tuple[str, str]:
    """Returns the dynamic and the static TF topic for the setting `tf_topic`."""
    dynamic = absolute(chosen or TF_TOPIC)
    return dynamic, f"{dynamic}_static"


def setting_for_topic(events_topic: str) -> dict[str, str]:
    """Returns the setting that makes the nodes read this events topic, as {name: value}."""
    drivers = {topics.events: name for name, topics in DRIVER_TOPICS.items()}
    if events_topic in drivers:
        return {"driver": drivers[events_topic]}
    return {"events_topic": events_topic}


def launch_advice(events_topic: str) -> str:
    ((name, value),) = setting_for_topic(events_topic).items()
    return f"launch with {name}:={value}"


def _beside(topic: str, name: str) -> str:
    namespace, slash, _ = topic.rpartition("/")
    return f"{namespace}{slash}{name}"
