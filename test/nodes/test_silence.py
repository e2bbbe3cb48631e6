"""Whatever keeps masks or grasps from coming is named, with its fix."""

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
from support.blocks import LENS
from support.graph import DIAGNOSTICS, connect, endless, offer, stream_until, values, warnings
from support.streams import demo_start
from support.wire import CAMERA_INFO, DRIVERS, IMAGE

LIBCAER = DRIVERS["libcaer"]


def has_objects(masks):
    return bool(masks) and any(masks[-1].data)


@pytest.mark.parametrize("first_is_reliable", [True, False])
def test_masks_come_whatever_the_drivers_qos_and_whenever_it_starts(graph, first_is_reliable):
    diagnostics, masks = graph.listen("/diagnostics", DIAGNOSTICS), graph.listen("/evseg/masks")
    publishers = offer(graph, LIBCAER, first_is_reliable)
    graph.start()
    stream_until(graph, publishers, LIBCAER, endless(), lambda: has_objects(masks))

    for each in publishers.values():
        graph.node.destroy_publisher(each)
    graph.wait_until(lambda: "has no publisher" in warnings(diagnostics[-2:]))
    # It comes back with another message type too, and its clock restarted.
    driver = replace(LIBCAER, events_type="dvs_msgs/msg/EventArray", encoding="")
    publishers = offer(graph, driver, not first_is_reliable)

    def is_back():
        seen = values(diagnostics, "/evseg/synchronizer")
        is_fresh = "stale" not in warnings(diagnostics[-2:])
        return is_fresh and float(seen["event_rate_hz"]) and float(seen["frame_rate_hz"])

    stream_until(graph, publishers, driver, endless(), is_back)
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
    assert not any(each.detections for each in grasps)
    inference = values(diagnostics, "/evseg/inference")
    assert inference["provider"].endswith("ExecutionProvider")
    assert 0 < float(inference["work_p50_ms"]) <= float(inference["work_p99_ms"])
    assert "latency_p99_ms" in inference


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
