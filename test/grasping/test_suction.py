"""Suction grasps, on scans of blocks with true masks."""

from dataclasses import replace

import numpy as np
import pytest

from evseg_ros.grasping import reasons
from evseg_ros.grasping.suction import SuctionGraspPlanner
from evseg_ros.mapping.scene_map import Obstacles
from evseg_ros.picking.picker import Picker
from evseg_ros.settings import Settings
from support.blocks import Block, World, arc, offered

RIG = {
    "gripper": "suction",
    "support_frame": "base_link",
    "mount_tolerance": 0.001,
    "mount_angle_tolerance": 0.15,
    "focal_tolerance": 0.003,
    "time_tolerance": 0.005,
}
SLAB = Block(0.02, 0.01, 0.11, 0.14, 0.012)


def scanned(block, **settings):
    return World(lambda _: {1: block}, arc, dots=True).locate(42, **RIG | settings)


@pytest.fixture(scope="module")
def slab():
    return scanned(SLAB)[-1]


def test_the_cup_takes_a_wide_thin_thing_that_jaws_refuse(slab):
    grasp = slab.best_grasp
    assert grasp.tool == "suction"
    assert grasp.pose[:2, 3] == pytest.approx([SLAB.x, SLAB.y], abs=0.02)
    assert 0.002 < grasp.pose[2, 3] < SLAB.height
    assert grasp.pose[2, 2] < -0.99
    answer = Picker(Settings(**RIG | {"gripper": "both"})).answer(slab)
    assert {offer.tool for offer in answer.offers} == {"suction"}


@pytest.mark.parametrize(
    ("block", "settings", "reason"),
    [
        (replace(SLAB, height=0.0005), {}, reasons.TOO_FLAT_FOR_CUP),
        (replace(SLAB, width=0.018), {}, reasons.NO_FLAT_PATCH),
        (SLAB, {"cup_diameter": 0.12}, reasons.NO_FLAT_PATCH),
    ],
)
def test_a_print_or_a_face_too_small_for_the_cup_is_refused(block, settings, reason):
    results = scanned(block, **settings)
    assert not offered(results)
    assert results[-1].reasons[1] == reason


def reshaped(scene, rise):
    """Moves the object's points along their rays, to the heights that `rise` gives for x and y."""
    points, is_own = scene.points.copy(), scene.owners == 1
    pixels = np.insert(scene.views.pixels_of(points[:, is_own]), 2, 1, axis=0)
    for _ in range(4):
        x, y = points[:2, is_own] - [[SLAB.x], [SLAB.y]]
        points[:, is_own] = scene.views.at_height(pixels, rise(x, y))
    return replace(scene, points=points)


def best_in(scene, **settings):
    return SuctionGraspPlanner(scene.objects[0], scene, Settings(**RIG | settings)).best()


def test_the_cup_comes_in_along_the_normal_of_a_slope(slab):
    plan = best_in(reshaped(slab.situation.scene, lambda x, _: 0.05 + 0.4 * x))
    assert plan.quality
    assert plan.pose[:3, 2] == pytest.approx(np.array([0.4, 0, -1]) / np.hypot(0.4, 1), abs=0.02)
    assert np.linalg.det(plan.pose) == pytest.approx(1)


def test_a_pyramid_has_no_patch_at_its_tip(slab):
    def rise(x, y):
        return 0.09 - np.hypot(x, y)

    assert not best_in(reshaped(slab.situation.scene, rise)).quality


@pytest.mark.parametrize(("wall_m", "is_free"), [(0.12, True), (0.2, False)])
def test_the_stem_passes_a_wall_that_the_holder_would_hit(slab, wall_m, is_free):
    scene = slab.situation.scene
    angles = np.linspace(0, 2 * np.pi, 200)
    ring = best_in(scene).position[:2, None] + 0.025 * np.array([np.cos(angles), np.sin(angles)])
    wall = Obstacles.of(np.insert(ring, 2, wall_m, axis=0), 0.0, 0, known=True)
    plan = best_in(replace(scene, obstacles=wall), cup_holder_diameter=0.1)
    assert plan.reason == ("" if is_free else reasons.CUP_BLOCKED)
