"""Scores one window against its truth, and a sequence of windows for tracking."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.offline.evaluation.cases import Truth
from evseg_ros.offline.evaluation.grasp_errors import GraspError, grasp_error
from evseg_ros.offline.evaluation.metrics import overlap
from evseg_ros.offline.evaluation.vos import (
    SAME_IOU,
    VOS_BOUNDARY_SHARE,
    boundary,
    boundary_hits,
    boundary_radius,
    f_of_counts,
    jaccard,
)
from evseg_ros.pipeline import Result
from evseg_ros.sensor.data import Size

# For boundary F, two outlines must agree within this share of the picture's diagonal.
_BOUNDARY_SHARE = 0.003
_Region = tuple[slice, slice]


@dataclass
class WindowScore:
    """The scores of one window against its true masks.

    `ious` has each true id's IoU, and `found_ious` each reported id's. `matches` maps a true id to
    its reported id if their IoU is over 0.5. `pairs` has J and F for each true and reported id that
    lie near each other. `score_tracking` empties `pairs`, and fills in `id_switches` and `tracked`,
    which has J and F for each true id.
    """

    ious: dict[int, float]
    matches: dict[int, int]
    found_ious: dict[int, float]
    pixel_accuracy: float
    overlap_f: float
    boundary_f: float | None = None
    pairs: dict[tuple[int, int], tuple[float, float]] = field(default_factory=dict)
    # Each true grasp in view has an entry, which is None if its object got no grasp.
    grasp_errors: list[GraspError | None] = field(default_factory=list)
    tracked: dict[int, tuple[float, float]] = field(default_factory=dict)
    id_switches: int = 0


def score_window(truth: Truth, result: Result, *, is_sparse: bool = False) -> WindowScore:
    if truth.labels.shape != result.masks.shape:
        raise EvsegError(
            f"the true mask at {truth.stamp_us} is {Size(*truth.labels.shape[::-1])}, but the "
            f"sensor is {result.window.size}"
        )
    score = _score_masks(truth.labels, result.masks, truth.valid, is_sparse=is_sparse)
    grasps = {grasp.id: grasp for grasp in result.grasps}
    for true_id in truth.grasps.keys() & score.ious.keys():
        true, grasp = truth.grasps[true_id], grasps.get(score.matches.get(true_id, 0))
        if grasp and grasp.frame != true.frame:
            raise EvsegError(f"true grasps are in {true.frame}: set target_frame to that")
        score.grasp_errors.append(grasp_error(grasp, true.target) if grasp else None)
    return score


def _score_masks(
    true: Array, found: Array, valid: Array | None = None, *, is_sparse: bool = False
) -> WindowScore:
    """Scores two (H, W) images of ids. Sparse truth has no outlines, so it gets no boundary F."""
    whole = overlap(true, found) if valid is None else overlap(true[valid], found[valid])
    ious = dict(zip(whole.true_ids, whole.ious.tolist(), strict=True))
    matches = {
        true_id: found_id for true_id, found_id in whole.matches.items() if ious[true_id] > SAME_IOU
    }
    score = WindowScore(ious, matches, whole.found_ious, whole.accuracy, whole.f)
    if not is_sparse:
        true, found = (true, found) if valid is None else (true * valid, found * valid)
        score.boundary_f, score.pairs = _score_outlines(true, found, whole.matches)
    return score


def j_and_f_of_objects(scores: Iterable[WindowScore]) -> Array:
    """Returns (objects, 2): each object's mean J and F over a sequence, after `score_tracking`."""
    by_object = defaultdict(list)
    for score in scores:
        for true_id, j_and_f in score.tracked.items():
            by_object[true_id].append(j_and_f)
    return np.reshape([np.mean(values, axis=0) for values in by_object.values()], (-1, 2))


def score_tracking(scores: list[WindowScore], *, ids_are_given: bool) -> None:
    """Fills in `id_switches` and `tracked` for the windows of one sequence.

    It follows the DAVIS benchmark. The first and last windows get no J or F, and an object counts
    from when it is first seen. Unless the ids are given, each object gets the one track that suits
    it best.
    """
    last_match: dict[int, int] = {}
    for score in scores:
        score.id_switches = sum(
            last_match.get(true_id, found_id) != found_id
            for true_id, found_id in score.matches.items()
        )
        last_match |= score.matches
    inner = [score for score in scores[1:-1] if score.boundary_f is not None]
    true_ids = sorted({true_id for score in inner for true_id in score.ious})
    tracks = (
        {true_id: true_id for true_id in true_ids}
        if ids_are_given
        else _best_tracks(inner, true_ids)
    )
    seen: set[int] = set()
    for score in inner:
        for true_id in true_ids:
            track_id = tracks.get(true_id, 0)
            if true_id in score.ious or track_id in score.found_ious:
                seen.add(true_id)
                score.tracked[true_id] = score.pairs.get((true_id, track_id), (0, 0))
            elif true_id in seen:
                # The object and its track are both absent, so they agree.
                score.tracked[true_id] = 1, 1
        score.pairs = {}


def _best_tracks(scores: list[WindowScore], true_ids: list[int]) -> dict[int, int]:
    found_ids = sorted({found for score in scores for _, found in score.pairs})
    rows, columns = (
        {label: index for index, label in enumerate(ids)} for ids in (true_ids, found_ids)
    )
    totals = np.zeros((len(rows), len(columns)))
    for score in scores:
        for (true, found), j_and_f in score.pairs.items():
            totals[rows[true], columns[found]] += sum(j_and_f)
    chosen = zip(*linear_sum_assignment(totals, maximize=True), strict=True)
    return {true_ids[row]: found_ids[column] for row, column in chosen if totals[row, column]}


def _score_outlines(
    true: Array, found: Array, matches: dict[int, int]
) -> tuple[float, dict[tuple[int, int], tuple[float, float]]]:
    """Returns boundary F over the matches, and J and F for each pair close enough to score any."""
    strict_px, vos_px = (
        boundary_radius(true, share) for share in (_BOUNDARY_SHARE, VOS_BOUNDARY_SHARE)
    )
    # With this margin, two regions meet whenever their boundaries are within `vos_px`, even though
    # a boundary may lie a pixel outside its box.
    margin = vos_px // 2 + 2
    true_regions, found_regions = _regions(true, margin), _regions(found, margin)
    true_lengths, found_lengths = (
        {
            label: cv2.countNonZero(boundary(labels[region] == label))
            for label, region in regions.items()
        }
        for labels, regions in ((true, true_regions), (found, found_regions))
    )
    pairs, hits = {}, np.zeros(2)
    for true_id, true_region in true_regions.items():
        for found_id, found_region in found_regions.items():
            if both := _around_both(true_region, found_region):
                masks = true[both] == true_id, found[both] == found_id
                edges = [boundary(mask) for mask in masks]
                lengths = true_lengths[true_id], found_lengths[found_id]
                f = f_of_counts(boundary_hits(edges, vos_px), lengths)
                pairs[true_id, found_id] = jaccard(*masks), f
                if matches.get(true_id) == found_id:
                    hits += boundary_hits(edges, strict_px)
    totals = sum(true_lengths.values()), sum(found_lengths.values())
    return f_of_counts(hits.tolist(), totals), pairs


def _regions(labels: Array, margin: int) -> dict[int, _Region]:
    def widen(span: slice) -> slice:
        return slice(max(span.start - margin, 0), span.stop + margin)

    boxes = enumerate(ndimage.find_objects(labels), start=1)
    return {label: (widen(box[0]), widen(box[1])) for label, box in boxes if box}


def _around_both(first: _Region, second: _Region) -> _Region | None:
    """Returns the smallest region that holds both, or None if they do not meet."""
    (a, b), (c, d) = first, second
    if a.stop <= c.start or c.stop <= a.start or b.stop <= d.start or d.stop <= b.start:
        return None
    return np.s_[
        min(a.start, c.start) : max(a.stop, c.stop), min(b.start, d.start) : max(b.stop, d.stop)
    ]
