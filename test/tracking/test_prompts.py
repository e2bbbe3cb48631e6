import re
from functools import cache

import numpy as np
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.offline.evaluation.vos import jaccard
from evseg_ros.pipeline import Perception
from evseg_ros.settings import Settings
from evseg_ros.tracking.prompt_queue import MAX_WAITING_PROMPTS
from evseg_ros.tracking.prompts import ClickPrompt, MaskPrompt, RemovePrompt, ResetPrompt
from matching import matching_id
from support.tabletop import Tabletop, filmed, ids, moving, stamp_of, track

TABLE = Tabletop([moving(50, 70, 4), moving(110, 180, 4, look=1), moving(200, 90, 4, look=2)])
LAST = 19


@cache
def items():
    return filmed(TABLE, LAST + 1)


def mask_of(number, index, as_id):
    return np.where(TABLE.truth(index) == number, as_id, 0)


def id_of(number, results, index=LAST):
    return matching_id(TABLE.truth(index) == number, results[index].masks)


@pytest.mark.parametrize(("sent", "about"), [(5, 5), (2, 9), (16, 1)])
def test_a_mask_applies_to_the_window_of_its_stamp_whenever_it_comes(sent, about):
    prompt = MaskPrompt(mask_of(1, about, 700), stamp_of(about))
    results, start = track(items(), {sent: [prompt]}, auto_seed=False), max(sent, about)
    assert [ids(result) for result in results] == [set()] * start + [{700}] * (LAST + 1 - start)
    assert jaccard(TABLE.truth(LAST) == 1, results[LAST].masks == 700) > 0.8


def test_a_mask_can_be_of_something_that_is_no_object():
    half = mask_of(3, 2, 5) * (np.arange(260) < 90)[:, None]
    results = track(items(), {2: [MaskPrompt(half)]}, auto_seed=False)
    assert jaccard(np.roll(half, 4 * (LAST - 2), axis=1) > 0, results[LAST].masks == 5) > 0.65


@pytest.mark.parametrize("sent", [3, 16])
def test_a_click_picks_what_was_under_it_at_its_stamp(sent):
    results = track(items(), {sent: [ClickPrompt(66, 70, stamp_of(3))]}, auto_seed=False)
    assert ids(results[LAST]) == {id_of(1, results)}


def test_a_mask_renames_its_object_and_leaves_the_others():
    results = track(items(), {10: [MaskPrompt(mask_of(2, 10, 40))]})
    others = {id_of(number, results, 9) for number in (1, 3)}
    assert id_of(2, results) == 40
    assert ids(results[LAST]) == {40, *others} == {id_of(number, results) for number in (1, 2, 3)}


def test_a_removed_object_stays_away_until_it_is_clicked():
    before = track(items())
    gone = id_of(1, before, 5)
    results = track(items(), {6: [RemovePrompt(gone)], 18: [ClickPrompt(126, 70)]})
    assert all(ids(result) == ids(before[5]) - {gone} for result in results[6:18])
    assert ids(results[LAST]) == ids(before[5])


def test_a_reset_gives_every_object_a_new_id():
    results = track(items(), {10: [ResetPrompt()]})
    assert len(ids(results[9])) == len(ids(results[13])) == 3
    assert not ids(results[9]) & ids(results[LAST])


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        (MaskPrompt(np.ones((10, 20), np.uint8)), "the mask is 20x10, but the sensor is 346x260"),
        (MaskPrompt(mask_of(2, 6, 9)), "no room for 1 more .* max_tracked"),
        (MaskPrompt(mask_of(1, 6, 1), -5_000_000), "5.1. s old"),
        (MaskPrompt(mask_of(1, 6, 1), 3600 * 10**6), "3600 s ahead"),
        (ClickPrompt(138, 180), "no room"),
        (ClickPrompt(20, 240), "no object was found"),
        (ClickPrompt(346, 5), "off the 346x260 sensor"),
        (ClickPrompt(float("nan"), 5), "off the 346x260 sensor"),
        (RemovePrompt(2), "no object with id 2"),
    ],
)
def test_a_prompt_that_cannot_be_met_is_refused_and_changes_nothing(prompt, cause):
    first, settings = {0: [MaskPrompt(mask_of(1, 0, 1))]}, {"auto_seed": False, "max_tracked": 1}
    plain, results = (
        track(items()[:18], prompts, **settings) for prompts in (first, first | {6: [prompt]})
    )
    assert re.search(cause, " ".join(results[6].refusals))
    assert np.array_equal(plain[-1].masks, results[-1].masks)


def test_prompts_are_refused_in_the_other_mode_and_in_floods():
    with pytest.raises(EvsegError, match="mode egmm"):
        Perception(Settings()).prompt(ResetPrompt())
    perception = Perception(Settings(mode="egmm"))
    for _ in range(MAX_WAITING_PROMPTS):
        perception.prompt(ResetPrompt())
    with pytest.raises(EvsegError, match="already waiting"):
        perception.prompt(ResetPrompt())


def test_a_mask_past_capacity_takes_its_id_from_any_other_object():
    before = track(items(), max_tracked=1)
    taken = id_of(3, before, 9)
    results = track(items(), {10: [MaskPrompt(mask_of(1, 10, taken))]}, max_tracked=1)
    for index in range(10, LAST + 1):
        assert jaccard(TABLE.truth(index) == 1, results[index].masks == taken) > 0.8
        assert len(ids(results[index])) == len(results[index].objects)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_any_object_can_be_removed_though_it_is_past_capacity(number):
    before = track(items(), max_tracked=1)
    gone = id_of(number, before, 5)
    results = track(items(), {6: [RemovePrompt(gone)]}, max_tracked=1)
    assert all(ids(result) == ids(before[5]) - {gone} for result in results[6:])
