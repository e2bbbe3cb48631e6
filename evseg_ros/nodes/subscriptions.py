"""Raw subscriptions that take their type and QoS from the publisher, whenever that appears."""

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

# Each look wakes the executor, which is most of what an idle node costs.
_DISCOVERY_PERIOD_S = 0.25
# One publisher may have taken another's place.
_REMATCH_S = 0.5
_REFUSAL_SHOWN_S = 3.0
_MIN_INTERVAL_S = 0.004
# A queue past both of these is a backlog, which decoding all of it would only lengthen.
_BACKLOG_BYTES, _BACKLOG_NS = 2 << 20, 10**8
_MAX_QUEUED_BYTES = 64 << 20


@dataclass(frozen=True)
class SubscriptionSpec:
    """`receive` gets a message's bytes and its type's name, and refuses it by `EvsegError`.

    With `wants_past`, it also gets what publishers have kept for latecomers. Between calls,
    messages gather for at least as long as `rest_s` returns. While `topic` has no publisher, the
    first of the `alternatives` that has one is read.
    """

    topic: str
    depth: int
    accepts: Callable[[str], bool]
    receive: Callable[[bytes, str], None]
    wants_past: bool = False
    rest_s: Callable[[], float] = lambda: 0.0
    alternatives: Sequence[str] = ()


class MatchedSubscription:
    """`skipped` counts the messages that were let go unread, to catch up."""

    def __init__(self, node: Node, wanted: SubscriptionSpec) -> None:
        self._choices = list(map(node.resolve_topic_name, (wanted.topic, *wanted.alternatives)))
        self.topic = self._choices[0]
        self.type_name = ""
        self.has_publisher = False
        self.refused = self.skipped = 0
        self._node, self._wanted, self._qos = node, wanted, (False, False)
        self._subscription: Subscription | None = None
        self._refusal, self._refused_at = "", 0.0
        self._received_at = self._matched_at = 0.0
        self._publishers = 0

    @property
    def problem(self) -> str:
        return self._refusal if time.monotonic() - self._refused_at < _REFUSAL_SHOWN_S else ""

    def refresh(self) -> None:
        if len(self._choices) > 1:
            best = next(filter(self._node.count_publishers, self._choices), self.topic)
            if best != self.topic:
                self.close()
                self.topic, self.type_name, self._publishers = best, "", 0
        # Counting is far cheaper than asking for the details.
        count, now = self._node.count_publishers(self.topic), time.monotonic()
        if count == self._publishers and (not count or now < self._matched_at + _REMATCH_S):
            return
        self._publishers, self._matched_at = count, now
        try:
            self._match()
        except EvsegError as error:
            self._refusal, self._refused_at = str(error), time.monotonic()

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def _match(self) -> None:
        everyone = self._node.get_publishers_info_by_topic(self.topic)
        self.has_publisher = bool(everyone)
        if not everyone:
            return
        kinds = [each.topic_type for each in everyone if self._wanted.accepts(each.topic_type)]
        if not kinds:
            raise EvsegError(
                f"{self.topic} carries {everyone[0].topic_type}, which is the wrong kind of data: "
                "correct the topic's name"
            )
        type_name = self.type_name if self.type_name in kinds else kinds[0]
        offers = [each.qos_profile for each in everyone if each.topic_type == type_name]
        # Best effort would suit any publisher, but it loses large messages.
        is_reliable = all(each.reliability == ReliabilityPolicy.RELIABLE for each in offers)
        is_kept = self._wanted.wants_past and all(
            each.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in offers
        )
        if (type_name, (is_reliable, is_kept)) == (self.type_name, self._qos):
            return
        try:
            kind = message_class(type_name)
        except (ImportError, AttributeError) as error:
            raise EvsegError(
                f"{self.topic} carries {type_name}: install and source {type_name.split('/')[0]}"
            ) from error
        self.close()
        reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        durability = DurabilityPolicy.TRANSIENT_LOCAL if is_kept else DurabilityPolicy.VOLATILE
        qos = QoSProfile(depth=self._wanted.depth, reliability=reliability, durability=durability)
        # Raw, because rclpy's deserialiser is ten times slower than the events come.
        self._subscription = self._node.create_subscription(
            kind,
            self.topic,
            self._receive,
            qos,
            callback_group=ThrottledCallbackGroup(self._wanted.rest_s),
            raw=True,
        )
        self.type_name, self._qos = type_name, (is_reliable, is_kept)
        self._node.get_logger().info(f"subscribed to {self.topic} ({type_name})")

    def _receive(self, first: bytes) -> None:
        # Packets at 1 kHz are left to gather, or the executor would take the whole core.
        if (early_s := self._received_at + _MIN_INTERVAL_S - time.monotonic()) > 0:
            time.sleep(early_s)
        self._received_at = time.monotonic()
        for raw in self._with_the_rest(first):
            try:
                self._wanted.receive(raw, self.type_name)
            except EvsegError as error:
                self.refused += 1
                self._refusal, self._refused_at = f"{self.topic}: {error}", time.monotonic()

    def _with_the_rest(self, first: bytes) -> list[bytes]:
        """Empties the queue. The executor would take one message a turn."""
        if (subscription := self._subscription) is None:
            return [first]
        # Each with when it was sent. The executor does not say that of the first.
        waiting, size = deque([(first, 0)]), len(first)
        for _ in range(self._wanted.depth):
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
    """Keeps a node's inputs matched until it is closed."""

    def __init__(self, node: Node) -> None:
        self._node, self._timers = node, Timers(node)
        self.all: list[MatchedSubscription] = []
        self._timers.every(_DISCOVERY_PERIOD_S, self._refresh)

    @property
    def problems(self) -> list[Problem]:
        return [Problem(each.topic, text) for each in self.all if (text := each.problem)]

    def add(self, wanted: SubscriptionSpec) -> MatchedSubscription:
        self.all.append(MatchedSubscription(self._node, wanted))
        self.all[-1].refresh()
        return self.all[-1]

    def close(self) -> None:
        self._timers.close()
        for each in self.all:
            each.close()

    def _refresh(self) -> None:
        for each in self.all:
            each.refresh()
