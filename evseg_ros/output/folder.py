"""Writes one recording's results: masks, objects, a summary, a video and a bag."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.files import encode_labels, uninterrupted, whole_file, write_encoded_image
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.output.messages import grasp_messages, overlay_message, pixel_messages
from evseg_ros.output.overlay import draw_overlay
from evseg_ros.output.ownership import (
    BAG,
    INCOMPLETE,
    MASKS,
    NAMESPACE,
    OBJECTS,
    SUMMARY,
    VIDEO,
    own_results,
    promote_results,
    remove_results,
)
from evseg_ros.output.topics import RESULTS
from evseg_ros.output.video import new_video
from evseg_ros.pipeline import Pipeline, Result, SceneObject
from evseg_ros.sensor.bag_writer import BagWriter, new_bag
from evseg_ros.sensor.definitions import serialise
from evseg_ros.sensor.poses import quaternion_of
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US

FORMAT_VERSION = 1

_VIDEO_MIN_WIDTH = 640


def optional_files(*, video: bool, mcap: bool) -> list[str]:
    return [VIDEO] * video + [BAG] * mcap


def write_results(
    folder: Path,
    results: Iterable[Result],
    pipeline: Pipeline,
    notices: Sequence[str] = (),
    *,
    video: bool,
    mcap: bool,
) -> dict[str, Any]:
    """Writes the results into the folder, and returns the summary.

    The summary includes the `notices` that have gathered by the end. If `results` fails or is
    interrupted partway, what came before is kept. Earlier results in the folder are replaced only
    once the new ones are complete.
    """
    has_earlier_results = bool(own_results(folder))
    target = folder / INCOMPLETE if has_earlier_results else folder
    writer: _Writer | None = None
    failure: EvsegError | KeyboardInterrupt | None = None
    with ExitStack() as files:
        try:
            for result in results:
                writer = writer or _Writer(
                    target, result, files, pipeline.settings, video=video, mcap=mcap
                )
                writer.write(result)
        except (EvsegError, KeyboardInterrupt) as error:
            failure = error
    if writer is None or isinstance(failure, KeyboardInterrupt):
        raise failure or EvsegError("holds no events or frames that fit the sensor")
    problems = pipeline.stream_health.problems + pipeline.grasping.mount_problems
    summary = {
        "format_version": FORMAT_VERSION,
        **asdict(pipeline.synchronizer.counters),
        "provider": pipeline.perception.provider,
        "latency_ms": {"p50": writer.latency_ms(0.5), "p99": writer.latency_ms(0.99)},
        "windows_with_grasps": writer.windows_with_grasps,
        "grasps_missing": writer.missing or None,
        "problems": [*notices, *(problem.text for problem in problems)],
        "error": str(failure) if failure else None,
        "files": optional_files(video=video, mcap=mcap),
    }
    with whole_file(target / SUMMARY) as partial:
        partial.write_text(json.dumps(summary, indent=2) + "\n")
    if failure and has_earlier_results:
        raise EvsegError(f"{failure}; the earlier results stay, and the new ones are in {target}")
    if failure:
        raise failure
    if has_earlier_results:
        promote_results(folder)
    return summary


class _Writer:
    """The open files of one run, to which each window's result is added."""

    def __init__(
        self,
        folder: Path,
        first: Result,
        files: ExitStack,
        settings: Settings,
        *,
        video: bool,
        mcap: bool,
    ) -> None:
        remove_results(folder)
        self._masks = folder / MASKS
        self._masks.mkdir(parents=True, exist_ok=True)
        # Latencies are kept as a histogram, which unlike a list does not grow with the recording.
        self._latencies_ms: Counter[float] = Counter()
        self.missing, self.windows_with_grasps = "", 0
        self._bag = files.enter_context(new_bag(folder / BAG)) if mcap else None
        self._settings, self._logged_ns = settings, 0
        self._add_to_video = None
        if video:
            width, height = first.window.size
            self._scale = 1 if width >= _VIDEO_MIN_WIDTH else 2
            size = width * self._scale, height * self._scale
            self._add_to_video = files.enter_context(new_video(folder / VIDEO, size))
        self._objects = files.enter_context((folder / OBJECTS).open("xb"))
        self._encoded: tuple[Array, bytes] | None = None

    def write(self, result: Result) -> None:
        grasps = {grasp.id: _describe_grasp(grasp) for grasp in result.grasps}
        line = {
            "stamp_us": result.stamp_us,
            "stale": result.stale,
            "objects": [
                _describe(found, grasps.pop(found.id, None), result.reasons.get(found.id, ""))
                for found in result.objects
            ],
            "best": result.best_grasp.id if result.best_grasp else None,
            "held": [{"id": object_id, "grasp": grasp} for object_id, grasp in grasps.items()],
        }
        self.missing = result.missing
        self.windows_with_grasps += result.best_grasp is not None
        self._latencies_ms[round(result.latency_ms, 2)] += 1
        # While nothing moves, the pipeline returns the same array again, so its PNG is reused.
        if not (self._encoded and self._encoded[0] is result.masks):
            self._encoded = result.masks, encode_labels(result.masks)
        with uninterrupted():
            # The line is written before the mask, because the line is what marks the mask file as
            # ours. pydantic encodes it, as the json module takes five times as long over the
            # floats.
            self._objects.write(to_json(line) + b"\n")
            # Each line is flushed at once, so that even a killed run keeps its lines.
            self._objects.flush()
            write_encoded_image(self._masks / f"{result.stamp_us}.png", self._encoded[1])
            if self._add_to_video:
                self._add_to_video(draw_overlay(result, self._scale))
            if self._bag:
                self._write_messages(self._bag, result)

    def _write_messages(self, bag: BagWriter, result: Result) -> None:
        stamp_ns = result.window.host_ns
        # A bag player sorts messages by this time, so it must not go back when the recording's
        # clock does.
        self._logged_ns = max(stamp_ns, self._logged_ns + 1000 * WINDOW_US // 2)
        for topic, build in (
            *pixel_messages(result, stamp_ns),
            overlay_message(result, stamp_ns),
            *grasp_messages(result, stamp_ns, self._settings),
        ):
            kind = RESULTS[topic].type_name
            bag.write(f"{NAMESPACE}/{topic}", kind, self._logged_ns, serialise(kind, build()))

    def latency_ms(self, quantile: float) -> float:
        values, counts = np.array(sorted(self._latencies_ms.items())).T
        return float(values[np.searchsorted(np.cumsum(counts), quantile * counts.sum())])


def _describe(
    scene_object: SceneObject, in_metres: dict[str, Any] | None, reason: str
) -> dict[str, Any]:
    outline, grasp = scene_object.outline, scene_object.outline.grasp
    return {
        "id": scene_object.id,
        "score": round(scene_object.score, 3),
        **({"class": scene_object.class_name} if scene_object.class_name else {}),
        "area": outline.area,
        "centroid": [round(value, 2) for value in outline.centroid],
        "grasp_px": {
            "point": [round(value, 2) for value in grasp.point],
            "angle": round(grasp.angle, 4),
            "width": round(grasp.width, 2),
        },
        "grasp": in_metres,
        "reason": reason or None,
    }


def _describe_grasp(grasp: Grasp) -> dict[str, Any]:
    position, orientation, covariance = _rounded(grasp.pose.tobytes(), grasp.covariance.tobytes())
    return {
        "frame": grasp.frame,
        "position": position,
        "orientation": orientation,
        "width": round(grasp.width, 5),
        "opening": round(grasp.opening, 5),
        "top": round(grasp.top, 5),
        "score": round(grasp.score, 3),
        "reason": grasp.reason or None,
        "method": grasp.method,
        "tool": grasp.tool,
        "age": round(grasp.age_ns / 1e9, 6),
        "covariance": covariance,
    }


@lru_cache(maxsize=256)
def _rounded(pose: bytes, covariance: bytes) -> tuple[list[float], list[float], list[float]]:
    """Returns the position, orientation and covariance, which change only with the map.

    It takes the bytes of the float64 arrays, because arrays cannot be the keys of a cache.
    """
    matrix = np.frombuffer(pose).reshape(4, 4)
    orientation = [round(value, 6) for value in quaternion_of(matrix)]
    return (
        matrix[:3, 3].round(5).tolist(),
        orientation,
        np.frombuffer(covariance).round(10).tolist(),
    )
