"""The track table alone, on detections that are made up."""

import numpy as np
import pytest

from evseg_ros.sensor.data import Size
from evseg_ros.settings import Settings
from evseg_ros.tracking.detections import Detections
from evseg_ros.tracking.drawing import draw_instances
from evseg_ros.tracking.flow_fits import shift
from evseg_ros.tracking.pyramids import GRID
from evseg_ros.tracking.table import TrackTable
from evseg_ros.tracking.templates import MaskTemplate, masks_of_logits
from evseg_ros.tracking.tracks import MAX_ID

Y, X = np.indices(GRID.shape)
NOWHERE = np.zeros(GRID.shape, bool)


def disc(x, y, radius=5.0):
    return 4 * (radius - np.hypot(X - x, Y - y))


def templates(*logits):
    planes = np.array(logits, np.float32).reshape(-1, *GRID.shape)
    return [MaskTemplate.of(mask) for mask in masks_of_logits(planes)]


def show(table, *logits, score=0.8, quality=1.0, changed=NOWHERE, after_s=0.1):
    """Gives the table a keyframe, and returns the ids that it then reports."""
    table.note_time(after_s, 0)
    for track in table.tracks:
        track.seen_s = table.now_s if track.is_reported else track.seen_s
    found = templates(*logits), [score] * len(logits), [""] * len(logits)
    table.update(Detections(*found, quality, 1.0, ~NOWHERE, NOWHERE, changed, NOWHERE))
    return [track.id for track in table.tracks if track.is_reported]


@pytest.fixture
def table():
    return TrackTable(Settings())


LEFT, RIGHT = disc(30, 30, 6), disc(40, 30, 5)
BOTH = np.maximum(LEFT, RIGHT)


def test_one_keyframe_that_lacks_an_object_does_not_remove_it_but_several_do(table):
    for _ in range(3):
        assert show(table, LEFT) == [1]
    assert show(table) == [1]
    assert [show(table) for _ in range(6)][-1] == []


def test_an_object_goes_at_once_if_its_place_has_changed(table):
    for _ in range(5):
        show(table, LEFT, disc(70, 30))
    assert show(table, changed=LEFT > 0) == [2]


def test_poor_views_are_no_evidence_of_absence(table):
    show(table, LEFT)
    assert all(show(table, quality=0.02) == [1] for _ in range(20))


def test_a_sharp_view_merges_what_blurred_ones_split(table):
    for _ in range(2):
        assert show(table, LEFT, RIGHT, quality=0.2) == [1, 2]
    assert show(table, BOTH) == [1]
    assert ((table.find(1).template.on_grid() > 0.5) & (BOTH > 0)).sum() > 0.9 * (BOTH > 0).sum()


def test_a_sharp_view_splits_what_blurred_ones_merged(table):
    for _ in range(2):
        assert show(table, BOTH, quality=0.2) == [1]
    assert show(table, LEFT, RIGHT) == [1, 2]
    assert table.find(1).template.on_grid()[30, 42] < 0.5


def test_a_detector_that_wavers_between_merging_and_splitting_changes_no_id(table):
    for _ in range(2):
        show(table, LEFT, RIGHT)
    for _ in range(10):
        assert show(table, BOTH) == show(table, LEFT, RIGHT) == [1, 2]


def test_a_mark_that_seldom_shows_gets_no_id(table):
    for index in range(20):
        assert show(table, LEFT, *[disc(70, 30)] * (index % 4 == 3), score=0.45) == [1]


def test_a_low_score_keeps_an_object_but_does_not_admit_one(table):
    show(table, LEFT)
    assert show(table, LEFT, disc(70, 30), score=0.25, changed=~NOWHERE) == [1]


@pytest.mark.parametrize(("away_s", "expected"), [(1.5, 1), (2.5, 2)])
def test_a_lost_object_gets_its_id_back_until_the_timeout(table, away_s, expected):
    show(table, LEFT)
    assert show(table, changed=~NOWHERE) == []
    assert show(table, LEFT, changed=~NOWHERE, after_s=away_s) == [expected]


def test_a_lost_id_does_not_pass_to_a_neighbour(table):
    show(table, LEFT)
    show(table, changed=~NOWHERE)
    assert show(table, disc(42, 30, 6), changed=~NOWHERE) == [2]


def test_ids_wrap_past_those_in_use(table):
    show(table, LEFT)
    table._last_id = MAX_ID
    assert show(table, LEFT, disc(70, 30), changed=~NOWHERE) == [1, 2]


@pytest.mark.parametrize("size", [Size(240, 180), Size(346, 260), Size(1280, 720)])
def test_masks_land_in_the_right_place_at_any_sensor_size(size):
    centres = np.array([(6.3, 6.6), (80.5, 56.8)])
    drawn = dict(zip((7, 60_000), templates(*(disc(*c, 3.5) for c in centres)), strict=True))
    labels, instances = draw_instances(drawn, size, 1)
    for centre, instance in zip(centres, instances, strict=True):
        rows, columns = np.nonzero(labels == instance.id)
        expected = (centre + 0.5) * np.array(size) / GRID - 0.5
        assert (columns.mean(), rows.mean()) == pytest.approx(expected, abs=0.5)
        assert instance.mask.sum() == len(rows)


def test_a_mask_that_the_edge_cuts_stays_at_the_edge_as_it_moves_inwards():
    [template] = templates(disc(2, 30, 8))
    template.pose = shift(np.array([10, 0])) @ template.pose
    assert template.on_grid()[30, 0] > 0.5


def show_large(table, *logits, outdated=NOWHERE):
    found = templates(*logits), [0.8] * len(logits), [""] * len(logits)
    table.update(Detections(*found, 1.0, 1.0, ~NOWHERE, is_large=True, is_outdated=outdated))
    return [track.id for track in table.tracks if track.is_reported]


def test_the_large_model_joins_parts_and_the_small_one_does_not_split_them_again(table):
    for _ in range(3):
        assert show(table, LEFT, RIGHT) == [1, 2]
    assert show_large(table, BOTH) == [1]
    for _ in range(3):
        assert show(table, LEFT, RIGHT, after_s=0.4) == [1]
    assert (table.find(1).template.on_grid() > 0.5)[BOTH > 0].mean() > 0.9


def test_the_large_model_neither_brings_back_nor_removes_what_changed_after_its_keyframe(table):
    taken, brought = LEFT, disc(70, 30)
    show(table, taken)
    changed = (taken > 0) | (brought > 0)
    assert show(table, brought, changed=changed) == [2]
    assert show_large(table, taken, disc(50, 50), outdated=changed) == [2, 3]


def test_the_small_model_decides_again_once_the_place_has_changed(table):
    assert show_large(table, BOTH) == [1]
    assert show(table, LEFT, changed=RIGHT > 0) == [1]
    assert (table.find(1).template.on_grid() > 0.5)[(RIGHT > 0) & (LEFT < -4)].mean() < 0.1
