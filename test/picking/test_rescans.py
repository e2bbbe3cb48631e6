"""The order of the scans that are advised while nothing can be taken."""

import numpy as np

from evseg_ros.picking.rescans import Refused, Rescans
from support.made_up_maps import CENTRE, scene

HIGH = Refused(np.array([CENTRE.real, CENTRE.imag, 0.08]), "high", needs_scan=False)
LOW = Refused(np.array([CENTRE.real + 0.2, CENTRE.imag, 0.02]), "low", needs_scan=False)


def test_each_thing_gets_a_close_up_and_then_a_scan_from_the_usual_height():
    rescans = Rescans(has_close_ups=True)
    *advised, last = (rescans.choose(scene(), [LOW, HIGH]) for _ in range(5))
    order = [(rescan.target.reason, rescan.is_close_up) for rescan in advised]
    assert order == [("high", True), ("low", True), ("high", False), ("low", False)]
    assert last is None


def test_a_thing_is_remembered_until_a_map_shows_its_place():
    rescans, close_up = Rescans(has_close_ups=True), scene()
    close_up.is_valid[:, 70:] = False
    rescans.with_those_out_of_view(scene(), [HIGH, LOW])
    for scene_map, reasons in ((close_up, ["high", "low"]), (scene(), ["high"])):
        things = rescans.with_those_out_of_view(scene_map, [HIGH])
        assert [thing.reason for thing in things] == reasons
