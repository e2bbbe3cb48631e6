"""Defines the figures that a report shows, and computes them from the windows' rows."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from evseg_ros.offline.evaluation.case_runs import WindowRow
from evseg_ros.offline.evaluation.scores import j_and_f_of_objects
from evseg_ros.windows.window import WINDOW_US

Figures = dict[str, float]


class Figure(NamedTuple):
    """The definition of one reported figure.

    `gain` is the smallest change that counts as better. It is negative where lower is better, and 0
    where no change is better or worse.
    """

    heading: str
    digits: int
    meaning: str
    gain: float = 0

    def show(self, value: float) -> str:
        return f"{value:,.{self.digits}f}"

    def difference(self, first: float, second: float) -> float:
        """Subtracts the values as they are shown, so that a table adds up."""
        return round(round(first, self.digits) - round(second, self.digits), self.digits)

    def change(self, first: float, second: float) -> str:
        """Says whether the first is `better` or `worse`, or nothing if the two are close."""
        difference = self.difference(first, second)
        if not self.gain or abs(difference) < abs(self.gain):
            return ""
        return "better" if difference * self.gain > 0 else "worse"


# The figures are in the order of the tables.
ACCURACY = {
    "labelled_windows": Figure(
        "Labelled windows", 0, "The number of windows that have true masks."
    ),
    "miou": Figure(
        "mIoU",
        3,
        "The mean IoU of the true objects with their matches, where 1 is perfect. A missed object"
        " scores 0, and false objects cost nothing.",
        0.01,
    ),
    "pixel_accuracy": Figure(
        "Pixel accuracy",
        3,
        "The share of pixels that have the right object, or are rightly background. It is high "
        "whenever objects are small.",
        0.01,
    ),
    "overlap_f": Figure(
        "Overlap F",
        3,
        "The F score of the objects' pixels, where 1 is perfect. Both missed and false objects "
        "lower it.",
        0.01,
    ),
    "boundary_f": Figure(
        "Boundary F",
        3,
        "The F score of the objects' outlines, which must agree within 0.3% of the picture's "
        "diagonal.",
        0.01,
    ),
    "above_75": Figure("%75", 1, "The percentage of true objects that get a good mask.", 1),
    "j": Figure(
        "J",
        3,
        "The mean IoU of each true object with one id throughout, so a lost track lowers it.",
        0.01,
    ),
    "f": Figure(
        "F",
        3,
        "The F score of the outlines of those same tracks, as in the DAVIS video benchmark.",
        0.01,
    ),
    "j_and_f": Figure(
        "J&F", 3, "The mean of J and F, which is the usual score for tracking masks.", 0.01
    ),
    "id_switches": Figure(
        "Id switches", 0, "How often a true object's match has another id than it last had.", -1
    ),
}
OBJECTS = {
    "true_objects": Figure(
        "True objects", 1, "The mean number of true objects in a labelled window."
    ),
    "missed_objects": Figure(
        "Missed objects", 2, "How many of those have no match with an IoU over 0.5.", -0.1
    ),
    "false_objects": Figure(
        "False objects",
        2,
        "The mean number of reported masks that match no true object with an IoU over 0.5.",
        -0.1,
    ),
}
GRASPS = {
    "grasps_found": Figure(
        "% with a grasp",
        1,
        "The percentage of true objects in view that have a grasp in metres, over all windows. "
        "The errors are of these grasps.",
        1,
    ),
    "grasp_sideways_mm": Figure(
        "Sideways, mm", 1, "The horizontal distance from the grasp to the true position.", -1
    ),
    "grasp_height_mm": Figure("Height, mm", 1, "The error in the height of the object's top.", -1),
    "grasp_width_mm": Figure(
        "Width, mm",
        1,
        "The error in the object's width between the fingers. If the truth has a footprint, the "
        "true width is taken in the direction in which they close.",
        -1,
    ),
    "grasp_yaw_degrees": Figure(
        "Yaw, degrees",
        1,
        "The angle between the fingers' closing direction and the true one. If the truth has a "
        "footprint, either axis of the object is right, round objects are left out, and a guess "
        "would score 22.5.",
        -1,
    ),
    "grasps_round": Figure(
        "% round",
        1,
        "The percentage of those grasps that are of round objects, and so have no yaw error.",
    ),
}
RUNNING = {
    "windows": Figure("Windows", 0, "The number of windows that were run."),
    "windows_missed": Figure(
        "Missed windows", 0, "The windows for which a live node published no mask.", -1
    ),
    "events_per_s": Figure("Events/s", 0, "The rate of events that pass the noise filters."),
    "objects": Figure("Objects", 1, "The mean number of objects reported in a window."),
    "new_ids_per_s": Figure(
        "New ids/s",
        2,
        "The rate of ids first seen after the fourth window. It should be 0 unless objects come "
        "into view.",
        -0.1,
    ),
    "id_changes": Figure(
        "Id changes", 0, "How often a mask takes another id from one window to the next.", -1
    ),
    "latency_p50_ms": Figure(
        "Latency p50, ms",
        1,
        "The median time of all work on a window on this computer. For a live node, it is from a "
        "mask's stamp to its recording.",
        -1,
    ),
    "latency_p99_ms": Figure(
        "Latency p99, ms", 1, "The latency that 99% of the windows stay within."
    ),
}
FIGURES = ACCURACY | OBJECTS | GRASPS | RUNNING

# This IoU equals a Dice score of 0.75.
_IOU_OF_75 = 0.6


def sum_up(sequences: Sequence[Sequence[WindowRow]]) -> Figures:
    """Returns the figures as a report stores them, to six decimals."""
    return {name: round(value, 6) for name, value in exact_figures(sequences).items()}


def exact_figures(sequences: Sequence[Sequence[WindowRow]]) -> Figures:
    """Takes the rows of each case. A figure that the rows cannot give is left out."""
    rows, figures = [row for sequence in sequences for row in sequence], {}

    def put(name: str, values: Sequence[Any], reduce: Callable[[Any], Any] = np.mean) -> None:
        if len(values):
            figures[name] = float(reduce(values))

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

    put("true_objects", [len(score.ious) for score in scores])
    put("missed_objects", [len(score.ious) - len(score.matches) for score in scores])
    put("false_objects", [len(score.found_ious) - len(score.matches) for score in scores])

    attempts = [error for score in scores for error in score.grasp_errors]
    errors = [error for error in attempts if error]
    yaws = [error.yaw_degrees for error in errors]
    put("grasps_found", [100 * bool(error) for error in attempts])
    put("grasp_sideways_mm", [1000 * error.sideways_m for error in errors], np.median)
    put("grasp_height_mm", [1000 * abs(error.height_m) for error in errors], np.median)
    put("grasp_width_mm", [1000 * abs(error.width_m) for error in errors], np.median)
    put("grasp_yaw_degrees", [yaw for yaw in yaws if not math.isnan(yaw)], np.median)
    put("grasps_round", [100 * math.isnan(yaw) for yaw in yaws])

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


def differences(first: Figures, second: Figures) -> Figures:
    """Returns the first model's figures less the second's, for the figures that both have."""
    return {name: round(first[name] - second[name], 6) for name in first if name in second}
