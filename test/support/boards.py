"""Short simulated recordings of a board."""

from dataclasses import replace

import numpy as np

from evseg_ros.offline.calibration.board import Board
from evseg_ros.offline.simulation.robot.boards import BoardCell

CHESSBOARD, CHARUCO = Board((8, 6), 0.025), Board((8, 6), 0.025, "4X4_250")


def quick_cell(board=CHARUCO, *, is_fixed=False, **wave):
    """The whole move in 5 s, and 100 frames."""
    cell = BoardCell.draw(np.random.default_rng(1), board, is_fixed=is_fixed)
    quick = replace(cell.wave, seconds=5, **wave)
    return replace(cell, wave=quick, exposure_us=2_000, frame_interval_us=50_000, defocus_px=0.6)


def stream_of(cell):
    return cell.stream(np.random.default_rng(0), has_events=False)
