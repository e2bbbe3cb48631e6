from dataclasses import replace

import numpy as np
import pytest

from evseg_ros.offline.simulation.radiance.lamps import SwitchedLamp
from evseg_ros.offline.simulation.radiance.stills import MovingStill
from evseg_ros.offline.simulation.sensor.davis import DARK, Davis, DavisSettings, LowLight

QUIET = DavisSettings(
    noise_hz=0, hot_pixels=0, threshold_spread=0, dark_current=0, time_constant_us=0
)


def edge(speed_px):
    """Returns a moving edge that is dark to the left of column 40 at time zero."""
    rgb = np.full((60, 80, 3), 1.0, np.float32)
    rgb[:, :40] = 0.2
    return MovingStill(rgb, np.full((60, 80, 2), (speed_px, 0), np.float32), 0)


def camera(source, settings=QUIET):
    return Davis(source, settings, np.random.default_rng(0))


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
    source = SwitchedLamp(edge(0), 0, 1, (1, 0.1))
    events = camera(source, replace(QUIET, time_constant_us=3_000)).events_until(25_000)
    assert 0 < (events["x"] < 40).sum() < 0.6 * (events["x"] >= 40).sum()


def test_frames_are_linear_noisy_and_blurred():
    dark = camera(edge(0), DARK).frame(0, 5_000).image[:, 40:] / 256
    assert dark.mean() == pytest.approx(0.03 * 255, abs=0.4)
    assert dark.std() == pytest.approx(1.4, abs=0.25)
    row = camera(edge(5)).frame(0, 100_000).image.mean(axis=0) / 256
    assert ((row > 50) & (row < 195)).sum() == pytest.approx(18, abs=2)


def test_the_low_light_recipe_is_the_papers_equation_1_and_spares_the_events():
    settings = replace(QUIET, low_light=LowLight(alpha=0.95, beta=0.8, gamma=7, sigma=0.02))
    frame = camera(edge(0), settings).frame(0, 5_000).image / 256 / 255
    assert frame[:, 40:].mean() == pytest.approx(0.8 * 0.95**7, abs=0.003)
    assert frame[:, 40:].std() == pytest.approx(0.02, rel=0.1)
    assert frame[:, :40].mean() < 0.012
    darkened, plain = (
        camera(edge(10), sensor).events_until(25_000) for sensor in (settings, QUIET)
    )
    np.testing.assert_array_equal(darkened, plain)


def test_stripes_part_odd_columns_from_even_ones():
    frame = camera(edge(0), replace(QUIET, column_stripes=1.2, column_noise=0)).frame(0, 5_000)
    odd, even = (frame.image[:, first::2].mean() / 256 for first in (1, 0))
    assert odd - even == pytest.approx(2.4, abs=0.3)


def test_shadows_are_noisier_than_lit_parts():
    source = SwitchedLamp(edge(0), 0, 1, (0.2, 0.2))
    columns = camera(source, replace(QUIET, shadow_noise_hz=20)).events_until(100_000)["x"]
    assert (columns < 40).sum() > 4 * (columns >= 40).sum() > 0
