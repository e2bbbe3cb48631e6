"""Tests damaged, lost and large messages, and more data than the computer can process."""

import os
import signal
import sys
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from support.optional import require

require("rclpy")
require("vision_msgs")
require("event_camera_msgs")

from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame
from evseg_ros.sensor.poses import Transform
from evseg_ros.windows.synchronizer import Synchronizer
from support.blocks import HOST_US, LENS
from support.graph import (
    DIAGNOSTICS,
    connect,
    endless,
    mask_message,
    pixels,
    play,
    stamp_ns,
    stream_until,
    values,
    warnings,
)
from support.streams import CLIP, ROOT, arrival_us, demo_start, random_events, same_but_for_ids
from support.wire import DRIVERS, IMAGE

LIBCAER = DRIVERS["libcaer"]


def counted(diagnostics, name, node="synchronizer"):
    return int(values(diagnostics, f"/evseg/{node}").get(name, 0))


def test_damaged_messages_on_every_input_never_end_the_node(graph):
    masks, diagnostics = graph.listen("/evseg/masks"), graph.listen("/diagnostics", DIAGNOSTICS)
    graph.start(mode="egmm")
    publishers = connect(graph, LIBCAER)
    link = Transform("base_link", "davis", (0, 0, 1), (1, 0, 0, 0), 5)
    frame = next(item for item in demo_start() if isinstance(item, Frame))
    messages = [LIBCAER.message(item) for item in (demo_start()[0], frame, LENS, link)]
    messages.append(("/evseg/prompt/mask", IMAGE, mask_message(0, np.zeros((260, 346), "u1"))))
    for topic, kind, _ in messages[2:]:
        publishers[topic] = graph.publisher(topic, kind)
    graph.wait_until(
        lambda: all(publisher.get_subscription_count() for publisher in publishers.values())
    )

    rng = np.random.default_rng(0)
    for _ in range(60):
        for topic, _, raw in messages:
            damaged = np.frombuffer(raw, np.uint8).copy()
            damaged[rng.integers(4, 80, 2)] = rng.choice([0, 3, 128, 255], 2)
            publishers[topic].publish(damaged[: rng.choice([8, 40, len(raw), len(raw)])].tobytes())
        graph.spin_for(0.02)
    graph.wait_until(lambda: counted(diagnostics, "messages_refused") > 20)
    masks.clear()

    def has_recovered():
        return masks and len(np.unique(pixels(masks[-1], np.uint16))) > 4

    stream_until(graph, publishers, LIBCAER, endless(), has_recovered)
    assert graph.interrupt() == 0
    assert "Traceback" not in graph.log


def test_a_flood_is_shed_and_counted_and_output_catches_up(graph):
    masks, diagnostics = graph.listen("/evseg/masks"), graph.listen("/diagnostics", DIAGNOSTICS)
    graph.start(driver="dvs")
    driver = replace(LIBCAER, name="dvs", events_topic="/dvs/events", frames_topic="/dvs/image_raw")
    events, rng = connect(graph, driver)[driver.events_topic], np.random.default_rng(0)
    # This is one second at 12 M events/s. The node is stopped for most of it.
    packets, size = 250, 48_000
    for seq in range(packets):
        batch = EventBatch(
            random_events(rng, size, 4_000 * seq, 4_000 * (seq + 1), DAVIS346), DAVIS346
        )
        if seq not in (3, 4):
            events.publish(driver.message(batch, seq=seq)[2])
        if seq == 8:
            graph.wait_until(lambda: counted(diagnostics, "packets_lost") >= 2)
            graph.process.send_signal(signal.SIGSTOP)
    graph.process.send_signal(signal.SIGCONT)

    def accounted():
        return counted(diagnostics, "events") + size * counted(diagnostics, "packets_lost")

    graph.wait_until(
        lambda: accounted() == packets * size and "stale" in warnings(diagnostics[-2:])
    )
    parts = (f"events_{part}" for part in ("dropped", "filtered", "windowed", "waiting"))
    assert sum(counted(diagnostics, part) for part in parts) == counted(diagnostics, "events")
    assert "event packets were lost" in graph.log
    assert masks


def slowed(module, owner, method):
    """Returns a program that runs the nodes with one method slowed by 0.2 s."""
    return f"""
import sys, time
from evseg_ros.{module} import {owner} as Slow
from evseg_ros.nodes.main import main
method = Slow.{method}
Slow.{method} = lambda *given: time.sleep(0.2) or method(*given)
sys.exit(main())
"""


def test_a_slow_detector_leaves_the_masks_at_the_cameras_rate(graph):
    masks, program = graph.listen("/evseg/masks"), slowed("inference.model", "Model", "run")
    graph.start(program=(sys.executable, "-c", program), source=CLIP)
    graph.wait_until(lambda: sum(any(mask.data) for mask in masks) > 40)
    assert np.median(np.diff([stamp_ns(mask) for mask in masks])) < 30e6


def test_slow_windows_drop_the_oldest(graph):
    masks, diagnostics = graph.listen("/evseg/masks"), graph.listen("/diagnostics", DIAGNOSTICS)
    program = slowed("perception", "Perception", "process")
    graph.start(program=(sys.executable, "-c", program), source=CLIP)
    graph.wait_until(lambda: counted(diagnostics, "windows_dropped", "inference") > 60)
    graph.wait_until(lambda: len(masks) > 2)
    # If windows were queued and not dropped, these masks would be from consecutive windows.
    assert stamp_ns(masks[-1]) - stamp_ns(masks[-2]) > 100e6
    assert "windows were dropped to keep up" in warnings(diagnostics)
    assert graph.interrupt() == 0
    assert "Traceback" not in graph.log


@pytest.mark.parametrize("reliability", ["RELIABLE", "BEST_EFFORT"])
def test_no_colour_frame_is_lost(graph, reliability):
    """A best-effort driver needs the shipped Fast DDS profile. The real drivers are reliable."""
    diagnostics = graph.listen("/diagnostics", DIAGNOSTICS)
    graph.start()
    driver = f"""
import time, numpy as np, rclpy
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image
from evseg_ros.sensor.definitions import IMAGE_TYPE, header, image, serialise
rclpy.init()
node = rclpy.create_node("driver")
qos = QoSProfile(depth=10, reliability=ReliabilityPolicy.{reliability})
publisher = node.create_publisher(Image, "/event_camera/image_raw", qos)
while not publisher.get_subscription_count():
    time.sleep(0.1)
time.sleep(1)
for index in range(60):
    pixels = np.full((260, 346, 3), 30_000, np.uint16)
    publisher.publish(serialise(IMAGE_TYPE, image(header(25_000_000 * index, ""), pixels, "rgb16")))
    time.sleep(0.025)
time.sleep(60)
"""
    profile = {"FASTRTPS_DEFAULT_PROFILES_FILE": str(ROOT / "config" / "fastdds.xml")}
    graph.run(
        sys.executable, "-c", driver, env=os.environ | (profile if "BEST" in reliability else {})
    )

    def arrived():
        """Counts skipped frames too, since a busy computer is not the transport's fault."""
        return counted(diagnostics, "frames") + counted(diagnostics, "messages_skipped")

    graph.wait_until(lambda: arrived() == 60)
    assert counted(diagnostics, "frames_lost") <= counted(diagnostics, "messages_skipped") < 20


def test_a_bag_that_pauses_and_loops_gives_the_same_masks_each_time(graph):
    masks, diagnostics = graph.listen("/evseg/masks"), graph.listen("/diagnostics", DIAGNOSTICS)
    clock = graph.publisher("/clock", "rosgraph_msgs/msg/Clock")
    graph.start(use_sim_time="true")
    publishers = connect(graph, LIBCAER)
    graph.wait_until(clock.get_subscription_count)

    def with_clock(items):
        """Publishes `/clock` for each item, at under half speed and with one long pause."""
        for index, item in enumerate(items):
            clock.publish(
                Clock(clock=Time(nanoseconds=1000 * (HOST_US + arrival_us(item))).to_msg())
            )
            graph.spin_for(0.6 if index == 20 else 0.03)
            yield item

    mirror, lap = Synchronizer(live=True), list(islice(endless(), 2 * len(demo_start())))
    play(graph, publishers, LIBCAER, with_clock(lap), masks, mirror)
    # If the clock turned back before the lap's last packet was read, that packet would get the new
    # time as its arrival.
    graph.wait_until(lambda: counted(diagnostics, "events") == mirror.counters.events)
    play(graph, publishers, LIBCAER, with_clock(lap), masks, mirror)
    restart = next(i for i in range(1, len(masks)) if stamp_ns(masks[i]) < stamp_ns(masks[i - 1]))
    first, second = masks[:restart], masks[restart:]
    assert len(first) == 24
    assert len(second) >= 22
    for a, b in zip(first, second, strict=False):
        assert same_but_for_ids(pixels(a, np.uint16), pixels(b, np.uint16))
        assert abs(stamp_ns(a) - stamp_ns(b)) < 12e6
