"""The sources of windows that subscribe to a driver's topics."""

from collections.abc import Callable
from dataclasses import replace

from rclpy.node import Node

from evseg_ros.health import Health, Problem
from evseg_ros.nodes.diagnostics import CountHistory
from evseg_ros.nodes.liveness import DriverLiveness
from evseg_ros.nodes.sources import Deliver, LiveSource
from evseg_ros.nodes.subscriptions import SubscriptionSpec
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.sensor.drivers import (
    NO_TOPIC,
    START_NS,
    candidate_frame_topics,
    launch_advice,
    live_calibration_topics,
    live_events_topic,
    live_frame_topics,
    passed_over,
)
from evseg_ros.sensor.messages import is_events_type, is_image_type, stamps_exposure_start
from evseg_ros.settings import SynchronizerSettings

_EVENTS_DEPTH, _FRAMES_DEPTH = 1000, 10


def event_topics(node: Node) -> list[str]:
    return _published_topics(node, is_events_type)


def _published_topics(node: Node, accepts: Callable[[str], bool]) -> list[str]:
    """Lists the topics of these types that have a publisher now."""
    return [
        topic
        for topic, kinds in sorted(node.get_topic_names_and_types())
        if any(map(accepts, kinds)) and node.count_publishers(topic)
    ]


class DriverSource(LiveSource):
    """A source that decodes a driver's events and frames, and cuts them into windows."""

    def __init__(self, node: Node, settings: SynchronizerSettings, deliver: Deliver) -> None:
        super().__init__(node, settings, deliver, live_calibration_topics(settings))
        frames, *others = live_frame_topics(settings)
        self._inputs = [
            self._subscriptions.add(spec)
            for spec in (
                SubscriptionSpec(
                    live_events_topic(settings), _EVENTS_DEPTH, is_events_type, self._receive
                ),
                SubscriptionSpec(
                    frames, _FRAMES_DEPTH, is_image_type, self._receive, alternatives=others
                ),
            )
            if spec.topic != NO_TOPIC
        ]
        self._liveness = DriverLiveness(node)
        self._skipped = CountHistory(0)

    def health(self) -> Health:
        health = super().health()
        skipped = sum(subscription.skipped for subscription in self._inputs)
        if newly_skipped := skipped - self._skipped.swap(skipped)[0]:
            text = f"{newly_skipped} messages were skipped to catch up: free some CPU"
            health.problems.append(Problem("skipped", text))
        # Frames alone keep the output going, and would hide a wrong events topic.
        if self._has_waited_for_discovery and not (
            self._is_silent or self._inputs[0].has_publisher
        ):
            health.problems.append(Problem("no events", self._explain_silence()))
        lacks_frames = not (self._settings.frames_topic or self._inputs[-1].has_publisher)
        if lacks_frames and self._has_waited_for_discovery and not self._is_silent:
            others = candidate_frame_topics(_published_topics(self._node, is_image_type))
            health.problems.extend([Problem("passed over", passed_over(others))] * bool(others))
        values: dict[str, object] = {
            "topics": ", ".join(f"{s.topic} ({s.type_name or 'absent'})" for s in self._inputs),
            "messages_refused": sum(subscription.refused for subscription in self._inputs),
            "messages_skipped": skipped,
        }
        return Health([], values) | health

    def close(self) -> None:
        super().close()
        self._liveness.close()

    def _is_alive(self) -> bool:
        return self._liveness.is_alive(self._inputs[0].topic)

    def _explain_silence(self) -> str:
        first = self._inputs[0]
        if first.problem:
            return ""
        if first.has_publisher:
            return (
                f"nothing on {first.topic}, though it has a publisher: turn frames on or move, "
                "and if that does not help, restart the driver"
            )
        others = [
            f"{topic} has events: {launch_advice(topic)}" for topic in event_topics(self._node)
        ]
        fix = "; ".join(others) or "start the driver, with this ROS_DOMAIN_ID"
        return f"nothing on {first.topic}, which has no publisher; {fix}"

    def _receive(self, raw: bytes, type_name: str) -> None:
        self._decoder.stamps_start = stamps_exposure_start(self._inputs[0].type_name)
        self._push(self._decoder.decode(raw, type_name, self._node.get_clock().now().nanoseconds))


class SimulatedSource(DriverSource):
    """A source for the simulated cell, which takes each arrival time from the data's own time.

    The simulated times are exact, and the order of arrival must not change them. Data that is read
    before its `/clock` message would otherwise seem a whole window early.
    """

    def _push(self, item: EventBatch | Frame) -> None:
        ends_us = [item.exposure_end_us] if isinstance(item, Frame) else item.events["t_us"][-1:]
        if item.arrival and len(ends_us):
            host_ns = START_NS + 1000 * int(ends_us[0])
            item = replace(item, arrival=item.arrival._replace(host_ns=host_ns))
        super()._push(item)
