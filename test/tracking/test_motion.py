"""Measured motion alone, with true masks and no detector."""

import cv2
import numpy as np
import pytest

from evseg_ros.offline.evaluation.photos import CONDITIONS
from evseg_ros.offline.simulation.sensor.davis import DARK, DavisSettings
from evseg_ros.offline.simulation.sensor.filming import film
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame, join_events
from evseg_ros.tracking.changes import ChangeDetector
from evseg_ros.tracking.motion import MotionEstimator
from evseg_ros.tracking.pairs import PairChooser
from evseg_ros.tracking.pyramids import GRID
from evseg_ros.tracking.scene_path import ScenePath
from evseg_ros.tracking.templates import MaskTemplate
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import WINDOW_US, Window
from support.tabletop import Tabletop, Thing, moving

PLACES = (70, 70), (200, 90), (240, 190)
CELL_PX = np.divide((346, 260), GRID)


def windows_of(table, count, sensor=CONDITIONS["mono"].sensor, interval_us=WINDOW_US, kinds=None):
    rng, end_us = np.random.default_rng(0), count * WINDOW_US
    items = film(table, sensor, rng, end_us=end_us, frame_interval_us=interval_us)
    kept = [item for item in items if isinstance(item, kinds or (EventBatch, Frame))]
    return list(Synchronizer().cut(kept))


def errors_px(table, windows, start=5):
    """How far each mask has strayed from its thing by the last window."""
    motion, templates = MotionEstimator(), []
    for window in windows[: start + 1]:
        motion.advance(window, [], [])
    for thing in table.things:
        cover = thing.layers(windows[start].end_us / WINDOW_US)[0]
        templates.append(MaskTemplate.of(cv2.resize(cover, GRID, interpolation=cv2.INTER_AREA)))
    motion.carrier(windows[start].end_us)(templates)
    before = [template.centre[:2] for template in templates]
    for window in windows[start + 1 :]:
        motion.advance(window, templates, [])
    times = windows[-1].end_us / WINDOW_US, windows[start].end_us / WINDOW_US
    return [
        np.hypot(*((t.centre[:2] - b) * CELL_PX - np.subtract(*map(thing.place, times))))
        for t, b, thing in zip(templates, before, table.things, strict=True)
    ]


@pytest.mark.parametrize(
    ("camera", "most_px"),
    [
        ({}, 1),
        ({"interval_us": 40_000}, 1),
        ({"kinds": Frame}, 1),
        ({"sensor": DARK}, 2.5),
        ({"interval_us": 125_000}, 3),
        ({"interval_us": None}, 3),
    ],
)
def test_masks_follow_a_moving_view_for_twelve_windows(camera, most_px):
    table = Tabletop([moving(*place, 3, 1.5, look=look) for look, place in enumerate(PLACES)])
    assert max(errors_px(table, windows_of(table, 18, **camera))) < most_px


@pytest.mark.parametrize(("interval_us", "most_px"), [(WINDOW_US, 3), (None, 9)])
def test_an_object_that_moves_alone_takes_no_other_along(interval_us, most_px):
    table = Tabletop([moving(50, 180, 6), moving(200, 70, look=1), moving(280, 90, look=2)])
    mover, *others = errors_px(table, windows_of(table, 18, interval_us=interval_us))
    assert mover < most_px
    assert max(others) < most_px / 3


def changes_in(table, count, **camera):
    motion, found = MotionEstimator(), []
    detector = ChangeDetector(motion)
    for window in windows_of(table, count, **camera):
        motion.advance(window, [], [])
        found.append(detector.find(window.end_us))
    return found


@pytest.mark.parametrize("speed", [0, 3])
@pytest.mark.parametrize("sensor", [DavisSettings(flicker_depth=0.15), DARK])
def test_the_cameras_own_motion_noise_and_flicker_are_no_change(speed, sensor):
    table = Tabletop([moving(*place, speed, look=look) for look, place in enumerate(PLACES)])
    assert all(cells is None for cells in changes_in(table, 16, sensor=sensor)[3:])


def test_a_slow_creep_adds_up_until_it_is_a_change():
    creeper = Thing(lambda window: (70 + 0.25 * window, 190), look=1)
    table = Tabletop([*(moving(*place, radius=35) for place in PLACES), creeper])
    [first, *_] = (cells for cells in changes_in(table, 48) if cells is not None)
    assert np.argwhere(first).mean(axis=0)[::-1] * CELL_PX == pytest.approx((75, 190), abs=30)


def test_the_path_stays_exact_through_endless_zooms_and_rests():
    path, zoom = ScenePath(20), np.array([[1.1, 0, -4], [0, 1.1, -3], [0, 0, 1]])
    for index in range(5_000):
        path.add(index, zoom)
    for index in range(5_000, 6_000):
        path.add(index, None)
    assert path.between(4_997, 5_999) == pytest.approx((zoom @ zoom)[:2])


@pytest.mark.parametrize("step_px", [0, 4])
def test_a_smooth_pattern_is_still_only_if_it_does_not_move(step_px):
    rng, chooser = np.random.default_rng(0), PairChooser()
    y, x = np.indices(DAVIS346.shape)
    for index in range(3):
        light = 120 + 50 * np.sin((x + step_px * index) / 25) * np.sin(y / 30)
        end_us = (index + 1) * WINDOW_US
        frame = Frame.from_pixels(rng.normal(light, 2).astype(np.uint8), end_us)
        window = Window(end_us - WINDOW_US, end_us, DAVIS346, join_events([]), frame)
        chooser.take(window, window, is_slow=True)
    assert chooser.is_still == (step_px == 0)
