from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from evseg_ros.offline.calibration.arm import pose_of
from evseg_ros.offline.calibration.board import Board
from evseg_ros.offline.calibration.checks import check_table, uncovered_corners
from evseg_ros.offline.calibration.fit import FitProblem, fit_rig, validate
from evseg_ros.offline.calibration.model import UNKNOWNS, BoardViews, RigModel, project, transformed
from evseg_ros.offline.calibration.recording import MAX_FRAMES, read_board_recording
from evseg_ros.offline.calibration.result import CalibrationResult, CalibrationSetup, Tolerances
from evseg_ros.offline.calibration.solver import calibrate
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame
from evseg_ros.sensor.poses import Transform
from evseg_ros.settings import Settings
from support.boards import CHARUCO, CHESSBOARD, quick_cell, stream_of


def solve(cell, items=None, **told):
    frames = ("base_link", "tool0") if cell.is_fixed else ("tool0", "base_link")
    recording = read_board_recording(items or stream_of(cell), Settings(), pytest.fail)
    setup = replace(CalibrationSetup(cell.board, *frames, cell.is_fixed), **told)
    return calibrate(recording, setup, Settings())


def assert_is_right(outcome, cell):
    assert outcome.problems == []
    rig = outcome.result.fit.rig
    truth = replace(rig, lens=cell.lens, mount=cell.mount, offset_s=cell.offset_s)
    errors = Tolerances.between(truth, rig)
    assert np.less(errors, (0.001, 0.2, 0.003, 0.002)).all()
    assert np.less(errors, outcome.result.tolerances).all()


@pytest.mark.parametrize(
    ("board", "is_fixed"), [(CHESSBOARD, False), (Board((6, 6), 0.03), False), (CHARUCO, True)]
)
def test_the_rig_is_found_from_whole_and_partial_views(board, is_fixed):
    cell = quick_cell(board, is_fixed=is_fixed)
    outcome = solve(cell, thickness_m=0.004)
    assert_is_right(outcome, cell)
    assert (outcome.result.fit.views.is_seen.mean(axis=1) < 0.7).sum() > 10
    if is_fixed:
        assert outcome.result.table is None
    else:
        normal, height_m, _ = outcome.result.table
        assert normal @ cell.board_pose[:3, 3] - height_m == pytest.approx(0.004, abs=0.001)


def test_a_gap_and_a_glitch_in_tf_are_left_out():
    cell, items = quick_cell(), []
    for item in stream_of(cell):
        time_s = item.stamp_ns / 1e9 if isinstance(item, Transform) else 0
        if 3.0 < time_s < 3.05:
            item = replace(item, position=tuple(np.add(item.position, 0.02)))
        items += [] if 1.5 < time_s < 2 else [item]
    assert_is_right(solve(cell, items), cell)


def test_a_sloping_board_is_the_table_only_if_the_user_says_so():
    cell = quick_cell()
    slope = pose_of(Rotation.from_euler("x", 5, degrees=True), np.zeros(3))
    cell = replace(cell, board_pose=slope @ cell.board_pose)
    (problem,) = solve(cell).problems
    assert "--table sloped" in problem
    outcome = solve(cell, table="sloped")
    assert_is_right(outcome, cell)
    assert outcome.result.table.normal == pytest.approx(-cell.board_pose[:3, 2], abs=0.002)


@pytest.mark.parametrize(
    ("cell", "told", "advice"),
    [
        (quick_cell(turns=(0, 0, 0.6)), {}, "also turn it both ways about its x and y axes"),
        (quick_cell(turns=(0, 0, 0)), {}, "tool0 hardly turns"),
        (quick_cell(reach=0.1, zoom=0), {}, "never reached the picture's top left, top right"),
        (replace(quick_cell(CHESSBOARD, reach=0.3), defocus_px=3), {}, "views are blurred"),
        (quick_cell(), {"board": replace(CHARUCO, square_m=0.026)}, "mm, not 26"),
        (quick_cell(), {"board": replace(CHARUCO, corners=(9, 7))}, "counts inner corners"),
        (quick_cell(), {"mount_frame": "base_link", "board_frame": "tool0"}, "--mount-frame"),
        (replace(quick_cell(), offset_s=3), {}, "on a clock within 2 s"),
        (replace(quick_cell(), tf_noise_m=0.003), {}, "the arm inexact"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_determined_is_refused_with_its_remedy(cell, told, advice):
    assert advice in " ".join(solve(cell, **told).problems)


def test_a_stretched_and_bowed_print_is_measured_and_shows_no_table():
    cell, times_s = quick_cell(), np.linspace(0, 5, 50)
    flat = RigModel(cell.board, cell.lens, cell.mount, cell.board_pose)
    bowed = replace(flat, scale=1.005, stretch=0.004, bow_m=np.array([0.002, 0, 0]))

    def arm(times_s):
        return np.array([cell.tool_pose(1e6 * time_s) for time_s in times_s])

    points = transformed(bowed.board_in_camera(arm, times_s), bowed.shaped(cell.board.points))
    pixels = project(cell.lens, points)
    pixels[((pixels < 0) | (pixels > DAVIS346)).any(axis=2)] = np.nan
    problem = FitProblem(arm, False, np.ones(UNKNOWNS, bool))
    fit = fit_rig(problem, flat, BoardViews(np.arange(50), times_s, pixels))
    assert (fit.rig.scale, fit.rig.stretch) == pytest.approx((1.005, 0.004), abs=1e-4)
    assert fit.rig.mount == pytest.approx(cell.mount, abs=1e-4)
    setup = CalibrationSetup(cell.board, "tool0", "base_link")
    table = CalibrationResult.of(fit, validate(problem, fit), setup).table
    (failed,) = (check for check in check_table(table, fit, setup) if not check.passed)
    assert "bowed by 2.0 mm" in failed.advice


def test_a_recording_without_events_cannot_give_the_nodes_clock():
    cell = quick_cell()
    items = [item for item in stream_of(cell) if not isinstance(item, EventBatch)]
    (problem,) = solve(cell, items).problems
    assert "record the events topic" in problem


def test_a_corner_that_the_gripper_hides_need_not_be_covered():
    pixels = np.tile([(5.0, 5), (340, 5), (5, 255), (np.nan, np.nan)], (5, 1, 1))
    views, is_hidden = (
        BoardViews(np.arange(5), np.arange(5), pixels),
        np.zeros(DAVIS346.shape, bool),
    )
    assert uncovered_corners(views, DAVIS346, is_hidden) == ["bottom right"]
    is_hidden[200:, 280:] = True
    assert uncovered_corners(views, DAVIS346, is_hidden) == []


def test_a_long_recording_is_thinned_and_cut_with_a_notice():
    frames = (Frame(np.zeros((8, 8), np.uint16), 100_000 * count) for count in range(1, 10**6))
    notices = []
    recording = read_board_recording(frames, Settings(), notices.append)
    assert notices == ["only the first 120 s of the recording are used"]
    assert MAX_FRAMES / 2 <= len(recording.images) <= MAX_FRAMES
    assert np.diff(recording.times_s) == pytest.approx(0.4)
