"""Tests that whatever stops masks or grasps is reported, with its fix."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from support.optional import require

require("rclpy")
require("vision_msgs")
require("event_camera_msgs")

from diagnostic_msgs.msg import DiagnosticStatus

from evseg_ros.sensor.data import EventBatch
from evseg_ros.sensor.messages import header_stamp_ns
from support.blocks import LENS
from support.graph import DIAGNOSTICS, connect, endless, offer, stream_until, values, warnings
from support.streams import demo_start
from support.wire import CAMERA_INFO, COMPRESSED_IMAGE, DRIVERS, IMAGE

LIBCAER = DRIVERS["libcaer"]
# This driver sends a few windows of events and then nothing, as with frames off and the arm at
# rest.
QUIET_DRIVER = """
import signal, time, rclpy
from evseg_ros.sensor.data import EventBatch
from support.graph import message_type
from support.streams import demo_start
from support.wire import DRIVERS

driver, items = DRIVERS["dvs"], [item for item in demo_start() if isinstance(item, EventBatch)]
messages = [driver.message(item)[2] for item in items]
rclpy.init()
node, stops = rclpy.create_node("driver"), []
publisher = node.create_publisher(message_type(driver.events_type), "/event_camera/events", 100)
signal.signal(signal.SIGUSR1, lambda *_: stops.append(publisher))
while not publisher.get_subscription_count():
    time.sleep(0.1)
time.sleep(1)
for raw in messages:
    publisher.publish(raw)
    time.sleep(0.02)
while True:
    rclpy.spin_once(node, timeout_sec=0.05)
    if stops:
        node.destroy_publisher(stops.pop())
"""


def has_objects(masks):
    return bool(masks) and any(masks[-1].data)


@pytest.mark.parametrize("first_is_reliable", [True, False])
def test_masks_come_whatever_the_drivers_qos_and_whenever_it_starts(graph, first_is_reliable):
    diagnostics, masks = graph.listen("/diagnostics", DIAGNOSTICS), graph.listen("/evseg/masks")
    publishers = offer(graph, LIBCAER, first_is_reliable)
    graph.start()
    stream_until(graph, publishers, LIBCAER, endless(), lambda: has_objects(masks))

    for publisher in publishers.values():
        graph.node.destroy_publisher(publisher)
    graph.wait_until(lambda: "has no publisher" in warnings(diagnostics[-2:]))
    # The driver comes back with another message type too, and with its clock restarted.
    driver = replace(LIBCAER, events_type="dvs_msgs/msg/EventArray", encoding="")
    publishers = offer(graph, driver, not first_is_reliable)

    def is_back():
        seen = values(diagnostics, "/evseg/synchronizer")
        is_fresh = "stale" not in warnings(diagnostics[-2:])
        return is_fresh and float(seen["event_rate_hz"]) and float(seen["frame_rate_hz"])

    items = endless()
    stream_until(graph, publishers, driver, items, is_back)
    # A restarted clock clears the tracks, so a few masks are empty until objects are confirmed.
    masks.clear()
    stream_until(graph, publishers, driver, items, lambda: sum(any(m.data) for m in masks) > 10)
    assert has_objects(masks)


@pytest.mark.parametrize(
    ("topic", "kind", "said"),
    [
        (
            "/dvs/events",
            "dvs_msgs/msg/EventArray",
            "/dvs/events has events: launch with driver:=dvs",
        ),
        ("/left/events", LIBCAER.events_type, "launch with events_topic:=/left/events"),
        (LIBCAER.events_topic, IMAGE, "carries sensor_msgs/msg/Image, which is the wrong kind"),
        (LIBCAER.events_topic, "dv_ros2_msgs/msg/EventArray", "install and source dv_ros2_msgs"),
        (LIBCAER.events_topic, LIBCAER.events_type, "though it has a publisher"),
    ],
)
def test_silence_gets_one_log_line_and_an_error(graph, topic, kind, said):
    diagnostics = graph.listen("/diagnostics", DIAGNOSTICS)
    graph.publisher(topic, kind)
    without_dv = (
        "import sys; sys.modules['dv_ros2_msgs'] = None\n"
        "from evseg_ros.nodes.main import main; sys.exit(main())"
    )
    graph.start(program=(sys.executable, "-c", without_dv))

    def errors():
        statuses = [status for array in diagnostics for status in array.status]
        return [s for s in statuses if s.level == DiagnosticStatus.ERROR and said in s.message]

    graph.wait_until(lambda: len(errors()) > 1)
    assert LIBCAER.events_topic in errors()[0].message
    assert graph.log.count(said) == 1


def test_a_cause_that_is_found_later_is_logged_too(graph):
    diagnostics = graph.listen("/diagnostics", DIAGNOSTICS)
    graph.start()
    graph.wait_until(lambda: "start the driver" in graph.log)
    graph.publisher("/dvs/events", "dvs_msgs/msg/EventArray")
    graph.wait_until(lambda: warnings(diagnostics).count("driver:=dvs") > 3)
    assert graph.log.count("start the driver") == graph.log.count("driver:=dvs") == 1


def test_what_grasps_lack_is_reported_while_masks_go_on(graph):
    diagnostics, masks = graph.listen("/diagnostics", DIAGNOSTICS), graph.listen("/evseg/masks")
    grasps = graph.listen("/evseg/grasps", "vision_msgs/msg/Detection3DArray")
    info = graph.publisher("/event_camera/camera_info", CAMERA_INFO)
    graph.start()
    publishers = connect(graph, LIBCAER)
    graph.wait_until(info.get_subscription_count)
    items = endless([item for item in demo_start() if isinstance(item, EventBatch)])

    def until(part, state):
        def is_reached():
            return state in values(diagnostics, "/evseg/inference: grasps").get(part, "")

        stream_until(graph, publishers, LIBCAER, items, is_reached)

    until("calibration", "no calibration")
    info.publish(LIBCAER.message(replace(LENS, matrix=(0,) * 9))[2])
    until("calibration", "all zeros")
    info.publish(LIBCAER.message(LENS)[2])
    until("calibration", "ok")
    until("tf", "TF does not link davis to base_link")
    stream_until(graph, publishers, LIBCAER, items, lambda: "aps_enabled" in graph.log)
    assert any(any(mask.data) for mask in masks)
    assert grasps
    assert not any(message.detections for message in grasps)
    inference = values(diagnostics, "/evseg/inference")
    assert inference["provider"].endswith("ExecutionProvider")
    assert 0 < float(inference["work_p50_ms"]) <= float(inference["work_p99_ms"])
    assert "latency_p99_ms" in inference


@pytest.mark.parametrize("death", ["kill", "freeze", "unpublish"])
def test_masks_are_held_while_a_silent_driver_lives_and_stop_when_it_dies(graph, death):
    masks = graph.listen("/evseg/masks")
    graph.start()
    command = [sys.executable, "-c", QUIET_DRIVER]
    with subprocess.Popen(
        command, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ) as driver:
        try:
            graph.wait_until(lambda: len(masks) > 60)
            assert has_objects(masks)
            signals = {
                "kill": signal.SIGKILL,
                "freeze": signal.SIGSTOP,
                "unpublish": signal.SIGUSR1,
            }
            driver.send_signal(signals[death])
            graph.spin_for(1.5)
            count = len(masks)
            graph.spin_for(1.0)
            assert len(masks) == count
            if death == "freeze":
                # The timer has slowed down by now, and must not have lost the time since.
                driver.send_signal(signal.SIGCONT)
                graph.wait_until(lambda: len(masks) > count + 20)
                stamps_ns = [header_stamp_ns(mask.header) for mask in masks[count - 1 :]]
                assert stamps_ns[1] - stamps_ns[0] > 1.5e9
                assert has_objects(masks)
        finally:
            driver.kill()


def test_a_viewers_pictures_are_passed_over_and_compressed_frames_are_found(graph):
    diagnostics = graph.listen("/diagnostics", DIAGNOSTICS)
    viewer = replace(LIBCAER, frames_topic="/renderer/image_raw")
    publishers = offer(graph, viewer)
    graph.start()

    def frames():
        return int(values(diagnostics, "/evseg/synchronizer").get("frames", 0))

    items = endless()
    stream_until(graph, publishers, viewer, items, lambda: "over /renderer/image_raw" in graph.log)
    assert not frames()
    driver = replace(
        LIBCAER, frames_topic="/event_camera/image_raw/compressed", frame_encoding="png"
    )
    publishers[driver.frames_topic] = graph.publisher(driver.frames_topic, COMPRESSED_IMAGE)
    stream_until(graph, publishers, driver, items, frames)
    assert "refused" not in warnings(diagnostics)


def test_sim_time_without_a_clock_is_reported(graph):
    graph.start(use_sim_time="true")
    publishers = connect(graph, LIBCAER)
    stream_until(graph, publishers, LIBCAER, endless(), lambda: "--clock" in graph.log)


def doctor(graph, publishers, driver):
    command = sys.executable, "-m", "evseg_ros", "doctor"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        stream_until(graph, publishers, driver, endless(), lambda: process.poll() is not None)
        return process.returncode, process.stdout.read()


def test_the_doctor_finds_the_driver_and_then_the_nodes_that_miss_it(graph):
    driver = replace(LIBCAER, events_topic="/left/events", frames_topic="/left/image_raw")
    publishers = offer(graph, driver)
    status, said = doctor(graph, publishers, driver)
    assert status == 0, said
    for part in (
        "events_topic:=/left/events",
        "sensor: 346x260",
        "frame_rate_hz",
        "no calibration",
    ):
        assert part in said

    graph.start()
    graph.wait_until(lambda: "nothing on" in graph.log)
    status, said = doctor(graph, publishers, driver)
    assert status == 1
    assert "/evseg/synchronizer\n" in said
    assert "ERROR: nothing on /event_camera/events" in said
