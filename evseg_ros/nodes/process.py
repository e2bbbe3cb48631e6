"""Runs the nodes of one process."""

import gc
import signal
import threading

import cv2
import rclpy
from rclpy.signals import SignalHandlerOptions

from evseg_ros.errors import EvsegError
from evseg_ros.nodes.executor import LeanExecutor
from evseg_ros.nodes.inference import Inferring
from evseg_ros.nodes.managed import ManagedNode
from evseg_ros.nodes.parameters import parameter_files, settings_from_parameters
from evseg_ros.nodes.synchronizer import Synchronizing
from evseg_ros.settings import PerceptionSettings, SynchronizerSettings
from evseg_ros.settings_file import check_for_ros

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


def spin() -> int:
    # rclpy's own handlers would end the context while the inference thread still publishes.
    stopping = threading.Event()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: stopping.set())
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        for path in parameter_files():
            check_for_ros(path)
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
    synchronizer, inference = ManagedNode("synchronizer"), ManagedNode("inference")
    settings = settings_from_parameters(
        {synchronizer: SynchronizerSettings, inference: PerceptionSettings}
    )
    cv2.setNumThreads(settings.threads)
    nodes, inferring = [], None
    if settings.nodes == "synchronizer":
        inference.destroy_node()
    else:
        inferring = Inferring(inference, settings)
        inference.take_on(inferring)
        nodes.append(inference)
    if settings.nodes == "inference":
        synchronizer.destroy_node()
    else:
        hand_over = inferring.take if inferring else None
        synchronizer.take_on(Synchronizing(synchronizer, settings, hand_over))
        nodes.append(synchronizer)

    executor = LeanExecutor()
    try:
        for node in nodes:
            executor.add_node(node)
            if settings.autostart:
                node.start()
        # Or each full collection would go through all the libraries' objects, and delay a window.
        gc.freeze()
        while not stopping.is_set():
            executor.turn()
            if inferring:
                inferring.raise_any_crash()
    finally:
        for node in nodes:
            node.stop()
