from dataclasses import replace

import cv2
import numpy as np
import pytest

from evseg_ros.offline.calibration.corners import refine_corners
from evseg_ros.offline.calibration.detection import find_board
from support.boards import CHARUCO, CHESSBOARD

SQUARE_PX, MARGIN_PX = 24, 30


def photographed(pattern):
    return cv2.GaussianBlur(np.pad(pattern, MARGIN_PX, constant_values=255), (0, 0), 0.8)


def pixels_of(board, points):
    middle = MARGIN_PX + SQUARE_PX * np.array(board.squares) / 2 - 0.5
    return middle + points[..., :2] * SQUARE_PX / board.square_m


def test_hidden_corners_are_dropped_and_uneven_light_moves_none():
    image = photographed(CHESSBOARD.picture(SQUARE_PX)).astype(float) + 20
    image[:, :113] = 100
    image *= np.exp(np.linspace(0, 2, image.shape[1]))
    truth = pixels_of(CHESSBOARD, CHESSBOARD.points)
    found = refine_corners(image, CHESSBOARD, truth + 1.5, lambda p: pixels_of(CHESSBOARD, p))
    is_hidden = truth[:, 0] < 113
    assert np.isnan(found.pixels[is_hidden]).all()
    assert found.pixels[~is_hidden] == pytest.approx(truth[~is_hidden], abs=0.03)


@pytest.mark.parametrize("is_legacy", [False, True])
def test_both_layouts_of_a_charuco_board_are_read(is_legacy):
    board = replace(CHARUCO, corners=(8, 5))
    size = np.multiply(board.squares, SQUARE_PX).tolist()
    found = find_board(photographed(board.charuco(is_legacy=is_legacy).generateImage(size)), board)
    assert found.pixels == pytest.approx(pixels_of(board, board.points), abs=0.15)
