"""The `inference` node, which takes windows and publishes masks and grasps."""

import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from rclpy.node import Node

from evseg_ros.errors import EvsegError
from evseg_ros.health import Health, Problem
from evseg_ros.nodes.diagnostics import CountHistory
from evseg_ros.nodes.inputs import NodeInputs
from evseg_ros.nodes.mount import MountPublisher
from evseg_ros.nodes.outputs import Output
from evseg_ros.nodes.planner_server import PlannerServer
from evseg_ros.nodes.prompts import PromptTopics
from evseg_ros.output.messages import grasp_messages, overlay_message, pixel_messages
from evseg_ros.output.topics import RESULTS
from evseg_ros.pipeline import Perception, Pipeline, Result
from evseg_ros.sensor.drivers import live_events_topic
from evseg_ros.sensor.recordings import for_recording
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings
from evseg_ros.source_settings import SIM
from evseg_ros.windows.messages import WindowMessage

_STALE = "stale: no frames and no motion, so the last masks are held; turn frames on, or move"
_TIMED_WINDOWS = 120


def _events_topic(settings: Settings) -> str:
    if settings.is_replay:
        return for_recording(settings, Path(settings.source).expanduser()).events_topic
    return settings.events_topic if settings.source == "camera" else live_events_topic(settings)


class InferenceJob:
    """The work of the `inference` node. It runs the pipeline in a thread of its own."""

    def __init__(self, node: Node, settings: Settings) -> None:
        self._node, self._settings = node, settings
        self._outputs = {name: Output(node, name) for name in RESULTS}
        self._prompts = PromptTopics(node)
        # The pipeline runs outside the executor, which must keep receiving messages.
        self._pool = ThreadPoolExecutor(1)
        self._perception: Perception | None = None
        self._active: tuple[NodeInputs, Future[None]] | None = None
        self._planner = PlannerServer(node, settings)

    def close(self) -> None:
        self._planner.close()

    def configure(self) -> None:
        self._perception = Perception(self._settings, self._must_hurry)
        for reason in self._perception.passed_over:
            self._node.get_logger().warning(reason)
        self._node.get_logger().info(f"model loaded on {self._perception.provider}")

    def activate(self) -> None:
        assert self._perception
        rig = Rig(_events_topic(self._settings))
        # The simulated cell waits for the results, so there the results can wait for a late map.
        is_live = self._settings.source != SIM
        # The pipeline is made first, because it may refuse a file that the settings name.
        self._pipeline = Pipeline(
            self._settings, perception=self._perception, rig=rig, is_live=is_live
        )
        self._perception.drop_prompts()
        self._prompts.perception = self._perception
        self._problem: Problem | None = None
        self._windows = self._objects = 0
        self._count_history = CountHistory(0)
        # For each recent window, this holds its age when its masks were published and the time
        # spent on it, both in ms.
        self._times_ms: deque[tuple[float, float]] = deque(maxlen=_TIMED_WINDOWS)
        # These are the stamps of the windows whose grasps still wait for TF.
        self._waiting_stamps_ns: deque[int] = deque()
        self._newest_with_grasps: Result | None = None
        self._mount = MountPublisher(self._node, self._settings, rig.poses)
        inputs = NodeInputs(self._node, self._settings, rig)
        self._active = inputs, self._pool.submit(self._work, inputs)
        self._planner.requests.activate(self._pipeline.grasping)

    def deactivate(self) -> None:
        active, self._active, self._prompts.perception = self._active, None, None
        if active:
            self._mount.close()
            active[0].close()
            active[1].result()
            self._planner.requests.deactivate()

    def clean_up(self) -> None:
        self._perception = None

    def take(self, message: WindowMessage) -> None:
        if self._active:
            self._active[0].take(message)

    def raise_any_crash(self) -> None:
        self._planner.raise_any_crash()
        if self._active and self._active[1].done():
            self._active[1].result()

    def health(self) -> dict[str, Health]:
        assert self._active
        assert self._perception
        earlier, seconds = self._count_history.swap(self._windows)
        values: dict[str, object] = {
            "provider": self._perception.provider,
            "windows": self._windows,
            "window_rate_hz": round((self._windows - earlier) / seconds, 1),
            "objects": self._objects,
            "prompts_refused": self._prompts.refused,
        }
        # The deque is copied, because the inference thread appends to it.
        if times_ms := self._times_ms.copy():
            for name, times in zip(("latency", "work"), zip(*times_ms, strict=True), strict=True):
                ranked = sorted(times)
                for rank in (50, 99):
                    values[f"{name}_p{rank}_ms"] = round(ranked[len(ranked) * rank // 100], 1)
        problems = list(filter(None, (self._problem, self._prompts.problem)))
        return {
            "": self._active[0].health() | Health(problems, values),
            "grasps": self._grasp_health() | Health(self._pipeline.grasping.mount_problems, {}),
        }

    def _must_hurry(self) -> bool:
        """Says whether a window should go on without waiting for a late detection.

        A robot needs its masks on time. In simulated time, it is better to give the same masks as
        an offline run, so windows wait until the backlog starts to fill.
        """
        active, is_replay = self._active, self._node.get_parameter("use_sim_time").value
        return not (is_replay and active) or active[0].backlog.is_filling

    def _work(self, inputs: NodeInputs) -> None:
        while message := inputs.backlog.get():
            try:
                self._step(message)
            except EvsegError as error:
                self._problem = Problem("refused", str(error), is_fatal=True)

    def _step(self, message: WindowMessage) -> None:
        started = time.perf_counter()
        self._mount.camera_frame = message.window.frame_id
        publish_masks = partial(self._publish_masks, message)
        for with_grasps in self._pipeline.step(message.window, publish_masks):
            self._publish_grasps(with_grasps, self._waiting_stamps_ns.popleft())
        result, age_ms = self._newest_masks
        # The overlay does not wait for TF, so it shows the newest grasps that there are.
        if newest := self._newest_with_grasps:
            in_metres = "grasps", "best_grasp", "map", "situation"
            result = replace(result, **{name: getattr(newest, name) for name in in_metres})
        topic, draw = overlay_message(result, message.stamp_ns)
        self._outputs[topic].publish_if_subscribed(draw)
        self._problem = Problem("stale", _STALE) if result.stale else None
        self._windows, self._objects = self._windows + 1, len(result.objects)
        self._pipeline.perception.catch_up()
        self._times_ms.append((age_ms, 1000 * (time.perf_counter() - started)))

    def _publish_masks(self, message: WindowMessage, result: Result) -> None:
        self._prompts.note(message.stamp_ns, result)
        age_ms = (self._node.get_clock().now().nanoseconds - message.stamp_ns) / 1e6
        self._newest_masks = result, age_ms
        for topic, build in pixel_messages(result, message.stamp_ns):
            self._outputs[topic].publish_if_subscribed(build)
        self._waiting_stamps_ns.append(message.stamp_ns)

    def _publish_grasps(self, result: Result, stamp_ns: int) -> None:
        for topic, build in grasp_messages(result, stamp_ns, self._settings):
            self._outputs[topic].publish_if_subscribed(build)
        self._newest_with_grasps = result
        self._planner.note(result, stamp_ns)

    def _grasp_health(self) -> Health:
        health, result = self._pipeline.grasping.health, self._newest_with_grasps
        if result is None:
            return health
        has_other_cause = result.missing and not health.problems
        values: dict[str, object] = {
            "grasps": len(result.grasps),
            "map_points": len(result.map.points),
            "windows_waiting_for_tf": len(self._waiting_stamps_ns),
        }
        if not health.problems:
            values |= {f"object_{key}": text for key, text in result.reasons.items() if text}
        problems = [Problem("no grasp", result.missing)] if has_other_cause else []
        return health | Health(problems, values)
