"""Compares a bag that is played through the live node with the same bag processed offline."""

import json

from support.optional import require

require("rclpy")
require("vision_msgs")
require("event_camera_msgs")

from rclpy.serialization import deserialize_message
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from evseg_ros.cli.main import main
from evseg_ros.offline.simulation.sensor.driver_bags import DriverBag
from evseg_ros.output.topics import RESULTS
from evseg_ros.sensor.bag_writer import new_bag
from evseg_ros.sensor.bags import Bag
from evseg_ros.sensor.messages import MessageDecoder
from evseg_ros.windows.synchronizer import Synchronizer
from support.blocks import received_us, robot_stream
from support.graph import connect, message_type
from support.tabletop import Tabletop, filmed, moving, stamp_of
from support.wire import DRIVERS, IMAGE, write_bag


def test_a_replay_in_sim_time_scores_as_the_offline_run_does(graph, tmp_path):
    table, source = Tabletop([moving(80, 80, 2), moving(220, 170, 2, look=1)]), tmp_path / "source"
    with new_bag(source) as writer:
        bag = DriverBag(writer, "libcaer")
        for item in filmed(table, 22):
            bag.write(item)
        for index in range(20):
            bag.write_truth(stamp_of(index), table.truth(index))

    recorded, clock = [], graph.publisher("/clock", "rosgraph_msgs/msg/Clock")
    graph.node.create_subscription(
        message_type(IMAGE), "/evseg/masks", recorded.append, 99, raw=True
    )
    graph.start(use_sim_time="true")
    publishers = connect(graph, DRIVERS["libcaer"])
    graph.wait_until(clock.get_subscription_count)
    mirror, decoder, due, bag = Synchronizer(live=True), MessageDecoder(5_000), 0, Bag(source)
    for topic, received_ns, raw in bag.messages(publishers):
        clock.publish(Clock(clock=Time(nanoseconds=received_ns).to_msg()))
        graph.spin_for(0.03)
        publishers[topic].publish(raw)
        due += len(list(mirror.push(decoder.decode(raw, bag.types[topic], received_ns))))
        graph.wait_until(lambda due=due: len(recorded) >= due)
    with new_bag(tmp_path / "live") as writer:
        for index, raw in enumerate(recorded):
            writer.write("/evseg/masks", IMAGE, received_ns + index, raw)

    figures = []
    for name, more in (("a", []), ("b", ["--masks-from", str(tmp_path / "live")])):
        assert main(["evaluate", str(source), "--out", str(tmp_path / name), *more]) == 0
        overall = json.loads((tmp_path / name / "report.json").read_text())["models"][0]["overall"]
        kept = "labelled_windows", "miou", "boundary_f", "j_and_f", "id_switches", "windows_missed"
        figures.append([overall[key] for key in kept])
    assert figures[0] == figures[1]
    assert figures[0][0] == 20


def test_ros_reads_every_message_of_the_bag_that_run_writes(tmp_path):
    source = write_bag(tmp_path / "in", DRIVERS["dvs"], robot_stream(), received_us=received_us)
    assert main(["run", str(source), "--out", str(tmp_path / "out"), "--mcap"]) == 0
    bag, last = Bag(tmp_path / "out" / "in" / "bag"), {}
    for topic, _, raw in bag.messages(bag.types):
        last[topic.removeprefix("/evseg/")] = deserialize_message(
            raw, message_type(bag.types[topic])
        )
    assert last.keys() == RESULTS.keys()
    assert len(last["grasps"].detections) == len(last["detections"].detections) == 2
    assert last["masks"].header.stamp == last["grasps"].header.stamp
    clear, *markers = last["markers"].markers
    assert clear.action == clear.DELETEALL
    kinds = {marker.ns: marker.type for marker in markers}
    assert (kinds["fingers"], kinds["labels"]) == (clear.LINE_STRIP, clear.TEXT_VIEW_FACING)
    assert last["points"].width > 0
