"""Examines the live ROS graph for `evseg doctor`."""

import os
import time
from contextlib import closing

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.logging import LoggingSeverity
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions

from evseg_ros.health import Health, Problem
from evseg_ros.nodes import diagnostics
from evseg_ros.nodes.driver import DriverSource, event_topics
from evseg_ros.nodes.inputs import NodeInputs
from evseg_ros.nodes.sources import SILENCE_TIMEOUT_S
from evseg_ros.pipeline import GraspStage, Result
from evseg_ros.sensor.drivers import launch_advice, live_events_topic, setting_for_topic
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings
from evseg_ros.windows.messages import WindowMessage


def inspect_graph(settings: Settings) -> dict[str, Health]:
    """Returns the diagnostics of this package's running nodes, by name.

    If none are running, it listens to the driver itself, and reports what the nodes would report.
    """
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = rclpy.create_node("evseg_doctor", namespace="evseg")
        node.get_logger().set_level(LoggingSeverity.ERROR)
        reports = _ask_our_nodes(node)
        graph: dict[str, object] = {
            "ros_domain_id": os.environ.get("ROS_DOMAIN_ID", "0"),
            "middleware": rclpy.get_rmw_implementation_identifier(),
            "event_topics": ", ".join(event_topics(node)) or "none",
            "evseg_nodes": "running" if reports else "none",
        }
        return {"Graph": Health([], graph)} | (reports or _listen_to_drivers(node, settings))
    finally:
        rclpy.shutdown()


def _ask_our_nodes(node: Node) -> dict[str, Health]:
    reports: dict[str, Health] = {}

    def receive(message: DiagnosticArray) -> None:
        for status in message.status:
            if status.hardware_id == diagnostics.HARDWARE_ID:
                is_ok, is_fatal = (
                    status.level == level for level in (DiagnosticStatus.OK, DiagnosticStatus.ERROR)
                )
                texts = [] if is_ok else status.message.split(diagnostics.SEPARATOR)
                reports[status.name] = Health(
                    [Problem(text, text, is_fatal) for text in texts],
                    {pair.key: pair.value for pair in status.values},
                )

    subscription = node.create_subscription(DiagnosticArray, diagnostics.TOPIC, receive, 50)
    _spin_for(node, SILENCE_TIMEOUT_S + diagnostics.PERIOD_S)
    node.destroy_subscription(subscription)
    return dict(sorted(reports.items()))


def _listen_to_drivers(node: Node, settings: Settings) -> dict[str, Health]:
    if node.count_publishers("/clock"):
        node.set_parameters([Parameter("use_sim_time", value=True)])
    wanted, found = node.resolve_topic_name(live_events_topic(settings)), event_topics(node)
    if settings.events_topic or wanted in found or not found:
        return {wanted: _listen(node, settings)}
    return {
        topic: Health([Problem("topic", f"to use this camera, {launch_advice(topic)}")], {})
        | _listen(node, settings.model_copy(update=setting_for_topic(topic)))
        for topic in found
    }


def _listen(node: Node, settings: Settings) -> Health:
    rig = Rig(live_events_topic(settings))
    settings = settings.model_copy(update={"source": "", "nodes": "both"})
    grasping = GraspStage(settings, rig)

    def take(message: WindowMessage) -> None:
        rig.calibration = message.calibration
        list(grasping.push(Result.empty(message.window)))

    source = DriverSource(node, settings, take)
    with closing(source), closing(NodeInputs(node, settings, rig)):
        _spin_for(node, SILENCE_TIMEOUT_S)
        return source.health() | grasping.health


def _spin_for(node: Node, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        rclpy.spin_once(node, timeout_sec=0.1)
