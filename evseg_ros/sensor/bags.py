"""Streams events, frames, calibration and TF from ROS 1 and ROS 2 bags."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError, Notify, warn
from evseg_ros.sensor.bag_files import BagFiles
from evseg_ros.sensor.data import EventBatch, Frame, Size
from evseg_ros.sensor.definitions import CAMERA_INFO_TYPE, IMAGE_TYPE, TF_TYPE
from evseg_ros.sensor.drivers import (
    NO_TOPIC,
    STATIC_TF_TOPIC,
    TF_TOPIC,
    absolute,
    calibration_topics,
    candidate_frame_topics,
    frame_topics,
    is_own_image,
    passed_over,
    tf_topics,
)
from evseg_ros.sensor.images import decode_pixels
from evseg_ros.sensor.messages import (
    MessageDecoder,
    header_stamp_ns,
    is_events_type,
    is_image_type,
    stamps_exposure_start,
)
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import InputSettings

# If this many of a topic's first messages are all bad, the whole topic counts as unreadable.
_MAX_BAD_FIRST_MESSAGES = 10


class Bag(BagFiles):
    """A bag whose camera, calibration and TF topics can be chosen from the settings."""

    def __init__(self, path: Path, notify: Notify = warn) -> None:
        super().__init__(path, notify)
        self.event_topics = [topic for topic, kind in self.types.items() if is_events_type(kind)]
        self.image_topics = [topic for topic, kind in self.types.items() if is_image_type(kind)]

    def images(self, topic: str) -> Iterator[tuple[int, int, Array]]:
        """Yields each image's header stamp and time of receipt, both in ns, and its pixels."""
        decoder = MessageDecoder(0, ros1=self.ros1)
        for _, received_ns, raw in self.messages([topic]):
            message = decoder.deserialise(raw, self.types[topic])
            yield header_stamp_ns(message.header), received_ns, decode_pixels(message)

    def camera_topics(self, settings: InputSettings) -> tuple[str, str]:
        """Chooses the events topic and the frames topic. Either may be an empty string."""
        events = choose_topic("events_topic", settings.events_topic, self.event_topics)
        if settings.frames_topic:
            return events, choose_topic("frames_topic", settings.frames_topic, self.image_topics)
        if events:
            return events, self._first_of(frame_topics(events), self.image_topics)
        # Without events, two cameras cannot be mixed up, so any camera's frames will do.
        candidates = [topic for topic in self.image_topics if not is_own_image(topic)]
        raw = [topic for topic in candidates if self.types[topic] == IMAGE_TYPE]
        return "", choose_topic("frames_topic", "", raw or candidates)

    def calibration_topic(self, asked: str, events: str, frames: str) -> str:
        """Chooses the calibration topic, or returns an empty string if there is none.

        Unless a topic is `asked` for, only the camera's own is taken, because another camera's
        calibration would give wrong grasps.
        """
        choices = [topic for topic, kind in self.types.items() if kind == CAMERA_INFO_TYPE]
        if asked:
            return choose_topic("camera_info_topic", asked, choices)
        return self._first_of(calibration_topics(events, frames), choices)

    def tf_topics(self, asked: str) -> tuple[str, str]:
        """Chooses the dynamic and the static TF topic. Either may be an empty string.

        Only one robot's topics are taken, because two robots often have the same frame names.
        """
        named = {absolute(topic): topic for topic, kind in self.types.items() if kind == TF_TYPE}
        robots = sorted({topic.removesuffix("_static") for topic in named})
        if not asked:
            robots = (
                [TF_TOPIC] if TF_TOPIC in robots else [r for r in robots if r.endswith(TF_TOPIC)]
            )
        if not (chosen := choose_topic("tf_topic", asked, robots)):
            return "", ""
        dynamic, static = tf_topics(chosen)
        return named.get(dynamic, ""), named.get(static) or named.get(STATIC_TF_TOPIC, "")

    @staticmethod
    def _first_of(wanted: list[str], present: list[str]) -> str:
        named = {absolute(topic): topic for topic in present}
        return next((named[name] for name in map(absolute, wanted) if name in named), "")


def read_bag(path: Path, settings: InputSettings, notify: Notify = warn) -> Iterator[Item]:
    """Yields the bag's decoded data in recorded order. `notify` is told of what is left out."""
    bag = Bag(path, notify)
    events, frames = bag.camera_topics(settings)
    if not events and not frames:
        topics = ", ".join(bag.types) or "none"
        raise EvsegError(f"no events or frames among its topics ({topics})")
    if not (frames or settings.frames_topic) and (
        others := candidate_frame_topics(bag.image_topics)
    ):
        notify(passed_over(others))
    info = bag.calibration_topic(settings.camera_info_topic, events, frames)
    dynamic, static = bag.tf_topics(settings.tf_topic)
    stamps_start = stamps_exposure_start(bag.types.get(events, ""))
    decoder = MessageDecoder(settings.exposure_us, stamps_start=stamps_start, ros1=bag.ros1)
    counts = _DecodeCounts(essential={events, frames})
    for topic, received_ns, raw in bag.messages({events, frames, info, dynamic, static}):
        try:
            items: list[Item]
            if topic in (dynamic, static):
                items = [*decoder.decode_transforms(raw, is_static=topic == static)]
            elif topic == info:
                items = [decoder.decode_calibration(raw)]
            else:
                items = [
                    counts.check_size(topic, decoder.decode(raw, bag.types[topic], received_ns))
                ]
        except EvsegError as error:
            counts.note_bad(topic, error)
        else:
            counts.good[topic] += 1
            yield from items
    counts.finish(notify)


class _DecodeCounts:
    """The number of good and bad messages on each topic.

    A few bad messages must not end a run. A run fails only if an `essential` topic has no good
    ones.
    """

    def __init__(self, essential: set[str]) -> None:
        self.good: Counter[str] = Counter()
        self._bad: Counter[str] = Counter()
        self._essential = essential
        self._first_errors: dict[str, EvsegError] = {}
        self._sizes: dict[str, Size] = {}

    def check_size(self, topic: str, item: EventBatch | Frame) -> EventBatch | Frame:
        if item.size != (size := self._sizes.setdefault(topic, item.size)):
            raise EvsegError(f"a message of {item.size} does not fit the {size} ones before it")
        return item

    def note_bad(self, topic: str, error: EvsegError) -> None:
        self._first_errors.setdefault(topic, error)
        self._bad[topic] += 1
        if self._bad[topic] >= _MAX_BAD_FIRST_MESSAGES:
            self._refuse_if_all_bad(topic)

    def finish(self, notify: Notify) -> None:
        for topic, count in self._bad.items():
            self._refuse_if_all_bad(topic)
            total, cause = count + self.good[topic], self._first_errors[topic]
            notify(f"{count} of {total} messages on {topic} were left out; the first: {cause}")

    def _refuse_if_all_bad(self, topic: str) -> None:
        if topic in self._essential and not self.good[topic]:
            raise EvsegError(f"{topic}: {self._first_errors[topic]}")


def choose_topic(setting: str, asked: str, choices: list[str]) -> str:
    """Returns the one topic among `choices` to read, or an empty string if there is none.

    `asked` is the value of the setting named `setting`. An unknown or ambiguous choice is refused.
    """
    if asked == NO_TOPIC:
        return ""
    matches = [topic for topic in choices if not asked or absolute(topic) == absolute(asked)]
    if len(matches) > 1 or (asked and not matches):
        problem = f"{asked} is not such a topic" if asked else "several topics fit"
        raise EvsegError(f"{problem}: set {setting} to one of {', '.join([*choices, NO_TOPIC])}")
    return matches[0] if matches else ""
