"""Scans as real arms make them, and pictures that show little or nothing."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from evseg_ros.pipeline import Result
from evseg_ros.sensor.data import Size
from support.blocks import LENS, PAIR, World, arc, hits, looking_down, offered


def moved(window, rise=0.0, turn=(0, 0, 0)):
    share = min(window / 30, 1)
    x, y, z = arc(window)[:3, 3]
    return looking_down(x, y, z + rise * share, np.add((0.08, -0.05, 0.1), share * np.array(turn)))


def with_frame(result, frame):
    return replace(result, window=replace(result.window, frame=frame))


def assert_found(results):
    assert results[-1].best_grasp
    assert not any(hits(grasp, PAIR.values()) for grasp in offered(results))
    tops = {grasp.id: grasp.top for grasp in results[-1].grasps}
    assert tops == pytest.approx({n: block.height for n, block in PAIR.items()}, abs=0.006)


@pytest.mark.parametrize(
    ("camera", "windows"),
    [
        (lambda window: moved(window, rise=-0.1), 44),
        (lambda window: moved(window, turn=(0, -0.2, 0)), 44),
        (lambda window: moved(window, turn=(0, 0, 0.8)), 44),
        (lambda window: arc(window / 4), 134),
        (lambda window: arc(window * 2), 28),
        (lambda window: arc(window) + np.diag([0.4], 3)[[1, 2, 0, 3]], 44),
        (lambda window: looking_down(*arc(window)[:2, 3] - (0, 0.3), 0.5, (0.55, 0, 0)), 44),
    ],
    ids=["descending", "panning", "rolling", "slow", "fast", "from 1 m", "oblique"],
)
def test_other_scans_give_the_same_heights(camera, windows):
    assert_found(World(lambda _: PAIR, camera, dots=True).locate(windows))


def test_an_arm_whose_encoders_jitter_still_counts_as_at_rest():
    world, rng = World(lambda _: PAIR, arc), np.random.default_rng(0)
    links = [
        replace(link, position=tuple(link.position + rng.normal(0, 8e-5, 3)))
        for link in world.transforms(120)
    ]
    results = world.locate(120, transforms=links)
    assert_found(results)
    assert all(result.best_grasp for result in results[50:])
    assert len({result.best_grasp.pose.tobytes() for result in results[60:]}) == 1


def test_a_mask_gets_a_height_though_its_edges_are_too_faint_to_be_found_alone():
    rng = np.random.default_rng(0)

    def dimmed(result):
        frame = result.window.frame
        # The blocks become even patches that are barely darker than the table.
        image = np.where(result.masks > 0, 40_200, frame.image.clip(None, 42_000))
        is_shadow = cv2.dilate(result.masks, np.ones((25, 25), np.uint8)) > result.masks
        image = np.where(is_shadow & (result.masks == 0), 42_000, image)
        image = (image + rng.normal(0, 2500, image.shape)).astype(np.uint16)
        return with_frame(result, replace(frame, image=image))

    results = World(lambda _: PAIR, arc, dots=True).locate(42, change=dimmed)
    tops = {shape.id: shape.top for shape in results[-1].situation.scene.objects}
    assert tops == pytest.approx({n: block.height for n, block in PAIR.items()}, abs=0.015)


def test_slow_colour_frames_serve_too():
    world = World(lambda _: PAIR, arc, dots=True)

    def every_fifth(result):
        frame = world.result(result.stamp_us // 125_000 * 5 - 1).window.frame
        return with_frame(result, replace(frame, image=np.dstack([frame.image] * 3)))

    assert_found(world.locate(56, change=every_fifth))


@pytest.mark.parametrize("scale", [0.5, 3])
def test_other_sizes_of_sensor_serve_too(scale):
    size = Size(round(346 * scale), round(260 * scale))
    matrix = np.reshape(LENS.matrix, (3, 3)) * [[scale], [scale], [1.0]]
    matrix[:2, 2] += (scale - 1) / 2

    def resized(result):
        frame = result.window.frame
        frame = replace(frame, image=cv2.resize(frame.image, size))
        masks = cv2.resize(result.masks, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return Result.of_masks(replace(result.window, frame=frame, size=size), masks)

    lens = replace(LENS, size=size, matrix=tuple(matrix.ravel()))
    assert_found(World(lambda _: PAIR, arc, dots=True).locate(44, [lens], change=resized))


@pytest.mark.parametrize("settings", [{}, {"support_frame": "base_link"}], ids=["plain", "table"])
@pytest.mark.parametrize("kind", ["black", "white", "noise", "frozen", "none"])
def test_pictures_that_show_nothing_of_the_scene_give_no_grasp_but_a_reason(kind, settings):
    world, rng = World(lambda _: PAIR, arc, dots=True), np.random.default_rng(0)
    first = world.result(0).window.frame.image
    images = {
        "black": lambda: 0 * first,
        "white": lambda: 0 * first + 65_535,
        "noise": lambda: rng.integers(65_535, size=first.shape, dtype=np.uint16),
        "frozen": lambda: first,
    }

    def spoil(result):
        frame = result.window.frame
        return with_frame(result, replace(frame, image=images[kind]()) if kind in images else None)

    results = world.locate(44, change=spoil, **settings)
    assert not offered(results)
    assert results[-1].missing


def test_masks_of_single_pixels_or_of_the_whole_picture_do_no_harm():
    def spoil(result):
        masks = np.full_like(result.masks, 3)
        masks[::40, ::40] = np.arange(63).reshape(7, 9) + 65_000
        return Result.of_masks(result.window, masks)

    results = World(lambda _: PAIR, arc, dots=True).locate(40, change=spoil)
    assert not any(hits(grasp, PAIR.values()) for grasp in offered(results))
    assert len(results[-1].reasons) == 64
