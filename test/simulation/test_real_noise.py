import numpy as np
import pytest

from support.optional import require

require("dv_processing")

from evseg_ros.errors import EvsegError
from evseg_ros.offline.simulation.sensor.real_noise import RealNoise
from evseg_ros.sensor.aedat4 import write_aedat4
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame, Size, make_events
from evseg_ros.windows.window import WINDOW_US


def recording(path, size=DAVIS346):
    """Writes a hot pixel beside a moving edge, and a noisy frame of that edge."""
    rng, t_us = np.random.default_rng(0), np.arange(0, 3 * WINDOW_US, 25)
    is_hot = np.arange(len(t_us)) % 10 == 0
    x, y = np.where(is_hot, 9, 40 + t_us // 12_500), np.where(is_hot, 7, t_us // 25 % 101)
    levels = rng.normal(60, 1, size.shape)
    levels[:, 40:] += 100
    items = [
        EventBatch(make_events(t_us, x, y, is_hot), size),
        Frame.from_pixels(np.rint(levels).astype(np.uint8), WINDOW_US, 1000),
    ]
    write_aedat4(path, size, items)
    return path


def test_the_noise_has_the_hot_pixel_and_the_grain_but_not_the_scene(tmp_path):
    noise, rng = RealNoise.read([recording(tmp_path / "a.aedat4")]), np.random.default_rng(0)
    events = noise.events(10**6, DAVIS346, np.array([340, 3]), rng)
    assert set(zip(events["x"].tolist(), events["y"].tolist(), strict=True)) == {(3, 10)}
    assert 10**6 <= events["t_us"].min() < events["t_us"].max() < 10**6 + WINDOW_US
    grey = Frame.from_pixels(np.full((100, 120, 3), 50, np.uint8), 0)
    added = noise.added_to(grey, rng).image / 256 - 50
    assert 0.8 < added.std() < 1.2
    assert abs(added).max() <= 4


def test_another_sensor_is_refused(tmp_path):
    with pytest.raises(EvsegError, match="346x260"):
        RealNoise.read([recording(tmp_path / "a.aedat4", Size(240, 180))])
