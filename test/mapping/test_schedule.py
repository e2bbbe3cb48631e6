"""When a camera that has enough parallax gets its maps."""

from evseg_ros.mapping.keyframes import KeyframeBuffer
from evseg_ros.mapping.schedule import TUNING, Schedule


def announced_maps(windows, rests_in=()):
    """Returns the windows in which maps are begun, after a scan has been announced."""
    buffer, schedule, begun = KeyframeBuffer(), Schedule(allows_fixed_camera=False), []
    buffer.keyframes, buffer.baseline_m = [None] * TUNING.min_keyframes, 0.2
    schedule.announce_scan()
    for window in range(1, windows + 1):
        at_rest = window in rests_in
        schedule.note_window(at_rest=at_rest)
        if schedule.is_due(buffer, 0.5, at_rest=at_rest, has_usable_grasp=True):
            schedule.note_build(at_rest=at_rest)
            begun.append(window)
    return begun


def test_an_announced_scan_is_mapped_as_it_stops_and_later_moves_are_mapped_as_usual():
    assert announced_maps(100, rests_in=range(50, 55)) == [50, 50 + TUNING.interval_windows]


def test_an_announced_scan_that_never_stops_is_still_mapped():
    assert announced_maps(TUNING.longest_scan_windows + 1) == [TUNING.longest_scan_windows]
