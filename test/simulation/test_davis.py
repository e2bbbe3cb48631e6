from dataclasses import replace

import numpy as np
import pytest

from evseg_ros.simulation.davis import DARK, Davis, DavisSettings
from evseg_ros.simulation.lamps import Switched
from evseg_ros.simulation.stills import MovingStill

QUIET = DavisSettings(
    noise_hz=0, hot_pixels=0, threshold_spread=0, dark_current=0, time_constant_us=0
)


def edge(speed_px):
    """Dark on the left of column 40, at time zero."""
    rgb = np.full((60, 80, 3), 1.0, np.float32)
    rgb[:, :40] = 0.2
    return MovingStill(rgb, np.full((60, 80, 2), (speed_px, 0), np.float32), 0)


def camera(footage, settings=QUIET):
    return Davis(footage, settings, np.random.default_rng(0))


def test_a_moving_edge_fires_its_contrast_in_thresholds_as_it_passes():
    events = camera(edge(10)).events_until(25_000)
    assert set(events["x"]) == set(range(40, 50))
    assert not events["on"].any()
    assert len(events) / 600 == pytest.approx(np.log(5) / QUIET.threshold, abs=0.6)
    assert np.abs(events["t_us"] - (events["x"] - 39.5) * 2_500).max() < 5_000


def test_a_still_scene_makes_only_noise():
    assert len(camera(edge(0)).events_until(25_000)) == 0
    assert len(camera(edge(0), replace(QUIET, noise_hz=2)).events_until(10**6)) == pytest.approx(
        9_600, rel=0.05
    )


def test_dark_pixels_are_slow():
    footage = Switched(edge(0), 0, 1, (1, 0.1))
    events = camera(footage, replace(QUIET, time_constant_us=3_000)).events_until(25_000)
    assert 0 < (events["x"] < 40).sum() < 0.6 * (events["x"] >= 40).sum()


def test_frames_are_linear_noisy_and_blurred():
    dark = camera(edge(0), DARK).frame(0, 5_000).image[:, 40:] / 256
    assert dark.mean() == pytest.approx(0.03 * 255, abs=0.4)
    assert dark.std() == pytest.approx(1.4, abs=0.25)
    row = camera(edge(5)).frame(0, 100_000).image.mean(axis=0) / 256
    assert ((row > 50) & (row < 195)).sum() == pytest.approx(18, abs=2)
