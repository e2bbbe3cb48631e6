import numpy as np
import pytest

from support.optional import require

require("scipy")
require("trimesh")

from evseg_ros.offline.simulation.datasets import samples
from evseg_ros.offline.simulation.datasets.cutouts import paste_cutouts
from evseg_ros.offline.simulation.datasets.pictures import Picture
from evseg_ros.offline.simulation.datasets.training_windows import training_windows
from evseg_ros.offline.simulation.radiance.optics import project
from evseg_ros.offline.simulation.sensor.davis import DavisSettings
from evseg_ros.offline.simulation.sensor.real_noise import RealNoise
from evseg_ros.sensor.data import DAVIS346, Size, make_events
from evseg_ros.windows.window import MAX_FRAME_AGE_US, WINDOW_US


def white_square(top, left, side=60):
    instances = np.zeros((360, 480), np.uint8)
    instances[top : top + side, left : left + side] = 1
    return Picture(np.dstack([255 * instances] * 3), instances)


@pytest.mark.parametrize("size", [DAVIS346, Size(220, 195)])
def test_labels_follow_the_picture_through_the_lens(size):
    ious = []
    for seed in range(20):
        rgb, instances, _ = project(white_square(90, 330), size, np.random.default_rng(seed))
        assert instances.shape == rgb.shape[:2] == size.shape
        light, labelled = rgb.mean(axis=2), instances > 0
        bright = light > 0.3 * light.max()
        ious.append((bright & labelled).sum() / (bright | labelled).sum())
    assert np.median(ious) > 0.9


def test_a_samples_windows_reach_from_its_frame_to_its_labels(monkeypatch):
    monkeypatch.setattr(samples, "random_settings", lambda _: DavisSettings())
    ious = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        windows, instances = samples.film_sample(
            white_square(150, 210), Size(160, 128), rng, 75_000
        )
        spans = [(window.start_us, window.end_us) for window in windows]
        assert spans == [(n * WINDOW_US, (n + 1) * WINDOW_US) for n in range(len(windows))]
        frame, end_us = windows[-1].frame, windows[-1].end_us
        if frame is None:
            assert len(windows) == 3
        elif frame.mid_exposure_us == end_us:
            bright, labelled = frame.image > frame.image.max() / 3, instances > 0
            ious.append((bright & labelled).sum() / (bright | labelled).sum())
        else:
            assert 0 <= frame.mid_exposure_us < WINDOW_US
    assert len(ious) > 5
    assert np.median(ious) > 0.93


@pytest.mark.parametrize(
    ("exposure_us", "age_us"), [(1_000, 0), (100_001, 37_500), (5_000, MAX_FRAME_AGE_US)]
)
def test_the_synchroniser_keeps_a_frame_at_the_limits_of_its_age(monkeypatch, exposure_us, age_us):
    monkeypatch.setattr(samples, "_FRAMELESS_SHARE", 0)
    monkeypatch.setattr(samples, "_exposure_and_age_us", lambda _: (exposure_us, age_us))
    rng = np.random.default_rng(0)
    windows, _ = samples.film_sample(white_square(150, 210), Size(160, 128), rng, 75_000)
    assert windows[-1].end_us - windows[-1].frame.mid_exposure_us == age_us


def test_real_noise_reaches_every_window_through_the_filters(monkeypatch):
    monkeypatch.setattr(samples, "_FRAMELESS_SHARE", 1)
    monkeypatch.setattr(samples, "_REAL_NOISE_SHARE", 1)
    y, x = np.indices(DAVIS346.shape).reshape(2, -1)
    noise = RealNoise((), (make_events(np.full(len(x), 7), x, y, np.ones(len(x))),))
    rng = np.random.default_rng(0)
    windows, _ = samples.film_sample(white_square(150, 210), Size(160, 128), rng, 75_000, noise)
    assert len(windows) == 3
    for window in windows:
        assert (window.events["t_us"] == window.start_us + 7).sum() > 0.95 * 160 * 128


def test_a_stream_without_events_still_has_all_its_windows():
    windows = list(training_windows([], DAVIS346, 2 * WINDOW_US))
    assert [(window.end_us, len(window.events)) for window in windows] == [(25_000, 0), (50_000, 0)]


def test_a_cutout_is_labelled_where_it_is_pasted_under_a_new_number():
    scene = white_square(0, 0, side=20)
    for seed in range(5):
        pasted = paste_cutouts(scene, white_square(100, 100), np.random.default_rng(seed))
        assert set(np.unique(pasted.instances)) == {0, 1, 2}
        assert pasted.rgb[pasted.instances == 2].mean() > 130
        assert pasted.rgb[pasted.instances == 0].mean() < 1
    assert scene.instances.max() == 1


def test_an_object_that_the_photos_edge_cuts_off_is_not_pasted():
    scene = white_square(0, 0, side=20)
    pasted = paste_cutouts(scene, white_square(0, 100), np.random.default_rng(0))
    np.testing.assert_array_equal(pasted.rgb, scene.rgb)
