"""The track table's rules, one at a time. `test_table.py` follows it over many keyframes."""

import numpy as np
import pytest

from evseg_ros.settings import Settings
from evseg_ros.tracking.detections import NOWHERE, Detections
from evseg_ros.tracking.table import TUNING, TrackTable
from evseg_ros.tracking.templates import MaskTemplate
from evseg_ros.tracking.tracks import Origin, Track, TrackState
from support.rectangles import rectangle

HERE, ELSEWHERE = rectangle(20), rectangle(60)


def template_of(mask):
    return MaskTemplate.of(mask.astype(np.float32))


def keyframe(*masks, score=0.8, class_name="", **fields):
    fields = {"quality": 1.0, "sharpness": 1.0, "is_seen": ~NOWHERE} | fields
    templates = [template_of(mask) for mask in masks]
    return Detections(templates, [score] * len(masks), [class_name] * len(masks), **fields)


def add_track(table, mask=HERE, **fields):
    """Adds a confirmed track that three sharp keyframes have shown."""
    track = Track(template_of(mask), 0.8, 0.0, **({"evidence": 3.0, "support": 1.0} | fields))
    table.add(track)
    return track


@pytest.fixture
def table():
    return TrackTable(Settings())


def test_ids_go_on_counting_after_the_table_is_cleared(table):
    assert [add_track(table).id, add_track(table, ELSEWHERE).id] == [1, 2]
    table.clear()
    assert table.tracks == []
    assert add_track(table).id == 3


def test_a_track_that_brings_an_id_replaces_the_one_that_had_it(table):
    _, other = add_track(table), add_track(table, ELSEWHERE)
    replacement = add_track(table, id=1)
    assert table.tracks == [other, replacement]
    assert table.find(1) is replacement


def test_a_tentative_track_cannot_be_found_by_id(table):
    table.tracks.append(Track(template_of(HERE), 0.8, 0.0))
    assert table.find(0) is None


@pytest.mark.parametrize(("seconds", "cells"), [(TUNING.halving_s, 0), (0, TUNING.halving_cells)])
def test_evidence_fades_with_time_and_with_motion(table, seconds, cells):
    track = add_track(table)
    table.note_time(seconds, cells)
    assert track.evidence == pytest.approx(1.5)


def test_drift_grows_with_motion_until_the_next_match(table):
    track = add_track(table)
    table.note_time(0.1, 10)
    table.note_time(0.1, 5)
    assert track.drift == pytest.approx(15 * TUNING.drift_share)
    table.update(keyframe(HERE))
    assert (track.drift, track.seen_s) == (0, pytest.approx(0.2))


@pytest.mark.parametrize(
    ("origin", "timeout_s"),
    [(Origin.DETECTOR, TUNING.timeout_s), (Origin.PROMPT, TUNING.prompt_timeout_s)],
)
def test_an_unseen_track_expires_after_the_timeout_of_its_origin(table, origin, timeout_s):
    track = add_track(table, origin=origin)
    table.note_time(timeout_s - 0.1, 0)
    assert table.tracks == [track]
    table.note_time(0.2, 0)
    assert table.tracks == []


def test_a_match_makes_support_and_score_the_means_over_the_evidence(table):
    track = add_track(table, evidence=4.0, support=0.75)
    table.update(keyframe(HERE, score=0.4))
    assert (track.evidence, track.support) == pytest.approx((5, 4 / 5))
    assert track.score == pytest.approx((3 * 0.8 + 0.4) / 4)


@pytest.mark.parametrize(
    ("fields", "weight"),
    [
        ({}, 1),
        ({"quality": 0.5}, 0.5),
        ({"sharpness": 0.0}, TUNING.blurred_miss_share),
        ({"is_large": True}, TUNING.large_weight),
    ],
    ids=["sharp", "poor", "blurred", "large model"],
)
def test_a_miss_lowers_support_by_the_weight_of_its_keyframe(table, fields, weight):
    track = add_track(table)
    table.update(keyframe(**fields))
    assert track.support == pytest.approx(3 / (3 + weight))


def test_a_miss_does_not_count_outside_the_keyframes_view(table):
    track = add_track(table)
    table.update(keyframe(is_seen=~HERE))
    assert track.support == 1


def test_a_miss_does_not_count_against_a_hidden_track(table):
    track = add_track(table)
    track.state = TrackState.HIDDEN
    table.update(keyframe())
    assert (track.support, track.state) == (1, TrackState.HIDDEN)


def test_a_miss_does_not_count_against_a_users_mask(table):
    track = add_track(table, origin=Origin.PROMPT)
    table.update(keyframe(is_changed=HERE))
    assert (track.support, track.state) == (1, TrackState.CONFIRMED)


def test_one_miss_loses_a_track_whose_evidence_is_void(table):
    track = add_track(table)
    table.void_evidence()
    table.update(keyframe())
    assert track.state is TrackState.LOST


@pytest.mark.parametrize("state", [TrackState.CONFIRMED, TrackState.LOST])
def test_a_track_keeps_its_state_between_the_two_thresholds_of_support(table, state):
    track = add_track(table, evidence=100.0)
    track.state, track.support = state, (TUNING.confirming_support + TUNING.losing_support) / 2
    table.update(keyframe(HERE))
    assert track.state is state


@pytest.mark.parametrize(("score", "count"), [(0.29, 0), (0.31, 1)])
def test_a_new_object_needs_the_score_threshold(score, count):
    table = TrackTable(Settings(score_threshold=0.3))
    table.update(keyframe(HERE, score=score))
    assert len(table.tracks) == count


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ({}, TrackState.TENTATIVE),
        ({"score": TUNING.sure_score}, TrackState.CONFIRMED),
        ({"is_new": HERE}, TrackState.CONFIRMED),
        ({"is_changed": HERE}, TrackState.CONFIRMED),
        ({"has_new_events": HERE}, TrackState.CONFIRMED),
    ],
    ids=["same view", "sure score", "new in view", "changed frame", "new events"],
)
def test_earlier_keyframes_count_against_a_new_object_unless_it_is_news(table, fields, state):
    for _ in range(3):
        table.update(keyframe())
    table.update(keyframe(HERE, **({"score": 0.5} | fields)))
    assert [track.state for track in table.tracks] == [state]


@pytest.mark.parametrize(
    ("origin", "count"), [(Origin.DETECTOR, 2), (Origin.PROMPT, 1), (Origin.REMOVED, 1)]
)
def test_a_part_of_a_mask_that_a_user_chose_is_no_new_object(table, origin, count):
    add_track(table, origin=origin)
    table.update(keyframe(rectangle(22, 22, 4, 4)))
    assert len(table.tracks) == count


@pytest.mark.parametrize(("mode", "count"), [("egmm", 0), ("segnet", 1)])
def test_auto_seed_holds_back_new_objects_only_in_mode_egmm(mode, count):
    table = TrackTable(Settings(mode=mode, auto_seed=False))
    table.update(keyframe(HERE))
    assert len(table.tracks) == count


@pytest.mark.parametrize(("evidence", "expected"), [(1.0, "lid"), (20.0, "box")])
def test_a_class_changes_only_while_there_is_little_evidence_for_it(table, evidence, expected):
    track = add_track(table, class_name="box", evidence=evidence)
    table.update(keyframe(HERE, class_name="lid"))
    assert track.class_name == expected


def test_the_score_of_a_users_mask_falls_slowly_to_the_detectors(table):
    track = add_track(table, origin=Origin.PROMPT)
    table.update(keyframe(HERE, score=0.7))
    assert track.score == pytest.approx(0.8 - TUNING.prompt_ageing)
    for _ in range(10):
        table.update(keyframe(HERE, score=0.7))
    assert track.score == pytest.approx(0.7)


def test_only_confirmed_tracks_have_their_own_motion_measured(table):
    confirmed, lost = add_track(table), add_track(table, ELSEWHERE)
    lost.state = TrackState.LOST
    [visible], [carried] = table.templates()
    assert visible is confirmed.template
    assert carried is lost.template


@pytest.mark.parametrize("is_new", [True, False])
def test_one_miss_drops_a_cut_off_mask_that_was_extended_over_unseen_cells(table, is_new):
    strip = np.zeros_like(NOWHERE)
    strip[:12, 20:30] = True
    track = add_track(table, strip)
    table.update(keyframe(is_new=strip & is_new))
    assert track.is_reported is not is_new
