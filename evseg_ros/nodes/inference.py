"""The `inference` node: windows in, masks and grasps out."""

import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from rclpy.node import Node

from evseg_ros.errors import EvsegError
from evseg_ros.health import Health, Problem
from evseg_ros.nodes.diagnostics import Lookback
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
    def __init__(self, node: Node, settings: Settings) -> None:
        self._node, self._settings = node, settings
        self._outputs = {name: Output(node, name) for name in RESULTS}
        self._prompts = PromptTopics(node)
        # The work runs outside the executor, which must keep receiving.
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
        # The simulated cell waits for the results, so they in turn can wait for a late map.
        is_live = self._settings.source != SIM
        # First, as it may refuse a file.
        self._pipeline = Pipeline(
            self._settings, perception=self._perception, rig=rig, is_live=is_live
        )
        self._perception.drop_prompts()
        self._prompts.perception = self._perception
        self._problem: Problem | None = None
        self._windows = self._objects = 0
        self._lookback = Lookback(0)
        # Of recent windows, in ms: their age as they were published, and the work on them.
        self._times_ms: deque[tuple[float, float]] = deque(maxlen=_TIMED_WINDOWS)
        # Of the windows that still wait for TF.
        self._stamps_ns: deque[int] = deque()
        self._located: Result | None = None
        self._mount = MountPublisher(self._node, self._settings, rig.poses)
        intake = NodeInputs(self._node, self._settings, rig)
        self._active = intake, self._pool.submit(self._work, intake)
        self._planner.answering.activate(self._pipeline.grasping)

    def deactivate(self) -> None:
        active, self._active, self._prompts.perception = self._active, None, None
        if active:
            self._mount.close()
            active[0].close()
            active[1].result()
            self._planner.answering.deactivate()

    def clean_up(self) -> None:
        self._perception = None

    def take(self, parcel: WindowMessage) -> None:
        if self._active:
            self._active[0].take(parcel)

    def raise_any_crash(self) -> None:
        self._planner.raise_any_crash()
        if self._active and self._active[1].done():
            self._active[1].result()

    def health(self) -> dict[str, Health]:
        assert self._active
        assert self._perception
        earlier, seconds = self._lookback.swap(self._windows)
        values: dict[str, object] = {
            "provider": self._perception.provider,
            "windows": self._windows,
            "window_rate_hz": round((self._windows - earlier) / seconds, 1),
            "objects": self._objects,
            "prompts_refused": self._prompts.refused,
        }
        # A copy, because the other thread appends.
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
        """A robot needs its masks on time. A replay should rather give those of an offline run."""
        active, is_replay = self._active, self._node.get_parameter("use_sim_time").value
        return not (is_replay and active) or active[0].backlog.is_filling

    def _work(self, intake: NodeInputs) -> None:
        while parcel := intake.backlog.get():
            try:
                self._step(parcel)
            except EvsegError as error:
                self._problem = Problem("refused", str(error), is_fatal=True)

    def _step(self, parcel: WindowMessage) -> None:
        started = time.perf_counter()
        self._mount.camera_frame = parcel.window.frame_id
        for located in self._pipeline.step(parcel.window, partial(self._publish_masks, parcel)):
            self._publish_grasps(located, self._stamps_ns.popleft())
        result, age_ms = self._newest
        # The overlay does not wait for TF, so it shows the newest grasps that there are.
        if newest := self._located:
            in_metres = "grasps", "best_grasp", "map", "situation"
            result = replace(result, **{name: getattr(newest, name) for name in in_metres})
        topic, draw = overlay_message(result, parcel.stamp_ns)
        self._outputs[topic].offer(draw)
        self._problem = Problem("stale", _STALE) if result.stale else None
        self._windows, self._objects = self._windows + 1, len(result.objects)
        self._pipeline.perception.catch_up()
        self._times_ms.append((age_ms, 1000 * (time.perf_counter() - started)))

    def _publish_masks(self, parcel: WindowMessage, result: Result) -> None:
        self._prompts.note(parcel.stamp_ns, result)
        self._newest = result, (self._node.get_clock().now().nanoseconds - parcel.stamp_ns) / 1e6
        for topic, build in pixel_messages(result, parcel.stamp_ns):
            self._outputs[topic].offer(build)
        self._stamps_ns.append(parcel.stamp_ns)

    def _publish_grasps(self, result: Result, stamp_ns: int) -> None:
        for topic, build in grasp_messages(result, stamp_ns, self._settings):
            self._outputs[topic].offer(build)
        self._located = result
        self._planner.note(result, stamp_ns)

    def _grasp_health(self) -> Health:
        health, result = self._pipeline.grasping.health, self._located
        if result is None:
            return health
        is_news = result.missing and not health.problems
        values: dict[str, object] = {
            "grasps": len(result.grasps),
            "map_points": len(result.map.points),
            "windows_waiting_for_tf": len(self._stamps_ns),
        }
        if not health.problems:
            values |= {f"object_{key}": text for key, text in result.reasons.items() if text}
        return health | Health([Problem("no grasp", result.missing)] if is_news else [], values)
