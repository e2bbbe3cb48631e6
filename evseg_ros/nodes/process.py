"""Runs both nodes in one process."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from evseg_ros.errors import EvsegError
from evseg_ros.nodes.backlog import Backlog
from evseg_ros.nodes.inference import InferenceNode
from evseg_ros.nodes.parameters import settings_from_parameters
from evseg_ros.nodes.synchronizer import SynchronizerNode
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import PerceptionSettings, SynchronizerSettings

_SIGNAL_CHECK_S = 0.2
_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


def spin() -> int:
    # rclpy's own handlers would end the context while the inference thread still publishes.
    stopping = threading.Event()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: stopping.set())
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise EvsegError(f"ROS could not start: {error}") from error
    try:
        _spin_until(stopping)
    finally:
        rclpy.shutdown()
        # Python drops its handlers as it exits, and launch may repeat the terminal's signal.
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
    return 0


def _spin_until(stopping: threading.Event) -> None:
    synchronizer, inference = (
        rclpy.create_node(
            name, namespace="evseg", automatically_declare_parameters_from_overrides=True
        )
        for name in ("synchronizer", "inference")
    )
    settings = settings_from_parameters(
        {synchronizer: SynchronizerSettings, inference: PerceptionSettings}
    )
    cv2.setNumThreads(settings.threads)
    backlog, rig = Backlog(), Rig()
    worker = InferenceNode(inference, settings, backlog, rig)
    SynchronizerNode(synchronizer, settings, backlog, rig)
    executor = SingleThreadedExecutor()
    executor.add_node(synchronizer)
    executor.add_node(inference)
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(worker.work)
        try:
            while not stopping.is_set() and not working.done():
                executor.spin_once(_SIGNAL_CHECK_S)
        finally:
            backlog.close()
        working.result()
