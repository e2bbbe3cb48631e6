import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evseg_ros.sensor.data import DAVIS346, Size, join_events, make_events
from evseg_ros.windows.filters import filter_events
from evseg_ros.windows.window import Window
from support.streams import SMALL, random_events


def test_event_frames_and_voxel_grids_agree_with_a_loop():
    events = random_events(np.random.default_rng(0), 20_000, 10**15, 10**15 + 25_000)
    counts, grid = np.zeros((2, *SMALL.shape)), np.zeros((5, *SMALL.shape))
    for t_us, x, y, on in events.tolist():
        counts[on, y, x] += 1
        position = 4 * (t_us - 10**15) / 25_000
        grid[:, y, x] += (1 if on else -1) * np.maximum(0, 1 - np.abs(np.arange(5) - position))
    window = Window(10**15, 10**15 + 25_000, SMALL, events, None)
    assert (window.event_frame == counts).all()
    np.testing.assert_allclose(window.voxel_grid(5), grid, atol=1e-4)
    half = Size(SMALL.width // 2, SMALL.height // 2)
    pooled = grid.reshape(5, half.height, 2, half.width, 2).sum(axis=(2, 4))
    np.testing.assert_allclose(window.voxel_grid(5, half), pooled, atol=1e-4)


def test_hot_pixels_go_and_a_thin_edge_beside_them_stays():
    edge = make_events(np.zeros(600), np.repeat(np.arange(100), 6), 50, 1)
    hot = make_events(
        np.zeros(240), np.repeat([20, 200, 201, 345], 60), np.repeat([51, 9, 9, 259], 60), 1
    )
    kept = filter_events(join_events([edge, hot]), DAVIS346)
    assert set(kept["y"]) == {50}
    assert len(kept) >= len(edge) - 12


@pytest.mark.parametrize("count", [255, 256, 257, 65_535, 65_536, 65_537])
def test_a_hot_pixel_goes_however_often_it_fires(count):
    assert len(filter_events(make_events(np.zeros(count), 5, 5, 1), DAVIS346, noise=False)) == 0


def test_most_background_noise_goes():
    noise = random_events(np.random.default_rng(0), 2_250, 0, 25_000, DAVIS346)
    assert len(filter_events(noise, DAVIS346)) < 0.25 * len(noise)
    assert len(filter_events(noise, DAVIS346, noise=False)) == len(noise)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3), st.integers(1, 12)), max_size=12))
def test_the_filters_agree_with_their_description(bursts):
    x, y, repeats = np.array(bursts, int).reshape(-1, 3).T
    events = make_events(np.zeros(repeats.sum()), x.repeat(repeats), y.repeat(repeats), 1)
    counts = Counter((x, y) for _, x, y, _ in events.tolist())

    def around(pixel, among):
        return sum(counts[other] for other in among if 0 < math.dist(other, pixel) < 1.5)

    cool = [pixel for pixel in counts if counts[pixel] <= 4 + 5 * around(pixel, counts) / 8]
    expected = [
        event for event in events.tolist() if event[1:3] in cool and around(event[1:3], cool)
    ]
    assert filter_events(events, Size(5, 4)).tolist() == expected
