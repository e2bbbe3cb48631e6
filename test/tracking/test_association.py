"""Association alone, on rectangles whose overlaps can be worked out by hand."""

import numpy as np
import pytest

from evseg_ros.tracking.association import associate, overlaps
from evseg_ros.tracking.pyramids import GRID
from evseg_ros.tracking.templates import MaskTemplate
from evseg_ros.tracking.tracks import Track, TrackState
from support.rectangles import rectangle


def stack(masks):
    return np.array(masks, bool).reshape(-1, *GRID.shape)


def track_of(mask, **fields):
    fields = {"id": 1, "state": TrackState.CONFIRMED} | fields
    return mask, Track(MaskTemplate.of(mask.astype(np.float32)), 0.8, 0.0, **fields)


def matches(detections, *tracks):
    masks = stack([mask for mask, _ in tracks])
    return associate(stack(detections), masks, [track for _, track in tracks])


def pairs(detections, *tracks):
    """Maps each matched track's index to its detection's."""
    return {index: match.detection for index, match in matches(detections, *tracks).items()}


def test_overlaps_gives_the_iou_and_the_share_of_the_first_mask():
    ious, shares = overlaps(stack([rectangle(20)]), stack([rectangle(25, width=20), rectangle(60)]))
    assert ious == pytest.approx(np.array([[50 / 250, 0]]))
    assert shares == pytest.approx(np.array([[50 / 100, 0]]))


def test_nothing_is_matched_without_detections_or_without_tracks():
    assert pairs([], track_of(rectangle(20))) == {}
    assert pairs([rectangle(20)]) == {}


def test_an_empty_mask_matches_nothing():
    assert pairs([rectangle(0, width=0)], track_of(rectangle(0, width=0), drift=10.0)) == {}


def test_tracks_take_the_detections_that_overlap_them_in_any_order():
    detections = [rectangle(61), rectangle(40), rectangle(21)]
    assert pairs(detections, track_of(rectangle(20)), track_of(rectangle(60))) == {0: 2, 1: 0}


def test_a_match_has_the_iou_and_the_step_from_the_track_to_the_detection():
    match = matches([rectangle(22, 19)], track_of(rectangle(20, 20)))[0]
    assert match.iou == pytest.approx(72 / 128)
    assert match.step == pytest.approx([2, -1], abs=1e-3)
    assert match.is_same_shape


def test_a_match_says_when_the_shapes_differ():
    assert not matches([rectangle(20, width=20)], track_of(rectangle(20)))[0].is_same_shape


@pytest.mark.parametrize(("left", "expected"), [(25, {0: 0}), (26, {})], ids=["0.33", "0.25"])
def test_a_match_needs_enough_overlap(left, expected):
    assert pairs([rectangle(left)], track_of(rectangle(20))) == expected


def test_a_track_takes_only_the_detection_that_overlaps_it_most():
    assert pairs([rectangle(24), rectangle(21), rectangle(17)], track_of(rectangle(20))) == {0: 1}


def test_a_detection_goes_only_to_the_track_that_overlaps_it_most():
    assert pairs([rectangle(20)], track_of(rectangle(24)), track_of(rectangle(21))) == {1: 0}


def test_a_confirmed_track_chooses_before_a_tentative_one_that_overlaps_more():
    tentative = track_of(rectangle(20), id=0, state=TrackState.TENTATIVE)
    assert pairs([rectangle(20)], tentative, track_of(rectangle(24))) == {1: 0}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {}),
        ({"is_partly_hidden": True}, {0: 0}),
        ({"state": TrackState.HIDDEN}, {0: 0}),
        ({"state": TrackState.LOST}, {0: 0}),
    ],
    ids=["in full view", "partly hidden", "hidden", "lost"],
)
def test_only_a_track_that_may_be_covered_takes_a_small_part_of_itself(fields, expected):
    assert pairs([rectangle(20, width=2)], track_of(rectangle(20), **fields)) == expected


@pytest.mark.parametrize(("left", "expected"), [(18, {0: 0}), (16, {})])
def test_the_part_of_a_covered_track_may_lie_two_cells_outside_it(left, expected):
    hidden = track_of(rectangle(20), state=TrackState.HIDDEN)
    assert pairs([rectangle(left, width=3)], hidden) == expected


def test_a_covered_track_takes_the_largest_of_its_parts():
    hidden = track_of(rectangle(20), state=TrackState.HIDDEN)
    assert pairs([rectangle(20, width=1), rectangle(28, width=2)], hidden) == {0: 1}


@pytest.mark.parametrize(("drift", "expected"), [(11.0, {}), (13.0, {0: 0})])
def test_a_track_reaches_a_detection_of_its_shape_only_within_its_drift(drift, expected):
    assert pairs([rectangle(32)], track_of(rectangle(20), drift=drift)) == expected


def test_a_drifting_track_passes_over_a_nearer_detection_of_another_shape():
    detections = [rectangle(31, width=3), rectangle(20, 40)]
    assert pairs(detections, track_of(rectangle(20), drift=30.0)) == {0: 1}


def test_a_track_without_an_id_gets_no_match_by_drift():
    tentative = track_of(rectangle(20), id=0, state=TrackState.TENTATIVE, drift=30.0)
    assert pairs([rectangle(32)], tentative) == {}


def test_a_drifting_track_does_not_take_the_detection_of_another():
    drifting = track_of(rectangle(20), drift=30.0)
    assert pairs([rectangle(32)], drifting, track_of(rectangle(32))) == {1: 0}


def test_a_drifting_track_keeps_the_detection_that_overlaps_it():
    assert pairs([rectangle(21), rectangle(40)], track_of(rectangle(20), drift=30.0)) == {0: 0}
