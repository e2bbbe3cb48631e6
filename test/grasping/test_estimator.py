"""Grasps in metres, from true masks."""

import re
import threading
from dataclasses import replace

import numpy as np
import pytest

from evseg_ros.grasping import map_updater
from evseg_ros.pipeline import GraspStage, Result
from evseg_ros.sensor.data import Size
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US
from support.blocks import LENS, PAIR, Block, World, arc, looking_down, scan, unseen

ONE = Block(0.1, 0.05)


def fixed(*blocks, **options):
    return World(lambda _: dict(enumerate(blocks, start=1)), **options)


def by_id(result):
    return {grasp.id: grasp for grasp in result.grasps}


def assert_fits(grasp, block, top_m=0.004):
    assert grasp.pose[:2, 3] == pytest.approx((block.x, block.y), abs=0.003)
    assert grasp.top == pytest.approx(block.height, abs=top_m)
    assert grasp.width == pytest.approx(block.width, abs=0.006)
    assert abs(grasp.pose[:2, 1] @ (np.cos(block.yaw), np.sin(block.yaw))) > np.cos(np.radians(4))
    assert grasp.pose[:3, 2] == pytest.approx((0, 0, -1))
    assert np.linalg.det(grasp.pose) == pytest.approx(1)
    assert 0.003 < grasp.pose[2, 3] < block.height - 0.008


def test_a_scan_locates_low_and_tall_blocks_up_to_the_corners_and_they_stay_steady():
    blocks = Block(0.2, 0.15, height=0.045), Block(-0.17, -0.1, height=0.12, yaw=1.2), Block(0, 0)
    results = fixed(*blocks).locate(80)
    for number, block in enumerate(blocks, start=1):
        assert_fits(by_id(results[-1])[number], block)
        poses = np.array([by_id(result)[number].pose for result in results[40:]])
        assert np.ptp(poses[:, :3, 3], axis=0).max() < 0.002
        assert np.ptp(poses[:, :3, :3], axis=0).max() < 0.04
    assert len({result.best_grasp.id for result in results[40:]}) == 1
    assert {grasp.method for grasp in results[-1].grasps} == {"triangulation"}
    assert not results[-1].missing


@pytest.mark.parametrize("drift_px", [-3, 2, 3])
def test_frames_give_the_height_though_the_masks_drift(drift_px):
    def drifting(result):
        progress = 0.5 + scan(result.stamp_us / WINDOW_US)[0, 3] / 0.15
        masks = np.roll(result.masks, -round(drift_px * progress), axis=1)
        return Result.of_masks(result.window, masks, score=0.9)

    grasp = fixed(ONE).locate(40, change=drifting)[-1].best_grasp
    assert grasp.top == pytest.approx(ONE.height, abs=0.005)


@pytest.mark.parametrize(
    ("camera", "hint"),
    [
        (lambda _: looking_down(0), "move the camera 5 cm sideways"),
        (lambda window: looking_down(0.001 * window), "move the camera [23] cm sideways"),
        (lambda window: looking_down(0, turn=(0, 0.01 * window, 0)), "[45] cm sideways"),
        (lambda window: looking_down(0.1, 0.05, 0.7 - 0.007 * window), "[45] cm sideways"),
    ],
)
def test_without_parallax_there_is_no_grasp(camera, hint):
    results = fixed(ONE, camera=camera).locate(28)
    assert not any(result.grasps for result in results)
    assert re.search(hint, results[-1].missing)


def test_an_object_that_moves_with_the_camera_has_no_grasp():
    world = World(lambda window: {1: Block(scan(window)[0, 3], 0)})
    assert not any(result.grasps for result in world.locate(35))


@pytest.mark.parametrize(
    ("extra", "settings", "cause"),
    [
        ([], {}, "no calibration"),
        ([replace(LENS, matrix=(0,) * 9)], {}, "all zeros"),
        ([replace(LENS, size=Size(640, 480))], {}, "for 640x480"),
        ([replace(LENS, distortion=(-9, 0, 0, 0))], {}, "folds the picture"),
        ([LENS], {"target_frame": "world"}, "TF does not link event_camera to world"),
        (
            [LENS, Transform("base_link", "up", (0, 0, 0), (1, 0, 0, 0))],
            {"target_frame": "up"},
            "not look down",
        ),
        ([LENS], {"workspace_max": [0.05, 1, 1]}, "outside the workspace"),
    ],
)
def test_what_is_missing_is_named(extra, settings, cause):
    last = fixed(ONE).locate(25, extra, **settings)[-1]
    assert not last.grasps
    assert cause in last.missing


def test_grasps_are_given_in_a_target_frame_that_need_not_point_up():
    wall = looking_down(0.3, 0.2, 0.1, turn=(1.2, 0.3, 0))
    extra = LENS, Transform.from_matrix("base_link", "wall", wall)
    results = fixed(ONE).locate(40, extra, target_frame="wall", support_frame="base_link")
    grasp = results[-1].best_grasp
    assert (grasp.frame, grasp.method) == ("wall", "triangulation")
    assert_fits(replace(grasp, pose=wall @ grasp.pose, top=ONE.height), ONE)


def test_a_neighbour_turns_the_jaws_and_a_wide_block_is_never_offered():
    square = Block(0, 0, 0.04, 0.045, yaw=0)
    beside, wide = Block(0.047, 0, 0.04, 0.045, yaw=0), Block(-0.15, 0, 0.1, 0.12)
    grasps = by_id(fixed(square, beside, wide).locate(45)[-1])
    assert abs(grasps[1].pose[1, 1]) > 0.98
    assert grasps[3].score == 0 < grasps[1].score
    last = fixed(wide).locate(30)[-1]
    assert last.best_grasp is None
    assert "too wide" in last.missing


def test_a_block_cut_by_the_edge_has_no_score():
    grasps = by_id(fixed(Block(0, 0), Block(0, 0.29, yaw=0), dots=True).locate(40)[-1])
    assert grasps[2].score == 0 < grasps[1].score
    assert "cuts it off" in grasps[2].reason


def test_an_estimate_holds_with_its_age_out_of_view_and_is_taken_up_by_a_new_id():
    def camera(window):
        return (
            scan(window)
            if window < 35
            else looking_down(0.075 + 0.6 * np.sin(np.pi * min(window - 35, 60) / 60))
        )

    results = World(lambda window: {1 if window < 65 else 7: ONE}, camera).locate(112)
    away = results[70]
    assert not away.objects
    assert away.best_grasp is None
    assert away.grasps[0].age_ns > 4 * 10**8
    assert_fits(away.grasps[0], ONE)
    assert [grasp.id for grasp in results[-1].grasps] == [7]
    assert results[-1].best_grasp


def test_an_estimate_holds_through_the_approach():
    def camera(window):
        share = np.clip((window - 35) / 40, 0, 1)
        return (
            scan(window) if window < 35 else looking_down(0.075, 0.05 * share, 0.6 - 0.47 * share)
        )

    for result in fixed(ONE, camera=camera).locate(90)[38::5]:
        assert_fits(result.grasps[0], ONE)


@pytest.mark.parametrize(
    "later", [{}, {1: replace(ONE, x=0.12)}, {1: replace(ONE, yaw=1.2)}, {2: replace(ONE, y=-0.1)}]
)
def test_an_object_that_is_moved_or_taken_is_dropped_and_never_offered(later):
    results = World(lambda window: {1: ONE} if window <= 40 else later).locate(50)
    assert results[39].best_grasp
    assert not any(result.best_grasp for result in results[40:])
    assert not results[-1].grasps


def test_a_mask_that_outlasts_its_object_is_not_offered():
    there = fixed(ONE).result(39)

    def linger(result):
        return (
            result if result.objects else replace(result, masks=there.masks, objects=there.objects)
        )

    world = World(lambda window: {1: ONE} if window <= 40 else {})
    results = world.locate(70, change=linger, support_frame="base_link")
    assert results[39].best_grasp
    assert not any(result.best_grasp for result in results[40:])
    assert not any(result.grasps for result in results[45:])


def test_held_masks_are_checked_again_once_the_camera_moves_on():
    def camera(window):
        return looking_down(0.075 + 0.004 * (window - 50)) if window > 50 else scan(window)

    world = fixed(ONE, camera=camera)
    held = world.result(39)

    def hold(result):
        is_held = result.stamp_us > held.stamp_us
        return replace(result, masks=held.masks, objects=held.objects) if is_held else result

    results = world.locate(62, change=hold)
    assert all(result.best_grasp for result in results[40:50])
    assert not any(result.best_grasp for result in results[58:])


def test_a_lost_mask_or_a_stale_window_holds_the_estimate_but_does_not_offer_it():
    for spoil in (unseen, lambda result: replace(result, stale=True)):
        results = fixed(ONE).locate(60, change=lambda r, f=spoil: f(r) if r.stamp_us > 10**6 else r)
        assert results[-1].best_grasp is None
        assert results[-1].grasps[0].age_ns == 5 * 10**8


def test_late_tf_delays_grasps_without_changing_them_and_tf_that_stops_is_reported():
    world, rig = World(lambda _: PAIR), Rig()
    rig.calibration, grasping, late = LENS, GraspStage(Settings(), rig), []
    transforms = list(world.transforms(36))
    for index in range(90):
        while transforms and (transforms[0].stamp_ns or 0) <= (index - 1) * 25 * 10**6:
            rig.poses.add(transforms.pop(0))
        late += grasping.push(
            world.result(min(index, 36)) if index < 37 else unseen(world.result(index, False))
        )
        assert index != 20 or len(late) < 20
    for ours, prompt in zip(late[5:36], world.locate(36)[5:], strict=True):
        assert [grasp.top for grasp in ours.grasps] == pytest.approx(
            [grasp.top for grasp in prompt.grasps], abs=0.003
        )
    assert "TF for tool0 has stopped" in late[-1].missing
    assert late[-1].best_grasp is None


def test_live_a_late_map_holds_up_the_results_only_briefly(monkeypatch):
    release, build_map = threading.Event(), map_updater.build_map
    monkeypatch.setattr(map_updater, "build_map", lambda *a: release.wait(30) and build_map(*a))
    world, rig = fixed(ONE, camera=arc, dots=True), Rig()
    list(rig.sift([LENS, *world.transforms(300)]))
    grasping, results = GraspStage(Settings(), rig, is_live=True), []
    for index in range(300):
        results += grasping.push(world.result(index))
        assert len(results) >= index + 1 - 3
        if index == 40:
            assert not any(result.grasps for result in results)
            release.set()
        if results and results[-1].best_grasp:
            break
    assert_fits(results[-1].best_grasp, ONE)


def test_a_settled_grasp_is_withdrawn_when_a_neighbour_arrives_even_without_a_mask():
    world = World(lambda window: {1: ONE} | ({2: Block(0.15, 0.07)} if window > 60 else {}))

    def hide(result):
        return Result.of_masks(result.window, result.masks * (result.masks == 1))

    results = world.locate(70, change=hide)
    assert results[58].best_grasp.id == 1
    assert not any(result.best_grasp for result in results[60:])
    assert "changed" in results[-1].missing


def test_the_map_has_the_table_and_the_objects_and_forgets_what_is_taken():
    world = World(lambda window: PAIR if window <= 45 else {2: PAIR[2]}, arc, dots=True)
    results = world.locate(56)

    def on_top_of(block, result):
        points = result.map.points
        is_near = np.hypot(*(points[:, :2] - (block.x, block.y)).T) < 0.06
        return np.count_nonzero(is_near & (np.abs(points[:, 2] - block.height) < 0.004))

    assert results[44].map.table[:, 2] == pytest.approx(0, abs=0.003)
    assert on_top_of(PAIR[1], results[44]) > 30
    assert on_top_of(PAIR[1], results[-1]) == 0
    assert on_top_of(PAIR[2], results[-1]) == on_top_of(PAIR[2], results[44]) > 30
    assert results[-1].best_grasp.id == 2
    assert 2 <= sum(result.is_map_news for result in results) <= 8


def test_a_grasp_below_min_grasp_score_is_listed_but_is_not_the_best():
    last = fixed(ONE).locate(40, min_grasp_score=0.99)[-1]
    assert last.grasps[0].score > 0.3
    assert last.best_grasp is None
    assert "min_grasp_score" in last.missing
