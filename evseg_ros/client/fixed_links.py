"""Looks up a pose between two frames that `/tf_static` alone links."""

from contextlib import suppress

from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from evseg_ros.arrays import Array
from evseg_ros.client.connection import Connection
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.drivers import STATIC_TF_TOPIC
from evseg_ros.sensor.messages import MessageDecoder
from evseg_ros.sensor.poses import PoseHistory

_DEPTH = 100


def fixed_pose(ros: Connection, of: str, in_frame: str, timeout_s: float) -> Array:
    history, decoder = PoseHistory(), MessageDecoder(0)

    def receive(raw: bytes) -> None:
        # Somebody else's bad message must not hide the links that are wanted.
        with suppress(EvsegError):
            for link in decoder.decode_transforms(raw, is_static=True):
                history.add(link)

    latched = QoSProfile(depth=_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    subscription = ros.node.create_subscription(
        TFMessage, STATIC_TF_TOPIC, receive, latched, raw=True
    )
    is_linked = ros.wait_until(lambda: history.links(of, in_frame), timeout_s)
    ros.node.destroy_subscription(subscription)
    if not is_linked:
        raise EvsegError(
            f"{STATIC_TF_TOPIC} does not link {of} to {in_frame}: publish the camera's mount, or "
            "launch the nodes with a rig file"
        )
    return history.pose(of, in_frame, 0)
