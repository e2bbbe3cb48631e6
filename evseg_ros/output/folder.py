"""Writes one recording's results: masks, objects, a summary, a video and a bag."""

import json
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from evseg_ros.errors import EvsegError
from evseg_ros.files import whole_file, write_image
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.output.messages import grasp_messages, overlay_message, pixel_messages
from evseg_ros.output.overlay import draw_overlay
from evseg_ros.output.topics import RESULTS
from evseg_ros.pipeline import Pipeline, Result, SceneObject
from evseg_ros.sensor.bag_writer import BagWriter, new_bag
from evseg_ros.sensor.definitions import serialise
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US

FORMAT_VERSION = 1
VIDEO_NAME = "overlay.mp4"

_MASKS, _OBJECTS, _SUMMARY = "masks", "objects.jsonl", "summary.json"
_BAG = "bag"
_NAMESPACE = "/evseg"
_VIDEO_MIN_WIDTH = 640


def holds_results(folder: Path) -> bool:
    return any((folder / name).exists() for name in (_MASKS, _OBJECTS, _SUMMARY, VIDEO_NAME, _BAG))


def write_results(
    folder: Path, results: Iterable[Result], pipeline: Pipeline, *, video: bool, mcap: bool
) -> dict[str, Any]:
    """Returns the summary. If `results` fails partway, what came before is kept, marked as such.

    Earlier results in the folder are replaced only once there is a first new one.
    """
    writer, failure = None, None
    with ExitStack() as files:
        try:
            for result in results:
                writer = writer or _Writer(
                    folder, result, files, pipeline.settings, video=video, mcap=mcap
                )
                writer.write(result)
        except EvsegError as error:
            failure = error
    if writer is None:
        raise failure or EvsegError("holds no events or frames that fit the sensor")
    summary = {
        "format_version": FORMAT_VERSION,
        **asdict(pipeline.synchronizer.counters),
        "provider": pipeline.perception.provider,
        "latency_ms": {"p50": writer.latency_ms(0.5), "p99": writer.latency_ms(0.99)},
        "windows_with_grasps": writer.windows_with_grasps,
        "grasps_missing": writer.missing or None,
        "problems": [each.text for each in pipeline.stream_health.problems],
        "error": str(failure) if failure else None,
    }
    with whole_file(folder / _SUMMARY) as partial:
        partial.write_text(json.dumps(summary, indent=2) + "\n")
    if failure:
        raise failure
    return summary


class _Writer:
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
        for name in (_SUMMARY, _OBJECTS, VIDEO_NAME):
            (folder / name).unlink(missing_ok=True)
        self._masks = folder / _MASKS
        for earlier in filter(Path.exists, (self._masks, folder / _BAG)):
            shutil.rmtree(earlier)
        self._masks.mkdir(parents=True)
        objects = files.enter_context(whole_file(folder / _OBJECTS))
        self._objects = files.enter_context(objects.open("w"))
        # A histogram, which unlike a list does not grow with the recording.
        self._latencies_ms: Counter[float] = Counter()
        self.missing, self.windows_with_grasps = "", 0
        self._bag = files.enter_context(new_bag(folder / _BAG)) if mcap else None
        self._settings, self._logged_ns = settings, 0
        self._video = None
        if video:
            width, height = first.window.size
            self._scale = 1 if width >= _VIDEO_MIN_WIDTH else 2
            path = files.enter_context(whole_file(folder / VIDEO_NAME))
            size = width * self._scale, height * self._scale
            self._video = cv2.VideoWriter(
                str(path), cv2.VideoWriter.fourcc(*"mp4v"), 1e6 / WINDOW_US, size
            )
            files.callback(self._video.release)
            if not self._video.isOpened():
                raise EvsegError(f"{folder / VIDEO_NAME}: OpenCV cannot write an MPEG-4 video here")

    def write(self, result: Result) -> None:
        write_image(self._masks / f"{result.stamp_us}.png", result.masks)
        grasps = {each.id: _describe_grasp(each) for each in result.grasps}
        line = {
            "stamp_us": result.stamp_us,
            "stale": result.stale,
            "objects": [
                _describe(found, grasps.pop(found.id, None), result.reasons.get(found.id, ""))
                for found in result.objects
            ],
            "best": result.best_grasp.id if result.best_grasp else None,
            "held": [{"id": each, "grasp": grasp} for each, grasp in grasps.items()],
        }
        self.missing = result.missing
        self.windows_with_grasps += result.best_grasp is not None
        print(json.dumps(line), file=self._objects)
        self._latencies_ms[round(result.latency_ms, 2)] += 1
        if self._video:
            self._video.write(draw_overlay(result, self._scale))
        if self._bag:
            self._write_messages(self._bag, result)

    def _write_messages(self, bag: BagWriter, result: Result) -> None:
        stamp_ns = result.window.host_ns
        # A player sorts by this time, which must not turn back when the recording's clock does.
        self._logged_ns = max(stamp_ns, self._logged_ns + 1000 * WINDOW_US // 2)
        for topic, build in (
            *pixel_messages(result, stamp_ns),
            overlay_message(result, stamp_ns),
            *grasp_messages(result, stamp_ns, self._settings),
        ):
            kind = RESULTS[topic].type_name
            bag.write(f"{_NAMESPACE}/{topic}", kind, self._logged_ns, serialise(kind, build()))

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
    return {
        "frame": grasp.frame,
        "position": grasp.pose[:3, 3].round(5).tolist(),
        "orientation": [round(value, 6) for value in grasp.orientation],
        "width": round(grasp.width, 5),
        "opening": round(grasp.opening, 5),
        "top": round(grasp.top, 5),
        "score": round(grasp.score, 3),
        "reason": grasp.reason or None,
        "method": grasp.method,
        "age": round(grasp.age_ns / 1e9, 6),
        "covariance": grasp.covariance.ravel().round(10).tolist(),
    }
