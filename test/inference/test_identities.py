import numpy as np
import pytest

from evseg_ros.inference.identities import MAX_ID, Identities
from evseg_ros.inference.masks import draw_masks
from evseg_ros.inference.proposals import Candidates
from evseg_ros.sensor.data import Size
from evseg_ros.settings import Settings


def discs(*centres, score=0.9, radius=3.5):
    y, x = np.mgrid[:64, :88]
    logits = [2 * (radius - np.hypot(x - u, y - v)) for u, v in centres]
    return Candidates(
        np.full(len(centres), score), np.array(logits, np.float32).reshape(-1, 64, 88)
    )


def ids(identities, candidates):
    return [each.id for each in identities.assign(candidates)]


def test_twins_in_a_row_keep_their_ids_as_the_camera_speeds_up():
    identities, x = Identities(Settings(score_threshold=0.5)), 5
    for step in (0, 2, 3, 4, 5, 6, 7, 7, 7):
        x += step
        assert ids(identities, discs((x, 30), (x + 8, 30), (x + 16, 30))) == [1, 2, 3]


def test_an_object_missed_for_a_while_gets_its_id_back_though_the_camera_moved():
    identities = Identities(Settings(score_threshold=0.5))
    for step in range(12):
        centres = [(10 + 3 * step, 10), (20 + 3 * step, 40)]
        seen = centres[:1] if 3 < step < 11 else centres
        assert ids(identities, discs(*seen)) == [1, 2][: len(seen)]


def test_a_lost_id_does_not_pass_to_a_new_object():
    identities = Identities(Settings(score_threshold=0.5))
    assert ids(identities, discs((20, 20))) == [1]
    assert ids(identities, discs()) == []
    assert ids(identities, discs((27, 20))) == [2]


def test_a_low_score_keeps_an_object_but_does_not_admit_one():
    identities = Identities(Settings(score_threshold=0.5))
    ids(identities, discs((20, 20)))
    assert ids(identities, discs((20, 20), (60, 40), score=0.4)) == [1]


def test_ids_wrap_past_those_in_use():
    identities = Identities(Settings(score_threshold=0.5))
    ids(identities, discs((20, 20)))
    identities._last_id = MAX_ID
    assert ids(identities, discs((20, 20), (60, 40))) == [1, 2]


@pytest.mark.parametrize("size", [Size(240, 180), Size(346, 260), Size(1280, 720)])
def test_masks_land_in_the_right_place_at_any_sensor_size(size):
    centres = np.array([(4.3, 4.6), (82.5, 58.8)])
    labels, regions = draw_masks(discs(*centres).logits, [7, 60_000], size)
    for centre, object_id, region in zip(centres, (7, 60_000), regions, strict=True):
        rows, columns = np.nonzero(labels == object_id)
        expected = (centre + 0.5) * np.array(size) / (88, 64) - 0.5
        assert (columns.mean(), rows.mean()) == pytest.approx(expected, abs=0.5)
        assert (labels[region] == object_id).sum() == len(rows)
