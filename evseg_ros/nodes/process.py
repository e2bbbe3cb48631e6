"""Creates the nodes of one process, and spins them until the process is told to stop."""

import gc
import threading
from contextlib import ExitStack, closing

import cv2
from rclpy.parameter import Parameter

from evseg_ros.nodes.executor import LeanExecutor
from evseg_ros.nodes.inference import InferenceJob
from evseg_ros.nodes.managed import ManagedNode
from evseg_ros.nodes.parameters import settings_from_parameters
from evseg_ros.nodes.synchronizer import SynchronizerJob
from evseg_ros.ros.context import ros_context
from evseg_ros.settings import PerceptionSettings, SynchronizerSettings
from evseg_ros.source_settings import SIM


def spin() -> int:
    with ros_context() as stopping:
        _spin_until(stopping)
    return 0


def _spin_until(stopping: threading.Event) -> None:
    synchronizer, inference = ManagedNode("synchronizer"), ManagedNode("inference")
    settings = settings_from_parameters(
        {synchronizer: SynchronizerSettings, inference: PerceptionSettings},
        inference.get_logger().warning,
    )
    if settings.source == SIM:
        for node in (synchronizer, inference):
            node.set_parameters([Parameter("use_sim_time", value=True)])
    cv2.setNumThreads(settings.threads)
    with ExitStack() as started:
        nodes, inference_job = [], None
        if settings.nodes == "synchronizer":
            inference.destroy_node()
        else:
            inference_job = started.enter_context(closing(InferenceJob(inference, settings)))
            inference.set_job(inference_job)
            nodes.append(inference)
        if settings.nodes == "inference":
            synchronizer.destroy_node()
        else:
            to_inference = inference_job.take if inference_job else None
            synchronizer.set_job(SynchronizerJob(synchronizer, settings, to_inference))
            nodes.append(synchronizer)
        _run(nodes, inference_job, stopping, autostart=settings.autostart)


def _run(
    nodes: list[ManagedNode],
    inference_job: InferenceJob | None,
    stopping: threading.Event,
    *,
    autostart: bool,
) -> None:
    executor = LeanExecutor()
    try:
        for node in nodes:
            executor.add_node(node)
            if autostart:
                node.start()
        # Without this, each full garbage collection would go through all the libraries' objects,
        # and delay a window.
        gc.freeze()
        while not stopping.is_set():
            executor.turn()
            if inference_job:
                inference_job.raise_any_crash()
    finally:
        for node in nodes:
            node.stop()
