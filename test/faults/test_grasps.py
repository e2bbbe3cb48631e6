"""Situations in which a grasp could crash the arm. Every grasp of every window is judged."""

from dataclasses import replace

import numpy as np
import pytest

from evseg_ros.grasping import reasons
from evseg_ros.pipeline import Result
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import DAVIS346
from evseg_ros.sensor.poses import Transform
from support.blocks import (
    LENS,
    MOUNT,
    PAIR,
    Block,
    World,
    arc,
    circle,
    hits,
    looking_down,
    offered,
    scan,
)

BOX = Block(0.05, 0.03)
THREE = BOX, Block(-0.12, -0.06, height=0.08, yaw=1.5), Block(0.17, -0.08, height=0.04, yaw=-0.5)
TABLE = {"support_frame": "base_link"}
CHI_SQUARED_99 = 11.3


def still(*blocks, camera=arc, **options):
    return World(lambda _: dict(enumerate(blocks, start=1)), camera, **options)


def with_bad_rig(world, shift=(0, 0, 0), degrees=(0, 0, 0), focal=0, late_ms=0, **settings):
    error = np.diag([1, -1, -1, 1]) @ looking_down(*shift, turn=np.radians(degrees))
    mount, *links = world.transforms(50)
    mount = Transform.from_matrix(mount.parent, mount.child, MOUNT @ error)
    links = [replace(link, stamp_ns=link.stamp_ns - late_ms * 10**6) for link in links]
    scales = (1 + focal, 1, 1, 1, 1 + focal, 1, 1, 1, 1)
    lens = replace(LENS, matrix=tuple(np.multiply(LENS.matrix, scales)))
    return world.locate(44, [lens], transforms=[mount, *links], **settings)


def assert_safe(results, blocks):
    assert not any(hits(grasp, blocks) for grasp in offered(results))


@pytest.mark.parametrize("dots", [False, True])
@pytest.mark.parametrize("camera", [scan, arc])
def test_prints_and_flat_parts_get_no_grasp(camera, dots):
    flat = [replace(block, height=h) for block, h in zip(THREE, (0, 0.002, 0.0045), strict=True)]
    results = still(*flat, camera=camera, dots=dots).locate(44)
    assert not offered(results)
    assert "too flat" in results[-1].missing


def test_a_reflection_below_a_plain_table_does_not_make_prints_look_tall():
    prints = [replace(block, height=0) for block in THREE]
    # Only its top is drawn apart from the table, 4 cm below it.
    reflection = Block(-0.2, 0.15, 0.02, 0.02, -0.04)
    assert not offered(still(*prints, fixtures=(reflection,)).locate(44))


def test_a_low_object_needs_the_tables_height_and_the_reason_says_so():
    world = still(replace(BOX, height=0.02), dots=True)
    assert "support_height" in world.locate(44)[-1].missing
    results = world.locate(44, **TABLE)
    assert results[-1].best_grasp
    assert_safe(results, [])


@pytest.mark.parametrize(
    "fixture",
    [Block(0.048, 0, 0.008, 0.3, 0.12, yaw=0), Block(0.05, 0, 0.016, 0.016, 0.2, yaw=0)],
    ids=["wall", "post"],
)
def test_a_box_beside_something_without_a_mask_is_taken_from_the_open_side(fixture):
    box = Block(0, 0, 0.04, 0.05, yaw=0)
    results = still(box, fixtures=(fixture,), dots=True).locate(44)
    assert abs(results[-1].best_grasp.pose[1, 1]) > 0.9
    assert_safe(results, [box, fixture])


def test_a_wall_that_shows_no_edge_is_assumed_where_the_others_make_a_bin():
    box = Block(0.07, 0, 0.04, 0.09, yaw=0)
    seen = (
        Block(-0.1, 0, 0.008, 0.24, 0.12, 0),
        *(Block(0, y, 0.2, 0.008, 0.12, 0) for y in (-0.12, 0.12)),
    )
    results = still(box, fixtures=seen, dots=True).locate(44)
    assert results[-1].grasps
    assert_safe(results, [box, *seen, Block(0.1, 0, 0.008, 0.24, 0.12, 0)])


def test_a_floor_too_black_to_show_its_walls_allows_no_grasp_beside_them():
    rng = np.random.default_rng(0)

    def darken(result):
        frame = result.window.frame
        image = (0.75 - frame.image / 60_000) * 2_000 + rng.normal(0, 120, frame.image.shape)
        frame = replace(frame, image=image.clip(0).astype(np.uint16))
        return replace(result, window=replace(result.window, frame=frame))

    results = still(BOX).locate(44, change=darken)
    assert not offered(results)
    assert "could not be measured" in results[-1].missing


def test_a_wall_along_a_straight_scan_blocks_though_its_height_cannot_be_measured():
    box, wall = Block(0, 0.03, 0.09, 0.04, yaw=0), Block(0, 0.07, 0.6, 0.008, 0.12, yaw=0)
    results = still(box, camera=scan, fixtures=(wall,)).locate(44)
    assert results[-1].grasps
    assert not offered(results)
    assert results[-1].missing


@pytest.mark.parametrize("keep", [lambda u: np.abs(u) > 9, lambda u: u < -4], ids=["hole", "part"])
def test_no_finger_lands_on_an_object_whose_mask_lacks_a_piece(keep):
    wide = Block(0, 0, 0.09, 0.1, yaw=0)

    def spoil(result):
        columns = np.arange(DAVIS346.width) - np.nonzero(result.masks)[1].mean()
        return Result.of_masks(result.window, result.masks * keep(columns))

    results = still(wide).locate(44, change=spoil)
    assert results[-1].grasps
    assert_safe(results, [wide])


@pytest.mark.parametrize("settings", [{}, TABLE], ids=["measured", "given"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_rig_at_its_tolerances_hits_nothing_and_the_covariance_covers_it(sign, settings):
    blocks = *THREE[:2], replace(THREE[2], height=0.025)
    errors = (0, 0, -0.003 * sign), (0.7 * sign, 0.7, 0), 0.02 * sign, 30
    results = with_bad_rig(still(*blocks, dots=True), *errors, **settings)
    assert results[-1].best_grasp
    assert_safe(results, blocks)
    for grasp in results[-1].grasps:
        block = blocks[grasp.id - 1]
        miss = np.append(grasp.pose[:2, 3] - (block.x, block.y), grasp.top - block.height)
        assert miss @ np.linalg.solve(grasp.covariance[:3, :3], miss) < CHI_SQUARED_99
        assert not settings or abs(miss[2]) < 0.006


@pytest.mark.parametrize(
    ("errors", "cause"), [({"late_ms": 80}, "time_offset"), ({"degrees": (0, 2, 2.3)}, "hand-eye")]
)
def test_a_worse_rig_gives_no_grasp_and_the_cause_is_named(errors, cause):
    results = with_bad_rig(still(*THREE, dots=True), **errors)
    assert not offered(results)
    assert cause in results[-1].missing


@pytest.mark.parametrize("camera", [scan, arc])
@pytest.mark.parametrize("velocity", [(0.01, 0), (-0.05, 0), (0, 0.02)])
def test_objects_on_a_belt_are_reported_as_moving(velocity, camera):
    def blocks(window):
        x, y = np.multiply(velocity, window / 40)
        return {n: replace(b, x=b.x + x, y=b.y + y) for n, b in enumerate(THREE, start=1)}

    results = World(blocks, camera, dots=velocity[0] > 0).locate(44)
    assert not offered(results)
    assert "moving" in results[-1].missing


def pushed(block, velocity, window, start=62, stop=np.inf):
    x, y = np.multiply(velocity, np.clip(window - start, 0, stop - start) / 40)
    return replace(block, x=block.x + x, y=block.y + y)


def assert_safe_throughout(results, blocks):
    for window, result in enumerate(results, start=1):
        assert_safe([result], blocks(window).values())


@pytest.mark.parametrize("velocity", [(0.018, 0.008), (-0.008, 0.018), (0.046, 0.019)])
def test_a_belt_that_starts_under_a_moving_camera_withdraws_the_grasps_in_time(velocity):
    def blocks(window):
        return {number: pushed(block, velocity, window) for number, block in PAIR.items()}

    results = World(blocks, circle, dots=True).locate(130)
    assert results[61].best_grasp
    assert any(reasons.SLID in result.reasons.values() for result in results[62:])
    assert_safe_throughout(results, blocks)


def test_a_map_that_contradicts_the_last_ones_heights_is_not_offered():
    def blocks(window):
        return {number: pushed(block, (0, -0.02), window, 78) for number, block in PAIR.items()}

    for grasp in offered(World(blocks, circle, dots=True).locate(130)):
        assert grasp.top == pytest.approx(PAIR[grasp.id].height, abs=0.012)


def test_a_neighbour_that_creeps_towards_the_fingers_withdraws_the_grasp():
    box, neighbour = Block(0, 0, yaw=0), Block(0.085, 0, 0.04, 0.05, yaw=0)

    def blocks(window):
        return {1: box, 2: pushed(neighbour, (-0.03, 0), window, stop=110)}

    results = World(blocks, circle, dots=True).locate(120)
    assert not results[61].reasons[1]
    assert any(result.reasons[1] == reasons.SLID for result in results[62:])
    assert_safe_throughout(results, blocks)


def test_an_object_that_was_pushed_gets_a_grasp_at_its_new_place():
    def blocks(window):
        return {1: pushed(BOX, (0.04, 0), window, stop=92)}

    results = World(blocks, circle, dots=True).locate(190)
    assert_safe_throughout(results, blocks)
    assert results[-1].best_grasp.pose[:2, 3] == pytest.approx((BOX.x + 0.03, BOX.y), abs=0.004)


def test_tall_still_objects_whose_masks_jump_by_a_pixel_do_not_count_as_sliding():
    def jump(result):
        step = result.stamp_us // 300_000 % 2
        return Result.of_masks(result.window, np.roll(result.masks, step, axis=1), score=0.9)

    blocks = BOX, replace(THREE[1], height=0.12)
    results = still(*blocks, camera=circle, dots=True).locate(130, change=jump)
    assert {grasp.id for grasp in offered(results[60:])} == {1, 2}
    assert not any(reasons.SLID in result.reasons.values() for result in results)


def test_a_fixed_camera_guesses_no_height():
    results = still(BOX, camera=lambda _: looking_down(0)).locate(30, **TABLE)
    assert not any(result.grasps for result in results)
    assert "object_height" in results[-1].missing


@pytest.mark.parametrize("height", [0.03, 0.06])
def test_a_fixed_cameras_grasp_is_safe_for_the_whole_range_of_heights(height):
    block = replace(BOX, height=height)
    world = still(block, camera=lambda _: looking_down(0))
    results = world.locate(24, object_height=[0.03, 0.06], **TABLE)
    assert results[-1].best_grasp.method == "support_plane"
    assert results[-1].best_grasp.pose[2, 3] < 0.025
    assert_safe(results, [block])
    assert "narrow it" in world.locate(24, object_height=[0.02, 0.12], **TABLE)[-1].missing


def test_the_drivers_placeholder_is_no_calibration():
    made_up = Calibration(DAVIS346, (346, 0, 173, 0, 346, 130, 0, 0, 1), (0,) * 5)
    results = still(BOX).locate(40, [made_up])
    assert not any(result.grasps for result in results)
    assert "no calibration" in results[-1].missing


@pytest.mark.parametrize("step_ms", [-1000, -25, 40])
def test_a_step_of_ros_time_offers_nothing_old_as_fresh(step_ms):
    def step(result):
        host_ns = result.window.host_ns + step_ms * 10**6 * (result.stamp_us > 10**6)
        return replace(result, window=replace(result.window, host_ns=host_ns))

    results = still(BOX).locate(48, change=step, transforms=list(still(BOX).transforms(52)))
    assert results[39].best_grasp
    assert not offered(results[40:])
    assert all(g.age_ns >= 0 and 0 <= g.score <= 1 for result in results for g in result.grasps)


def test_the_palm_clears_a_slender_post_whose_top_does_not_show():
    seen = Block(0.03, 0.02, width=0.016, length=0.02, height=0.13)
    results = still(seen, THREE[1]).locate(44)
    assert offered(results)
    assert_safe(results, [replace(seen, height=0.165), THREE[1]])
