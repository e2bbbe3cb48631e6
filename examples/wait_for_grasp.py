"""Waits for a grasp that was observed after the call, and prints it. Copy it into a planner."""

import sys
import time

import rclpy
from rclpy.node import Node
from rclpy.time import Time
from vision_msgs.msg import Detection3D, Detection3DArray


def wait_for_grasp(
    node: Node, timeout_s: float = 10.0, min_score: float = 0.1
) -> Detection3D | None:
    """Returns the best fresh grasp, or None if none comes in time.

    It spins the node, so call it from outside any callback.
    """
    asked_at = node.get_clock().now()
    found: list[Detection3D] = []

    def receive(grasps: Detection3DArray) -> None:
        # A grasp's own stamp is the time at which its object was last seen there.
        found.extend(
            grasp
            for grasp in grasps.detections
            if grasp.header.stamp == grasps.header.stamp
            and Time.from_msg(grasp.header.stamp) > asked_at
            and grasp.results[0].hypothesis.score >= min_score
        )

    subscription = node.create_subscription(Detection3DArray, "/evseg/grasps", receive, 1)
    deadline = time.monotonic() + timeout_s
    while not found and time.monotonic() < deadline:
        rclpy.spin_once(node, timeout_sec=0.1)
    node.destroy_subscription(subscription)
    return found[0] if found else None


def main() -> None:
    rclpy.init()
    grasp = wait_for_grasp(rclpy.create_node("wait_for_grasp"))
    rclpy.shutdown()
    if grasp is None:
        sys.exit("no fresh grasp: /diagnostics says why")
    at = grasp.results[0].pose.pose.position
    print(
        f"object {grasp.id} at {at.x:.3f} {at.y:.3f} {at.z:.3f} in {grasp.header.frame_id}, "
        f"{1000 * grasp.bbox.size.y:.0f} mm wide"
    )


if __name__ == "__main__":
    main()
