from functools import partial

import numpy as np
import pytest

from support.optional import require

require("scipy")

from cases.scoring import score_case
from evseg_ros.offline.evaluation.cases import Case
from evseg_ros.offline.evaluation.filmed import load_photo
from evseg_ros.offline.evaluation.metrics import overlap
from evseg_ros.offline.evaluation.photos import CONDITIONS
from evseg_ros.offline.simulation.datasets.pictures import find_pictures
from evseg_ros.settings import Settings


def test_overlap_matches_objects_one_to_one():
    truth = np.array([1, 1, 1, 1, 2, 2, 0, 0])
    assert overlap(truth, truth * 7).f == 1
    merged = overlap(truth, np.array([5, 5, 5, 5, 5, 5, 0, 9]))
    assert (merged.precision, merged.recall) == pytest.approx((4 / 7, 4 / 6))
    assert merged.ious == pytest.approx([4 / 6, 0])
    assert merged.found_ious == pytest.approx({5: 4 / 6, 9: 0})
    assert overlap(truth, truth * 0).f == overlap(truth * 0, truth).f == 0
    assert overlap(truth * 0, truth * 0).f == 1


def test_the_shipped_model_holds_on_real_photos(shared_data):
    rng = np.random.default_rng(0)
    cases = [
        Case(path.name, "osd", partial(load_photo, path, CONDITIONS["mono"], rng))
        for path in find_pictures(shared_data / "photos" / "validate" / "osd")
    ]
    scores = [score_case(case, Settings())[-1].score.overlap_f for case in cases]
    assert np.mean(scores) >= 0.83
