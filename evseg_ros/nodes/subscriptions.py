"""A raw subscription that takes its type and reliability from the publisher."""

from collections.abc import Callable
from importlib import import_module

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from evseg_ros.errors import EvsegError

DISCOVERY_PERIOD_S = 0.1


class MatchedSubscription:
    """Call `refresh` regularly. `receive` gets a message's bytes and its type's name.

    With `wants_past`, it also gets what publishers have kept for latecomers.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        depth: int,
        accepts: Callable[[str], bool],
        receive: Callable[[bytes, str], None],
        *,
        wants_past: bool = False,
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self.type_name = ""
        self._node, self._depth, self._accepts, self._receive = node, depth, accepts, receive
        self._wants_past, self._qos = wants_past, (False, False)
        self._subscription: Subscription | None = None

    def refresh(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        if not publishers:
            return
        type_name = publishers[0].topic_type
        if not self._accepts(type_name):
            raise EvsegError(f"{self.topic} carries {type_name}, which is the wrong kind of data")
        # Best effort would suit any publisher, but it loses large messages.
        is_reliable = all(
            p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in publishers
        )
        is_kept = self._wants_past and all(
            p.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for p in publishers
        )
        if (type_name, (is_reliable, is_kept)) == (self.type_name, self._qos):
            return
        package, _, name = type_name.split("/")
        try:
            kind = getattr(import_module(f"{package}.msg"), name)
        except (ImportError, AttributeError) as error:
            raise EvsegError(
                f"{self.topic} carries {type_name}: install and source {package}"
            ) from error
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        durability = DurabilityPolicy.TRANSIENT_LOCAL if is_kept else DurabilityPolicy.VOLATILE
        # Raw, because rclpy's deserialiser is ten times slower than the events come.
        self._subscription = self._node.create_subscription(
            kind,
            self.topic,
            lambda raw: self._receive(raw, type_name),
            QoSProfile(depth=self._depth, reliability=reliability, durability=durability),
            raw=True,
        )
        self.type_name, self._qos = type_name, (is_reliable, is_kept)
        self._node.get_logger().info(f"subscribed to {self.topic} ({type_name})")
