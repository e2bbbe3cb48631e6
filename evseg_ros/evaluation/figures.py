"""Sums windows up into the figures that are reported."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evseg_ros.evaluation.scores import j_and_f_of_objects
from evseg_ros.evaluation.trials import Row
from evseg_ros.windows.window import WINDOW_US

Figures = dict[str, float]

# Each figure's heading and its digits, in the order of the tables.
ACCURACY = {
    "labelled_windows": ("Labelled windows", 0),
    "miou": ("mIoU", 3),
    "pixel_accuracy": ("Pixel accuracy", 3),
    "overlap_f": ("Overlap F", 3),
    "boundary_f": ("Boundary F", 3),
    "above_75": ("%75", 1),
    "j": ("J", 3),
    "f": ("F", 3),
    "j_and_f": ("J&F", 3),
    "id_switches": ("Id switches", 0),
}
GRASPS = {
    "grasps_found": ("% with a grasp", 1),
    "grasp_sideways_mm": ("Sideways, mm", 1),
    "grasp_height_mm": ("Height, mm", 1),
    "grasp_width_mm": ("Width, mm", 1),
    "grasp_yaw_degrees": ("Yaw, degrees", 1),
}
RUNNING = {
    "windows": ("Windows", 0),
    "windows_missed": ("Missed", 0),
    "events_per_s": ("Events/s", 0),
    "objects": ("Objects", 1),
    "new_ids_per_s": ("New ids/s", 2),
    "id_changes": ("Id changes", 0),
    "latency_p50_ms": ("Latency p50, ms", 1),
    "latency_p99_ms": ("p99, ms", 1),
}
FIGURES = ACCURACY | GRASPS | RUNNING

# A Dice score of 0.75.
_IOU_OF_75 = 0.6


def sum_up(sequences: Sequence[Sequence[Row]]) -> Figures:
    """A figure that the data cannot give is left out."""
    rows, figures = [row for sequence in sequences for row in sequence], {}

    def put(name: str, values: Sequence[Any], how: Callable[[Any], Any] = np.mean) -> None:
        if len(values):
            figures[name] = round(float(how(values)), 6)

    scores = [row.score for row in rows if row.score]
    ious = [iou for score in scores for iou in score.ious.values()]
    put("labelled_windows", scores, len)
    put("miou", ious)
    put("pixel_accuracy", [score.pixel_accuracy for score in scores])
    put("overlap_f", [score.overlap_f for score in scores])
    put("boundary_f", [score.boundary_f for score in scores if score.boundary_f is not None])
    put("above_75", [100 * (iou > _IOU_OF_75) for iou in ious])
    tracks = [
        track
        for sequence in sequences
        for track in j_and_f_of_objects(row.score for row in sequence if row.score)
    ]
    put("j", [j for j, _ in tracks])
    put("f", [f for _, f in tracks])
    put("j_and_f", tracks)
    if len(scores) > len(sequences):
        put("id_switches", [score.id_switches for score in scores], sum)

    errors = [each for score in scores for each in score.grasp_errors]
    put("grasps_found", [100 * bool(each) for each in errors])
    for index, name in enumerate(list(GRASPS)[1:]):
        put(name, [each[index] for each in errors if each], np.median)

    latencies_ms = [row.latency_ms for row in rows if row.latency_ms is not None]
    put("windows", rows, len)
    put("windows_missed", [row.latency_ms is None for row in rows], sum)
    put("events_per_s", [row.events * 1e6 / WINDOW_US for row in rows])
    put("objects", [row.objects for row in rows])
    put("new_ids_per_s", [row.new_ids * 1e6 / WINDOW_US for row in rows])
    put("id_changes", [row.id_changes for row in rows], sum)
    put("latency_p50_ms", latencies_ms, np.median)
    put("latency_p99_ms", latencies_ms, lambda values: np.percentile(values, 99))
    return figures
