"""Makes raw subscriptions that take their type and QoS from the publisher, once it appears."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from evseg_ros.errors import EvsegError
from evseg_ros.health import Problem
from evseg_ros.nodes.executor import ThrottledCallbackGroup
from evseg_ros.nodes.outputs import message_class
from evseg_ros.nodes.rclpy_internals import take_raw_message
from evseg_ros.nodes.timers import Timers

# Each search for publishers wakes the executor, which is most of what an idle node costs.
_DISCOVERY_PERIOD_S = 0.25
# Publishers are examined this often even if their number is unchanged, because one may have
# replaced another.
_REMATCH_S = 0.5
_REFUSAL_SHOWN_S = 3.0
_MIN_INTERVAL_S = 0.004
# Unread messages that exceed both of these limits are a backlog. The oldest are then skipped,
# because decoding them all would only lengthen the delay.
_BACKLOG_BYTES, _BACKLOG_NS = 2 << 20, 10**8
_MAX_QUEUED_BYTES = 64 << 20


@dataclass(frozen=True)
class SubscriptionSpec:
    """A description of one subscription.

    `accepts` says whether a message type is usable. `receive` gets a message's bytes and the name
    of its type, and refuses the message by raising `EvsegError`. With `wants_latched`, it also gets
    the messages that publishers have kept for late subscribers. Between calls, messages gather for
    at least `pause_s()` seconds. While `topic` has no publisher, the first of the `alternatives`
    that has one is read.
    """

    topic: str
    depth: int
    accepts: Callable[[str], bool]
    receive: Callable[[bytes, str], None]
    wants_latched: bool = False
    pause_s: Callable[[], float] = lambda: 0.0
    alternatives: Sequence[str] = ()


class MatchedSubscription:
    """A subscription that is made anew whenever its publishers' type or QoS changes.

    `refused` counts the messages that could not be used, and `skipped` counts those that were
    dropped unread in order to catch up.
    """

    def __init__(self, node: Node, spec: SubscriptionSpec) -> None:
        self._choices = list(map(node.resolve_topic_name, (spec.topic, *spec.alternatives)))
        self.topic = self._choices[0]
        self.type_name = ""
        self.has_publisher = False
        self.refused = self.skipped = 0
        self._node, self._spec, self._qos = node, spec, (False, False)
        self._subscription: Subscription | None = None
        self._refusal, self._refused_at = "", 0.0
        self._received_at = self._matched_at = 0.0
        self._publisher_count = 0

    @property
    def problem(self) -> str:
        return self._refusal if time.monotonic() - self._refused_at < _REFUSAL_SHOWN_S else ""

    def refresh(self) -> None:
        if len(self._choices) > 1:
            best = next(filter(self._node.count_publishers, self._choices), self.topic)
            if best != self.topic:
                self.close()
                self.topic, self.type_name, self._publisher_count = best, "", 0
        # Counting publishers is far cheaper than asking for their details.
        count, now = self._node.count_publishers(self.topic), time.monotonic()
        if count == self._publisher_count and (not count or now < self._matched_at + _REMATCH_S):
            return
        self._publisher_count, self._matched_at = count, now
        try:
            self._match()
        except EvsegError as error:
            self._refusal, self._refused_at = str(error), time.monotonic()

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def _match(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        self.has_publisher = bool(publishers)
        if not publishers:
            return
        kinds = [info.topic_type for info in publishers if self._spec.accepts(info.topic_type)]
        if not kinds:
            raise EvsegError(
                f"{self.topic} carries {publishers[0].topic_type}, which is the wrong kind of "
                "data: correct the topic's name"
            )
        type_name = self.type_name if self.type_name in kinds else kinds[0]
        offers = [info.qos_profile for info in publishers if info.topic_type == type_name]
        # Best effort would suit any publisher, but it loses large messages.
        is_reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        is_latched = self._spec.wants_latched and all(
            offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers
        )
        if (type_name, (is_reliable, is_latched)) == (self.type_name, self._qos):
            return
        try:
            kind = message_class(type_name)
        except (ImportError, AttributeError) as error:
            raise EvsegError(
                f"{self.topic} carries {type_name}: install and source {type_name.split('/')[0]}"
            ) from error
        self.close()
        reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        durability = DurabilityPolicy.TRANSIENT_LOCAL if is_latched else DurabilityPolicy.VOLATILE
        qos = QoSProfile(depth=self._spec.depth, reliability=reliability, durability=durability)
        # The subscription is raw, because rclpy's deserialiser is ten times too slow for the
        # events.
        self._subscription = self._node.create_subscription(
            kind,
            self.topic,
            self._receive,
            qos,
            callback_group=ThrottledCallbackGroup(self._spec.pause_s),
            raw=True,
        )
        self.type_name, self._qos = type_name, (is_reliable, is_latched)
        self._node.get_logger().info(f"subscribed to {self.topic} ({type_name})")

    def _receive(self, first: bytes) -> None:
        # Packets that come at 1 kHz are left to gather, or the executor would take the whole core.
        if (early_s := self._received_at + _MIN_INTERVAL_S - time.monotonic()) > 0:
            time.sleep(early_s)
        self._received_at = time.monotonic()
        for raw in self._drain_queue(first):
            try:
                self._spec.receive(raw, self.type_name)
            except EvsegError as error:
                self.refused += 1
                self._refusal, self._refused_at = f"{self.topic}: {error}", time.monotonic()

    def _drain_queue(self, first: bytes) -> list[bytes]:
        """Returns `first` and the messages that wait behind it, less any that are skipped.

        The executor itself would take only one message in each turn.
        """
        if (subscription := self._subscription) is None:
            return [first]
        # Each message is held with the time at which it was sent. The executor does not give that
        # time for the first message, which therefore takes the time of the second.
        waiting, size = deque([(first, 0)]), len(first)
        for _ in range(self._spec.depth):
            if not (taken := take_raw_message(subscription)):
                break
            raw, sent_ns = taken
            waiting[0] = waiting[0][0], waiting[0][1] or sent_ns
            waiting.append(taken)
            size += len(raw)
            while len(waiting) > 1 and size > (
                _BACKLOG_BYTES if sent_ns - waiting[0][1] > _BACKLOG_NS else _MAX_QUEUED_BYTES
            ):
                size -= len(waiting.popleft()[0])
                self.skipped += 1
        return [raw for raw, _ in waiting]


class Subscriptions:
    """A node's subscriptions, which a timer keeps matched to their publishers until `close`."""

    def __init__(self, node: Node) -> None:
        self._node, self._timers = node, Timers(node)
        self._matched: list[MatchedSubscription] = []
        self._timers.every(_DISCOVERY_PERIOD_S, self._refresh)

    @property
    def problems(self) -> list[Problem]:
        return [
            Problem(matched.topic, text) for matched in self._matched if (text := matched.problem)
        ]

    def add(self, spec: SubscriptionSpec) -> MatchedSubscription:
        subscription = MatchedSubscription(self._node, spec)
        self._matched.append(subscription)
        subscription.refresh()
        return subscription

    def close(self) -> None:
        self._timers.close()
        for subscription in self._matched:
            subscription.close()

    def _refresh(self) -> None:
        for subscription in self._matched:
            subscription.refresh()
