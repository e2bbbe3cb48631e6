"""Stereo alone, on pictures of level planes from a camera that looks straight down."""

import cv2
import numpy as np
import pytest

from evseg_ros.mapping.alignment import AlignedPictures
from evseg_ros.mapping.cameras import PosedViews
from evseg_ros.mapping.stereo import CELL_PX, Matches, Parallax, find_edges, sweep

SHAPE = 72, 96
EVERYWHERE = np.ones(SHAPE, bool)
ROWS, COLUMNS = np.indices(SHAPE, np.float32)
FOCAL_PX, CAMERA_Z = 200.0, 0.5
MATRIX = np.array([[FOCAL_PX, 0, 48], [0, FOCAL_PX, 36], [0, 0, 1]])
TO_PIXELS = MATRIX @ np.diag([1.0, -1, -1])
ORIGIN = np.array([0, 0, CAMERA_Z])
# These are the cameras' places along x. The middle one is the reference.
PLACES_M, REFERENCE = (-0.04, -0.02, 0.0, 0.02, 0.04), 2
LIMITS = 1 / 0.55, 1 / 0.35
NOISE = 0.5


def views_from(moves):
    homographies = np.tile(np.eye(3), (len(moves), 1, 1))
    return PosedViews(
        ORIGIN, np.linalg.inv(TO_PIXELS), homographies, -np.array(moves) @ TO_PIXELS.T
    )


def texture(seed=0, shape=SHAPE):
    noise = np.random.default_rng(seed).normal(size=shape).astype(np.float32)
    return 128 + 200 * cv2.GaussianBlur(noise, (0, 0), 1.5)


def pictures_at(height, picture):
    """Returns each camera's picture of a plane at this height, aligned on the height of zero."""
    disparity_per_m = FOCAL_PX * (1 / (CAMERA_Z - height) - 1 / CAMERA_Z)
    return [
        cv2.remap(picture, COLUMNS + x * disparity_per_m, ROWS, cv2.INTER_CUBIC, None, 1)
        for x in PLACES_M
    ]


def measure(pictures, is_valid=(EVERYWHERE,) * 5, limits=LIMITS):
    """Returns each edge's row, its height, and whether that is sure."""
    is_inside = (COLUMNS > 12) & (COLUMNS < 84)
    edges = find_edges(pictures[REFERENCE], is_inside, EVERYWHERE, NOISE)
    assert edges.strengths.size > 20
    parallax = Parallax.of(edges, views_from([(x, 0, 0) for x in PLACES_M]), 0.0)
    matches = sweep(
        AlignedPictures(pictures, list(is_valid)), REFERENCE, edges, parallax, limits, NOISE
    )
    return edges.pixels[1], CAMERA_Z - 1 / matches.inverse_drops, matches.is_sure


def step_at(column, contrast=100):
    return np.float32(contrast) * (COLUMNS - column + 0.5).clip(0, 1)


def test_a_step_gives_one_edge_in_each_cell_with_its_gradient():
    edges = find_edges(step_at(40), EVERYWHERE, EVERYWHERE, NOISE)
    assert set(edges.pixels[0]) == {40}
    assert (edges.pixels[1] // CELL_PX).tolist() == edges.cells[0].tolist() == list(range(1, 23))
    assert edges.strengths == pytest.approx(50)
    assert np.allclose(edges.normals.T, (1, 0))


@pytest.mark.parametrize(("noise", "is_found"), [(1.0, True), (2.0, False)])
def test_an_edge_must_stand_out_from_the_noise(noise, is_found):
    edges = find_edges(step_at(40, contrast=20), EVERYWHERE, EVERYWHERE, noise)
    assert bool(edges.strengths.size) is is_found


def test_a_faint_edge_is_found_only_where_one_is_expected():
    picture = step_at(20) + step_at(40, contrast=4) + step_at(60, contrast=4)
    edges = find_edges(picture, EVERYWHERE, EVERYWHERE, NOISE, is_expected=COLUMNS < 50)
    assert set(zip(edges.pixels[0], edges.is_faint, strict=True)) == {(20, False), (40, True)}


def test_a_cell_keeps_its_strongest_edge_pixel():
    edges = find_edges(step_at(40) * (1 + ROWS / 50), EVERYWHERE, EVERYWHERE, NOISE)
    assert set(edges.pixels[1] % CELL_PX) == {CELL_PX - 1}


def test_the_border_of_the_valid_area_is_no_edge():
    assert not find_edges(step_at(40), COLUMNS >= 39, EVERYWHERE, NOISE).strengths.size


def test_a_crowded_picture_is_thinned_only_away_from_the_objects():
    picture = texture(shape=(240, 330))
    everywhere = np.ones(picture.shape, bool)
    is_left = np.indices(picture.shape)[1] < 165
    whole, thinned = (
        find_edges(picture, everywhere, is_wanted, NOISE).read(is_left)
        for is_wanted in (everywhere, is_left)
    )
    assert thinned.sum() == whole.sum()
    assert (~thinned).sum() / (~whole).sum() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("move", [(0.04, 0, 0), (0, -0.03, 0), (0.02, 0.01, 0.05)])
def test_parallax_puts_an_edge_where_the_aligned_picture_shows_it(move):
    plane, height, camera = 0.02, 0.1, ORIGIN + move
    edges, views = find_edges(texture(), EVERYWHERE, EVERYWHERE, NOISE), views_from([move])
    # The aligned picture shows a point where this camera's ray through it meets the plane.
    rays = views.at_height(edges.pixels, height) - camera[:, None]
    expected = views.pixels_of(camera[:, None] + rays * (plane - camera[2]) / rays[2])
    parallax = Parallax.of(edges, views, plane)
    places = parallax.places(0, parallax.offsets(np.array([[1 / (CAMERA_Z - height)]])))
    assert np.concatenate(places) == pytest.approx(expected, abs=0.01)


def test_the_shift_for_a_unit_of_inverse_drop_is_the_focal_length_times_the_baseline():
    edges = find_edges(texture(), EVERYWHERE, EVERYWHERE, NOISE)
    [shifts] = Parallax.of(edges, views_from([(0.04, 0, 0)]), 0.0).shifts
    assert np.allclose(shifts.T, (-0.04 * FOCAL_PX, 0), atol=1e-4)


@pytest.mark.parametrize("height", [0.0, 0.03, 0.07, 0.11])
def test_the_sweep_finds_a_height_more_finely_than_its_planes_are_spaced(height):
    # The planes are about 20 mm apart.
    _, heights, is_sure = measure(pictures_at(height, texture()))
    assert is_sure.mean() > 0.9
    assert np.median(np.abs(heights[is_sure] - height)) < 0.003


def test_two_surfaces_each_get_their_own_height():
    low, high = pictures_at(0.0, texture(0)), pictures_at(0.08, texture(1))
    rows, heights, _ = measure([np.where(ROWS < 36, *pair) for pair in zip(low, high, strict=True)])
    assert heights[rows < 30] == pytest.approx(0.0, abs=0.01)
    assert heights[rows > 42] == pytest.approx(0.08, abs=0.01)


def test_one_picture_that_shows_something_else_does_not_spoil_the_height():
    _, heights, is_sure = measure([texture(1), *pictures_at(0.07, texture())[1:]])
    assert is_sure.mean() > 0.8
    assert np.median(np.abs(heights[is_sure] - 0.07)) < 0.004


def test_pictures_have_no_say_where_they_are_not_valid():
    pictures = pictures_at(0.0, texture())[:2] + pictures_at(0.07, texture())[2:]
    _, heights, is_sure = measure(pictures, [~EVERYWHERE] * 2 + [EVERYWHERE] * 3)
    assert is_sure.mean() > 0.9
    assert heights[is_sure] == pytest.approx(0.07, abs=0.01)


def test_no_match_is_sure_if_no_other_picture_is_valid():
    is_valid = [EVERYWHERE & (index == REFERENCE) for index in range(5)]
    assert not measure(pictures_at(0.07, texture()), is_valid)[2].any()


def test_hardly_a_match_is_sure_between_unrelated_pictures():
    assert measure([texture(seed) for seed in range(5)])[2].mean() < 0.03


def test_no_match_is_sure_for_a_surface_just_beyond_the_limits():
    assert not measure(pictures_at(0.155, texture()))[2].any()


def test_no_match_is_sure_on_edges_that_run_along_the_cameras_move():
    assert not measure(pictures_at(0.07, 128 + 60 * np.sin(ROWS / 2)))[2].any()


def test_no_match_is_sure_on_stripes_that_match_at_two_heights():
    # Only the outer pictures count. The longer sweep shifts them by more than one stripe.
    pictures = pictures_at(0.0, 128 + 60 * np.sin(2 * np.pi * COLUMNS / 12))
    is_valid = [EVERYWHERE & (index % 2 == 0) for index in range(5)]
    assert measure(pictures, is_valid)[2].mean() > 0.9
    assert not measure(pictures, is_valid, limits=(1.4, 5.0))[2].any()


def matches_with(*costs):
    planes = np.arange(1.0, len(costs) + 1)
    return Matches(planes[:1], np.ones(1, bool), np.array([costs]), planes, matcher=None)


def test_the_nearest_plausible_plane_is_the_last_that_matches_almost_best():
    assert matches_with(0.9, 0.2, 0.9, 0.25, 0.5).nearest_plausible.tolist() == [4]


@pytest.mark.parametrize(("inverse_drop", "cost"), [(0.0, 0.7), (3.2, 0.4), (3.9, 0.1)])
def test_the_cost_near_a_plane_is_the_lowest_of_it_and_its_two_neighbours(inverse_drop, cost):
    assert matches_with(0.9, 0.7, 0.8, 0.4, 0.1).cost_near(inverse_drop).tolist() == [cost]
