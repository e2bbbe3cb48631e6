"""A planner's questions, on scans of blocks with true masks."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.picking.answers import State
from evseg_ros.picking.picker import Picker
from evseg_ros.pipeline import GraspStage
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings
from support.blocks import LENS, PAIR, Block, World, arc, hits, looking_down, unseen

WIDE = Block(0.02, 0.01, 0.11, 0.14, 0.03)
BIN = {"workspace_min": [-0.2, -0.15, 0], "workspace_max": [0.2, 0.15, 0.3]}
# The camera stops after 30 windows, and 12 more make 0.3 s.
WINDOWS = 42


@cache
def scanned(*blocks, camera=arc, change=lambda result: result):
    world = World(lambda _: dict(enumerate(blocks, 1)), camera, dots=True)
    return world.locate(WINDOWS, change=change)


def announced_scan(world):
    rig = Rig()
    list(rig.sift([LENS, *world.transforms(WINDOWS)]))
    grasping = GraspStage(Settings(), rig)
    grasping.start_scan()
    return [done for index in range(WINDOWS) for done in grasping.push(world.result(index))]


def ask(results, *wanted, **settings):
    return Picker(Settings(**settings)).answer(results[-1], *wanted)


def test_each_object_gets_several_distinct_safe_grasps_best_first():
    answer = ask(scanned(*PAIR.values()))
    assert (answer.state, answer.advice) == (State.READY, None)
    scores = [offer.score for offer in answer.offers]
    assert scores == sorted(scores, reverse=True)
    assert len({offer.id for offer in answer.offers}) == len(scores)
    for number in PAIR:
        offers = [offer for offer in answer.offers if offer.object_id == number]
        assert len(offers) > 1
        assert all(np.abs(a.pose - b.pose).max() > 0.005 for a, b in combinations(offers, 2))
    for offer in answer.offers:
        assert not hits(offer, PAIR.values())
        assert offer.width < offer.opening <= 0.085
        assert offer.pregrasp[2, 3] > PAIR[2].height + 0.02


def test_there_is_no_answer_until_the_camera_has_stopped_and_its_map_is_built():
    states = [Picker(Settings()).answer(result).state for result in scanned(*PAIR.values())]
    assert set(states[:33]) == {State.UNSETTLED}
    assert set(states) == {State.UNSETTLED, State.READY}


def test_an_object_can_be_asked_for_by_id_or_class():
    last = scanned(*PAIR.values())[-1]
    names = {1: "bolt", 2: "nut"}
    named = [replace(last, objects=[replace(o, class_name=names[o.id]) for o in last.objects])]
    assert {offer.object_id for offer in ask(named, 2).offers} == {2}
    assert {(o.object_id, o.class_name) for o in ask(named, 0, "bolt").offers} == {(1, "bolt")}
    assert ask(named, 7).state is ask(named, 0, "washer").state is State.NOT_FOUND


def test_the_pose_is_that_of_the_link_behind_the_fingertips():
    results = scanned(*PAIR.values())
    tips, link = (ask(results, tool_offset=offset).offers[0].pose for offset in (0.0, 0.16))
    assert link[:3, 3] - tips[:3, 3] == pytest.approx([0, 0, 0.16])


def test_a_failed_grasp_is_not_offered_again_until_none_is_left():
    picker, result, failed = Picker(Settings()), scanned(PAIR[1])[-1], []
    while (answer := picker.answer(result)).offers:
        assert not any(
            np.allclose(o.pose, pose, atol=0.003) for o in answer.offers for pose in failed
        )
        picker.report_failure(answer.offers[0].id)
        failed.append(answer.offers[0].pose)
    assert len(failed) > 1
    assert answer.state is State.BLOCKED
    with pytest.raises(EvsegError, match="'typo' is not the id"):
        picker.report_failure("typo")


def test_a_failed_grasp_is_known_again_in_the_next_scan():
    picker = Picker(Settings())
    failed = picker.answer(scanned(*PAIR.values())[-1], 1).offers[0]
    picker.report_failure(failed.id)
    offers = picker.answer(scanned(PAIR[1])[-1]).offers
    assert offers
    assert not any(np.allclose(offer.pose, failed.pose, atol=0.008) for offer in offers)


def test_a_later_scan_tells_whether_the_object_is_gone():
    picker, before = Picker(Settings()), scanned(*PAIR.values())
    first, second = (picker.answer(before[-1], number).offers[0].id for number in PAIR)
    assert picker.is_gone(second, before[10]) is None
    assert picker.is_gone(second, scanned(PAIR[1])[-1]) is True
    assert picker.is_gone(first, scanned(PAIR[1])[-1]) is False
    assert picker.is_gone(first, scanned(PAIR[1], change=unseen)[-1]) is False


def test_a_camera_that_has_not_moved_is_told_where_to_scan():
    answer = ask(scanned(PAIR[1], camera=lambda _: looking_down(0.1, turn=(0, 0, 0))))
    assert answer.state is State.SCAN
    assert "sideways" in answer.reason
    assert answer.advice.target == pytest.approx([0.1, 0, 0], abs=0.001)


def test_a_missing_calibration_is_a_fault():
    answer = ask(World(lambda _: PAIR, arc).locate(3, extra=()))
    assert (answer.state, answer.reason[:14]) == (State.FAULT, "no calibration")


def test_blocked_empty_and_an_object_without_a_mask_are_told_apart():
    blocked = ask(scanned(WIDE))
    assert (blocked.state, blocked.reason[:14]) == (State.BLOCKED, "it is too wide")
    assert ask(scanned()).state is ask(scanned(), **BIN).state is State.EMPTY
    for workspace in ({}, BIN):
        missed = ask(scanned(PAIR[1], change=unseen), **workspace)
        assert missed.state is State.SCAN
        assert missed.advice.target[:2] == pytest.approx([PAIR[1].x, PAIR[1].y], abs=0.06)
        # The arc ran along x.
        assert abs(missed.advice.direction[1]) > 0.9


def test_advice_ends_once_it_has_been_followed():
    picker = Picker(Settings())
    assert picker.answer(scanned(WIDE)[-1]).advice
    assert picker.answer(scanned(WIDE)[-1]).advice
    again = picker.answer(scanned(replace(WIDE, x=0.021))[-1])
    assert (again.state, again.advice) == (State.BLOCKED, None)


def test_only_the_workspace_counts_and_all_of_it_must_be_seen():
    beside = {"workspace_min": [0, -0.15, 0], "workspace_max": [0.2, 0.15, 0.3]}
    assert ask(scanned(PAIR[1]), **beside).state is State.EMPTY
    long = ask(scanned(), **beside | {"workspace_max": [0.8, 0.15, 0.3]})
    assert long.state is State.SCAN
    assert long.advice.target[0] > 0.4


def test_a_black_picture_is_not_an_empty_bin():
    rng = np.random.default_rng(0)

    def black(result):
        noise = rng.normal(600, 300, result.masks.shape).clip(0).astype(np.uint16)
        window = replace(result.window, frame=replace(result.window.frame, image=noise))
        return replace(unseen(result), window=window)

    assert ask(scanned(PAIR[1], change=black), **BIN).state is State.SCAN


def test_a_thing_that_is_put_down_after_the_scan_withdraws_the_offers_beside_it():
    late = Block(PAIR[1].x + 0.05, PAIR[1].y + 0.02, 0.03, 0.08, 0.07)
    results = World(lambda n: PAIR | {3: late} if n > 44 else PAIR, arc, dots=True).locate(48)
    assert {offer.object_id for offer in ask(results[:43]).offers} == {1, 2}
    assert 1 not in {offer.object_id for offer in ask(results).offers}
    assert ask(results).state is not State.EMPTY


@pytest.mark.parametrize(
    ("first", "last", "step"),
    [
        (0, 15, (0.0015, 0)),
        (10, 22, (-0.002, 0.001)),
        # Wrong heights explain most of these slides, and leave only a slow drift.
        (0, 15, (0.0005, 0)),
        (5, 25, (-0.0005, 0)),
    ],
)
def test_an_object_that_slid_during_the_scan_is_not_offered_and_may_have_any_height(
    first, last, step
):
    def blocks(window):
        x, y = np.multiply(step, np.clip(window, first, last) - first)
        return PAIR | {1: replace(PAIR[1], x=PAIR[1].x + x, y=PAIR[1].y + y)}

    results = announced_scan(World(blocks, arc, dots=True))
    assert {offer.object_id for offer in ask(results).offers} == {2}
    assert ask(results, 1).state is State.SCAN
    obstacles = results[-1].situation.scene.obstacles
    assert obstacles.tops[2, ~obstacles.is_measured].max() > 0.2


def test_starting_a_scan_drops_the_map():
    world, rig = World(lambda _: PAIR, arc), Rig()
    list(rig.sift([LENS, *world.transforms(60)]))
    grasping = GraspStage(Settings(), rig)
    before = [done for index in range(WINDOWS) for done in grasping.push(world.result(index))]
    scan = grasping.start_scan()
    after = [done for index in range(WINDOWS, 55) for done in grasping.push(world.result(index))]
    assert (before[-1].situation.scan, after[0].situation.scan) == (scan - 1, scan)
    assert (ask(before).state, ask(after).state) == (State.READY, State.SCAN)
    assert not any(result.grasps for result in after)


def test_an_announced_scan_is_mapped_only_at_its_end_and_is_answered_five_windows_later():
    *before, last = announced_scan(World(lambda _: PAIR, arc, dots=True))[:35]
    assert not any(len(result.map.points) for result in before[:30])
    assert {offer.object_id for offer in ask([last]).offers} == set(PAIR)
