"""Scores one window against its truth, and a sequence of them for tracking."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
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

_BOUNDARY_SHARE = 0.003
_Region = tuple[slice, slice]


@dataclass
class WindowScore:
    """`ious` and `matches` are by true id, and `pairs` has J and F by true and found id.

    `tracked` is J and F by true id, and is filled in with `id_switches` by `follow`.
    """

    ious: dict[int, float]
    matches: dict[int, int]
    found_ids: list[int]
    pixel_accuracy: float
    overlap_f: float
    boundary_f: float | None = None
    pairs: dict[tuple[int, int], tuple[float, float]] = field(default_factory=dict)
    # Each true grasp in view has an entry, which is None if its object got no grasp.
    grasp_errors: list[GraspError | None] = field(default_factory=list)
    tracked: dict[int, tuple[float, float]] = field(default_factory=dict)
    id_switches: int = 0


@dataclass(frozen=True)
class TrackScores:
    """`j` and `f` have a mean over frames for each object."""

    j: Array
    f: Array
    id_switches: int


def score_window(truth: Truth, result: Result, *, is_sparse: bool = False) -> WindowScore:
    if truth.labels.shape != result.masks.shape:
        raise EvsegError(
            f"the true mask at {truth.stamp_us} is {Size(*truth.labels.shape[::-1])}, but the "
            f"sensor is {result.window.size}"
        )
    score = score_masks(truth.labels, result.masks, truth.valid, is_sparse=is_sparse)
    grasps = {each.id: each for each in result.grasps}
    for true_id in truth.grasps.keys() & score.ious.keys():
        true, grasp = truth.grasps[true_id], grasps.get(score.matches.get(true_id, 0))
        if grasp and grasp.frame != true.frame:
            raise EvsegError(f"true grasps are in {true.frame}: set target_frame to that")
        score.grasp_errors.append(grasp_error(grasp, true.target) if grasp else None)
    return score


def score_masks(
    true: Array, found: Array, valid: Array | None = None, *, is_sparse: bool = False
) -> WindowScore:
    """Sparse truth has no outlines."""
    whole = overlap(true, found) if valid is None else overlap(true[valid], found[valid])
    ious = dict(zip(whole.true_ids, whole.ious.tolist(), strict=True))
    matches = {each: other for each, other in whole.matches.items() if ious[each] > SAME_IOU}
    score = WindowScore(ious, matches, list(whole.found_ious), whole.accuracy, whole.f)
    if not is_sparse:
        true, found = (true, found) if valid is None else (true * valid, found * valid)
        score.boundary_f, score.pairs = _score_outlines(true, found, whole.matches)
    return score


def score_tracks(truths: Sequence[Array], found: Sequence[Array]) -> TrackScores:
    """For the objects of the first frame, whose ids were given."""
    given = np.unique(truths[0])
    scores = [
        score_masks(true * np.isin(true, given), each)
        for true, each in zip(truths, found, strict=True)
    ]
    follow(scores, ids_are_given=True)
    j, f = j_and_f_of_objects(scores).T
    return TrackScores(j, f, sum(each.id_switches for each in scores))


def j_and_f_of_objects(scores: Iterable[WindowScore]) -> Array:
    """(objects, 2): means over one sequence's windows, after `follow`."""
    by_object = defaultdict(list)
    for score in scores:
        for true_id, j_and_f in score.tracked.items():
            by_object[true_id].append(j_and_f)
    return np.reshape([np.mean(each, axis=0) for each in by_object.values()], (-1, 2))


def mean_j_and_f(scores: Sequence[TrackScores]) -> tuple[float, float]:
    """Over all objects."""
    j, f = np.hstack([(each.j, each.f) for each in scores]).mean(axis=1)
    return float(j), float(f)


def id_switches(matches: Iterable[dict[int, int]]) -> Iterator[int]:
    """For each window's matches, counts the true ids whose match differs from their last one."""
    last_match: dict[int, int] = {}
    for now in matches:
        yield sum(last_match.get(true_id, found) != found for true_id, found in now.items())
        last_match |= now


def follow(scores: list[WindowScore], *, ids_are_given: bool) -> None:
    """As the DAVIS benchmark does: the first and last windows get no J or F, an object counts from
    when it is first seen, and without given ids each gets the one track that suits it best.
    """
    for score, switches in zip(scores, id_switches(s.matches for s in scores), strict=True):
        score.id_switches = switches
    inner = [score for score in scores[1:-1] if score.boundary_f is not None]
    true_ids = sorted({each for score in inner for each in score.ious})
    tracks = {each: each for each in true_ids} if ids_are_given else _best_tracks(inner, true_ids)
    seen: set[int] = set()
    for score in inner:
        for each in true_ids:
            is_there = each in score.ious or tracks.get(each) in score.found_ids
            seen |= {each} if is_there else set()
            if each in seen:
                pair = each, tracks.get(each, 0)
                score.tracked[each] = score.pairs.get(pair, (0, 0)) if is_there else (1, 1)
        score.pairs = {}


def _best_tracks(scores: list[WindowScore], true_ids: list[int]) -> dict[int, int]:
    found_ids = sorted({found for score in scores for _, found in score.pairs})
    rows, columns = ({each: at for at, each in enumerate(ids)} for ids in (true_ids, found_ids))
    totals = np.zeros((len(rows), len(columns)))
    for score in scores:
        for (true, found), j_and_f in score.pairs.items():
            totals[rows[true], columns[found]] += sum(j_and_f)
    chosen = zip(*linear_sum_assignment(totals, maximize=True), strict=True)
    return {true_ids[row]: found_ids[column] for row, column in chosen if totals[row, column]}


def _score_outlines(
    true: Array, found: Array, matches: dict[int, int]
) -> tuple[float, dict[tuple[int, int], tuple[float, float]]]:
    """Boundary F over the matches, and J and F of every pair that lies close enough for any."""
    near, far = (boundary_radius(true, share) for share in (_BOUNDARY_SHARE, VOS_BOUNDARY_SHARE))
    # Two boundaries within `far` of each other, each a pixel outside its box, make these meet.
    margin = far // 2 + 2
    true_regions, found_regions = _regions(true, margin), _regions(found, margin)
    true_lengths, found_lengths = (
        {n: cv2.countNonZero(boundary(labels[region] == n)) for n, region in regions.items()}
        for labels, regions in ((true, true_regions), (found, found_regions))
    )
    pairs, hits = {}, np.zeros(2)
    for true_id, true_region in true_regions.items():
        for found_id, found_region in found_regions.items():
            if both := _around_both(true_region, found_region):
                masks = true[both] == true_id, found[both] == found_id
                edges = [boundary(each) for each in masks]
                lengths = true_lengths[true_id], found_lengths[found_id]
                f = f_of_counts(boundary_hits(edges, far), lengths)
                pairs[true_id, found_id] = jaccard(*masks), f
                if matches.get(true_id) == found_id:
                    hits += boundary_hits(edges, near)
    totals = sum(true_lengths.values()), sum(found_lengths.values())
    return f_of_counts(hits.tolist(), totals), pairs


def _regions(labels: Array, margin: int) -> dict[int, _Region]:
    def widen(span: slice) -> slice:
        return slice(max(span.start - margin, 0), span.stop + margin)

    boxes = enumerate(ndimage.find_objects(labels), start=1)
    return {each: (widen(box[0]), widen(box[1])) for each, box in boxes if box}


def _around_both(first: _Region, second: _Region) -> _Region | None:
    """None if they do not meet."""
    (a, b), (c, d) = first, second
    if a.stop <= c.start or c.stop <= a.start or b.stop <= d.start or d.stop <= b.start:
        return None
    return np.s_[
        min(a.start, c.start) : max(a.stop, c.stop), min(b.start, d.start) : max(b.stop, d.stop)
    ]
