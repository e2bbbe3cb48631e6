"""The corner finder and the fit, on photos from OpenCV's `samples/data`. `-s` shows the figures."""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from evseg_ros.mapping.lens import Lens
from evseg_ros.offline.calibration import model
from evseg_ros.offline.calibration.board import Board
from evseg_ros.offline.calibration.detection import find_board, search_frames
from evseg_ros.offline.calibration.fit import FitProblem, fit_rig, free
from evseg_ros.offline.calibration.model import BoardViews, RigModel, project, rms, transformed
from evseg_ros.offline.calibration.start import board_poses, first_lens
from evseg_ros.sensor.calibration_files import read_calibration
from support.streams import SHARED_DATA

FOLDER = Path(os.environ.get("OPENCV_SAMPLES_DATA_PATH", SHARED_DATA / "opencv_samples"))

pytestmark = pytest.mark.skipif(
    not (FOLDER / "left_intrinsics.yml").exists(),
    reason="set OPENCV_SAMPLES_DATA_PATH to the folder samples/data of OpenCV's source",
)


def grey(path):
    return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)


def test_the_lens_is_the_published_one(monkeypatch):
    published, board = read_calibration(FOLDER / "left_intrinsics.yml"), Board((9, 6), 0.025)
    images = [grey(path) for path in sorted(FOLDER.glob("left[0-9][0-9].jpg"))]
    views = BoardViews.of(search_frames(images, board), np.arange(len(images)), board)
    lens = first_lens(views, board, published.size)
    # No arm held this camera, so the photos' own first poses stand in, and count for nothing.
    monkeypatch.setattr("evseg_ros.offline.calibration.fit._MIN_ARM_NOISE", 1.0)
    cameras = np.linalg.inv(board_poses(views, board, Lens(lens)))
    unknowns = free(slice(model.STRETCH.start, model.UNKNOWNS))
    problem = FitProblem(lambda times: cameras[views.times_s.searchsorted(times)], False, unknowns)
    fit = fit_rig(problem, RigModel(board, lens, np.eye(4), np.eye(4)), views)

    ours, theirs = (
        np.array(calibration.matrix)[[0, 4, 2, 5]] for calibration in (fit.rig.lens, published)
    )
    error_px = rms(fit.lens_residuals[fit.views.is_seen])
    print(f"{len(fit.views)} views: {ours.round(1)} against {theirs.round(1)}; {error_px:.2f} px")
    assert len(fit.views) >= 12
    assert ours[:2] == pytest.approx(theirs[:2], rel=0.01)
    assert ours[2:] == pytest.approx(theirs[2:], abs=3)
    assert error_px < 0.2


def test_a_photo_of_a_charuco_board_fits_its_published_lens():
    lens = Lens(read_calibration(FOLDER / "aruco" / "tutorial_camera_charuco.yml"))
    board = Board((4, 6), 0.04, "6X6_250", 0.5)
    found = find_board(grey(FOLDER / "aruco" / "choriginal.jpg"), board)
    views = BoardViews.of({0: found}, np.zeros(1), board)
    expected = project(lens.calibration, transformed(board_poses(views, board, lens), board.points))
    print(f"ChArUco: {rms((views.pixels - expected)[views.is_seen]):.2f} px")
    assert views.is_seen.all()
    assert rms((views.pixels - expected)[0]) < 0.4
