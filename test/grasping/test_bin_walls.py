"""Walls that the settings give, and walls that may lean."""

import numpy as np
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.mapping.given_bin import GivenBin
from evseg_ros.mapping.leaning import leaning_walls
from evseg_ros.mapping.scene_map import Obstacles
from evseg_ros.mapping.table import Table
from evseg_ros.settings import Settings
from support.blocks import Block, World, arc, hits, offered

BIN = {
    "support_frame": "base_link",
    "workspace_min": [-0.2, -0.15, 0],
    "workspace_max": [0.2, 0.15, 0.3],
}


def test_grasps_clear_a_given_wall_that_no_picture_shows():
    world = World(lambda _: {1: Block(0.165, 0, 0.04, 0.05, yaw=0)}, arc, dots=True)
    wall = [Block(0.21, 0, 0.02, 0.4, 0.12, yaw=0)]
    assert hits(world.locate(42, **BIN)[-1].best_grasp, wall)
    grasps = offered(world.locate(42, **BIN, bin_height=0.12))
    assert grasps
    assert not any(hits(grasp, wall) for grasp in grasps)


def test_in_a_given_bin_only_an_edge_at_the_height_of_the_rim_may_be_a_wall():
    given = GivenBin.of(Settings(**BIN, bin_height=0.12), np.eye(4))
    heap, misplaced_rim, rim = (0.1, 0, 0.08), (0.18, 0, 0.125), (0.2, 0, 0.12)
    marks = given.is_misplaced_rim(np.transpose([heap, misplaced_rim, rim]))
    assert marks.tolist() == [False, True, False]


def test_given_walls_account_neither_for_a_thing_in_the_bin_nor_for_a_post_above_its_rim():
    given = GivenBin.of(Settings(**BIN, bin_height=0.12), np.eye(4))
    wall, thing, post = (0.205, 0, 0.06), (0.19, 0, 0.06), (0.205, 0, 0.15)
    assert given.is_on_walls(np.transpose([wall, thing, post])).tolist() == [True, False, False]


@pytest.mark.parametrize("given", [{"support_frame": "base_link"}, BIN | {"support_frame": ""}])
def test_a_bin_needs_its_floor(given):
    with pytest.raises(EvsegError, match="bin_height needs"):
        Settings(bin_height=0.12, **given)


@pytest.mark.parametrize(
    ("seen_to_m", "nearest_wall_m"), [(0.0, 0.126), (0.135, 0.131), (0.15, 0.146)]
)
def test_a_wall_may_lean_in_only_as_far_as_the_floor_was_not_seen(seen_to_m, nearest_wall_m):
    def ring(radius_m):
        angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
        return radius_m * np.array([np.cos(angles), np.sin(angles)])

    shapes = World(lambda _: {1: Block(0, 0)}, arc).locate(42)[-1].situation.scene.objects
    rims = Obstacles.of(np.insert(ring(0.15), 2, 0.12, axis=0), 0.0, 0, known=True)
    # The table beyond the bin proves nothing about its inside.
    ground = np.hstack([ring(seen_to_m), ring(seen_to_m - 0.001), ring(0.22)])
    walls = leaning_walls(rims, Table.level(0), ground, list(shapes))
    assert (np.hypot(*walls.tops[:2]) - walls.radii).min() == pytest.approx(
        nearest_wall_m, abs=0.002
    )
    assert (np.hypot(*walls.tops[:2]) + walls.radii).max() > 0.173
