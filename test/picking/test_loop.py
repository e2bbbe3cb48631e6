"""The pick loop, against a robot and a perceiver that only take notes."""

import numpy as np
import pytest

from evseg_ros.picking.answers import Answer, Offer, ScanAdvice, State
from evseg_ros.picking.interfaces import MotionError
from evseg_ros.picking.loop import Station, empty_bin
from evseg_ros.picking.paths import scan_path
from support.blocks import looking_down

OVERVIEW = looking_down(0.5, 0, 0.55, (0, 0, 0))
EMPTY = Answer(State.EMPTY)


def ready(*names):
    pose = looking_down(0.5, 0, 0.02, (0, 0, 0))
    offers = (Offer(name, 1, "", "jaws", pose, 0.06, 0.04, 0.5, 0.1) for name in names)
    return Answer(State.READY, offers=tuple(offers))


class Cell:
    """Gives its `answers` in turn. Each call that `faults` names takes the next of its results."""

    def __init__(self, *answers, **faults):
        self.answers, self.faults, self.calls, self.failed = list(answers), faults, [], []

    def __getattr__(self, name):
        def call(*_):
            self.calls.append(name)
            result = self.faults[name].pop(0) if self.faults.get(name) else True
            if isinstance(result, Exception):
                raise result
            return result

        return call

    def ask(self):
        return self.answers.pop(0)

    def report_failure(self, offer_id):
        self.failed.append(offer_id)

    def run(self):
        return empty_bin(self, Station(self, {"jaws": self}, OVERVIEW, OVERVIEW), patience=3)


def test_it_picks_until_the_bin_is_empty():
    cell = Cell(*[ready("a", "b")] * 6, EMPTY)
    assert cell.run() is EMPTY
    assert (cell.calls.count("close"), cell.failed) == (6, [])
    assert cell.calls[1:7] == ["start_scan", "scan", "move_to", "open", "move_straight", "close"]


@pytest.mark.parametrize("move", ["move_to", "move_straight"])
def test_a_grasp_out_of_reach_is_passed_over_without_closing(move):
    cell = Cell(ready("far", "near"), EMPTY, **{move: [False]})
    cell.run()
    assert (cell.calls.count("close"), cell.calls.count("start_scan"), cell.failed) == (
        1,
        2,
        ["far"],
    )


@pytest.mark.parametrize("fault", [{"is_holding": [False] * 2}, {"is_gone": [False]}])
def test_a_miss_is_reported_and_followed_by_a_new_scan(fault):
    cell = Cell(ready("a", "b"), EMPTY, **fault)
    cell.run()
    assert (cell.calls.count("close"), cell.failed) == (1, ["a"])


def test_nothing_moves_after_a_move_that_failed():
    cell = Cell(ready("a", "b"), move_straight=[MotionError("stopped")])
    with pytest.raises(MotionError):
        cell.run()
    assert cell.calls[-1] == "move_straight"


def test_it_gives_up_on_scans_that_lead_nowhere():
    cell = Cell(*[Answer(State.SCAN, advice=ScanAdvice(np.zeros(3)))] * 9)
    assert cell.run().state is State.SCAN
    assert cell.calls.count("start_scan") == 4


def test_a_scan_sets_off_as_advised_and_ends_above_its_target():
    advice = ScanAdvice(np.array([0.6, 0.1, 0.03]), np.array([0, 1.0, 0]), is_close_up=True)
    places = np.array(scan_path(OVERVIEW, (0.55, 0.4), advice))[:, :3, 3]
    first = places[1] - places[0]
    assert first[1] / np.linalg.norm(first) > 0.95
    assert places[-1] == pytest.approx([0.6, 0.1, 0.4])
    assert np.ptp(places[:, :2], axis=0).min() > 0.4 / 6
