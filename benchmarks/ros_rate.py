"""Subscribes to a running graph's masks, and prints their rate and age."""

import argparse
import time

import numpy as np
import rclpy
from sensor_msgs.msg import Image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topic", default="/evseg/masks")
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_args()

    rclpy.init()
    node = rclpy.create_node("evseg_rate")
    arrivals_s, ages_ms = [], []

    def receive(masks: Image) -> None:
        now_ns, stamp = node.get_clock().now().nanoseconds, masks.header.stamp
        arrivals_s.append(now_ns / 1e9)
        ages_ms.append((now_ns - stamp.sec * 10**9 - stamp.nanosec) / 1e6)

    node.create_subscription(Image, options.topic, receive, 10)
    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        rclpy.spin_once(node, timeout_sec=0.1)
    rclpy.shutdown()
    if len(arrivals_s) < 2:
        raise SystemExit(f"nothing came on {options.topic}")
    median_ms, worst_ms = np.percentile(ages_ms, [50, 99])
    print(
        f"{len(arrivals_s)} masks at {1 / np.diff(arrivals_s).mean():.1f} Hz; "
        f"from stamp to arrival {median_ms:.1f} ms, p99 {worst_ms:.1f} ms"
    )


if __name__ == "__main__":
    main()
