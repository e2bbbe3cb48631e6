"""Tests `grasp_seg` in a process of its own, over real DDS."""

from itertools import islice, pairwise

import numpy as np
import pytest

from support.optional import require

require("rclpy")
require("vision_msgs")
require("event_camera_msgs")

from geometry_msgs.msg import Point
from rclpy.duration import Duration
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from evseg_ros.cli.main import main
from evseg_ros.pipeline import Pipeline
from evseg_ros.resources import DEMO_SCAN, shipped_file
from evseg_ros.sensor.data import EventBatch
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.sensor.rig import Rig
from evseg_ros.windows.synchronizer import Synchronizer
from matching import matching_id
from support.graph import (
    DIAGNOSTICS,
    connect,
    mask_message,
    message_type,
    pixels,
    play,
    stamp_ns,
    warnings,
)
from support.streams import demo_start, read_results
from support.tabletop import Tabletop, filmed, moving
from support.wire import DRIVERS, IMAGE, write_bag

DETECTIONS = "vision_msgs/msg/Detection2DArray"


@pytest.mark.parametrize("wire_format", DRIVERS)
def test_a_subscriber_gets_what_evseg_run_gives(graph, tmp_path, wire_format):
    driver, items = DRIVERS[wire_format], demo_start()
    main(["run", str(write_bag(tmp_path / "bag", driver, items)), "--out", str(tmp_path / "out")])
    lines, expected = read_results(tmp_path / "out" / "bag")

    masks = graph.listen("/evseg/masks")
    centroids, detections = (
        graph.listen(f"/evseg/{name}", DETECTIONS) for name in ("centroids", "detections")
    )
    # The node's clock stands still, so a pause of this process is not a silent driver.
    graph.start(driver=driver.name, use_sim_time="true")
    play(graph, connect(graph, driver), driver, items, masks)
    clock, now = graph.publisher("/clock", "rosgraph_msgs/msg/Clock"), Time(seconds=1)
    while len(masks) < len(lines):
        now += Duration(nanoseconds=25_000_000)
        clock.publish(Clock(clock=now.to_msg()))
        graph.spin_for(0.1)
        assert now < Time(seconds=10), graph.log
    graph.wait_until(lambda: min(len(centroids), len(detections)) >= len(lines))

    assert lines[-1]["objects"]
    for line, truth, mask, grasps, boxes in zip(
        lines, expected, masks, centroids, detections, strict=False
    ):
        assert mask.encoding == "mono16"
        assert np.array_equal(pixels(mask, np.uint16), truth)
        assert mask.header == grasps.header == boxes.header
        assert mask.header.frame_id == (driver.frame_id or "event_camera")
        for described, grasp, box in zip(
            line["objects"], grasps.detections, boxes.detections, strict=True
        ):
            assert grasp.id == box.id == str(described["id"])
            centre, wanted = grasp.bbox.center, described["grasp_px"]
            found = centre.position.x, centre.position.y, centre.theta, grasp.bbox.size_x
            assert found == pytest.approx(
                (*wanted["point"], wanted["angle"], wanted["width"]), abs=0.01
            )
            assert box.bbox.size_x == np.ptp(np.nonzero(truth == described["id"])[1]) + 1
            assert box.results[0].hypothesis.score == pytest.approx(described["score"], abs=0.001)


def test_bad_messages_and_silence_are_survived_and_reported(graph):
    driver = DRIVERS["libcaer"]
    events_only = [item for item in demo_start() if isinstance(item, EventBatch)]
    masks, diagnostics = graph.listen("/evseg/masks"), graph.listen("/diagnostics", DIAGNOSTICS)
    graph.start()
    publishers = connect(graph, driver)
    topic, _, raw = driver.message(events_only[0])
    publishers[topic].publish(raw.replace(b"libcaer", b"libcafe"))
    graph.wait_until(lambda: "libcafe" in warnings(diagnostics))

    for item in events_only:
        publishers[topic].publish(driver.message(item)[2])
        graph.spin_for(0.01)
    graph.wait_until(lambda: len(masks) > 30 and "stale" in warnings(diagnostics))
    assert pixels(masks[-1], np.uint16).any()
    assert masks[-1].data == masks[-2].data
    assert all(stamp_ns(a) < stamp_ns(b) for a, b in pairwise(masks))
    # The sensor's clock is in 1970.
    assert abs(graph.node.get_clock().now().nanoseconds - stamp_ns(masks[0])) < 60e9


def test_the_demo_source_publishes_every_topic_and_stops_cleanly(graph):
    names = "masks", "overlay", "event_frame", "voxel_grid"
    topics = [graph.listen(f"/cell/{name}") for name in names]
    graph.start("-r", "__ns:=/cell", source="demo")

    def complete_stamps():
        return set.intersection(*({stamp_ns(message) for message in topic} for topic in topics))

    graph.wait_until(lambda: len(complete_stamps()) > 3)
    stamp = max(complete_stamps())
    graph.wait_until(lambda: {"synchronizer", "inference"} <= set(graph.node.get_node_names()))
    assert graph.interrupt() == 0
    assert "Traceback" not in graph.log

    mask, overlay, event_frame, voxel_grid = (
        next(m for m in topic if stamp_ns(m) == stamp) for topic in topics
    )
    assert [m.encoding for m in (overlay, event_frame, voxel_grid)] == ["bgr8", "32FC2", "32FC5"]
    assert pixels(mask, np.uint16).shape == pixels(overlay, np.uint8).shape[:2] == (260, 346)
    counts = pixels(event_frame, np.float32).transpose(2, 0, 1)
    np.testing.assert_allclose(
        pixels(voxel_grid, np.float32).sum(axis=2), counts[1] - counts[0], atol=1e-3
    )
    windows = Pipeline().synchronizer.cut(Rig().sift(read_recording(shipped_file(DEMO_SCAN))))
    assert any(np.array_equal(window.event_frame, counts) for window in windows)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"score_treshold": 0.5}, "did you mean score_threshold"),
        ({"driver": "prophesee"}, "setting driver"),
        ({"events_topic": "left-eye/events"}, "'left-eye/events' is not a valid name"),
        ({"max_objects": 0}, "setting max_objects = 0"),
        ({"model": "absent.onnx"}, "absent.onnx"),
        ({"calibration_file": "absent.yaml"}, "absent.yaml"),
        ({"source": "absent.aedat4"}, "absent.aedat4"),
    ],
)
def test_a_bad_parameter_stops_the_start_by_name(graph, parameters, cause):
    graph.start(**parameters)
    assert graph.process.wait(40) == 1
    assert cause in graph.log
    assert "Traceback" not in graph.log


def test_the_tracker_obeys_each_kind_of_prompt(graph):
    driver, table = DRIVERS["dv"], Tabletop([moving(60, 70, 5), moving(110, 180, 5, look=1)])
    items = iter(filmed(table, 30))
    masks, diagnostics = graph.listen("/evseg/masks"), graph.listen("/diagnostics", DIAGNOSTICS)
    kinds = {
        "mask": IMAGE,
        "click": "geometry_msgs/msg/PointStamped",
        "remove": "std_msgs/msg/UInt16",
        "reset": "std_msgs/msg/Empty",
    }
    prompts = {name: graph.publisher(f"/evseg/prompt/{name}", kind) for name, kind in kinds.items()}
    graph.start(driver="dv", mode="egmm", auto_seed="false", use_sim_time="true")
    publishers = connect(graph, driver)
    graph.wait_until(
        lambda: all(publisher.get_subscription_count() for publisher in prompts.values())
    )
    mirror = Synchronizer(live=True)

    def labels_after(windows):
        graph.spin_for(0.5)
        play(graph, publishers, driver, islice(items, 2 * windows), masks, mirror)
        return pixels(masks[-1], np.uint16)

    def send(name, **fields):
        prompts[name].publish(message_type(kinds[name])(**fields))

    assert not labels_after(12).any()
    early = masks[1].header
    prompts["mask"].publish(mask_message(stamp_ns(masks[1]), (table.truth(1) == 1) * np.uint8(9)))
    send("click", header=early, point=Point(x=120.0, y=180.0))
    labels = labels_after(4)
    truth = table.truth(len(masks) - 1)
    clicked = matching_id(truth == 2, labels)
    assert (matching_id(truth == 1, labels), len({0, 9, clicked})) == (9, 3)

    send("remove", data=9)
    assert set(np.unique(labels_after(3))) == {0, clicked}
    send("reset")
    assert not labels_after(3).any()

    send("remove", data=77)
    labels_after(2)
    graph.wait_until(lambda: "prompt refused: no object with id 77" in graph.log)
    clock = graph.publisher("/clock", "rosgraph_msgs/msg/Clock")
    graph.wait_until(clock.get_subscription_count)
    graph.spin_for(0.5)
    clock.publish(Clock(clock=Time(seconds=2).to_msg()))
    graph.wait_until(lambda: "id 77" in warnings(diagnostics))
    assert graph.log.count("id 77") == 1
