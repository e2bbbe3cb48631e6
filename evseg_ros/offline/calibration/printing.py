"""Writes a board as a PDF that prints at its true size."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from evseg_ros.errors import EvsegError
from evseg_ros.files import whole_file
from evseg_ros.offline.calibration.board import Board

# Each paper has its long and its short side.
PAPERS_MM = {
    "a4": (297, 210),
    "letter": (279.4, 215.9),
    "a3": (420, 297),
    "tabloid": (431.8, 279.4),
    "a2": (594, 420),
    "a1": (841, 594),
}

_MARGIN_MM, _RULER_MM = 15, 100
_DOTS_PER_MM = 12
# A square's side is a multiple of this many dots, so that usual markers are centred to the dot.
_DOT_MULTIPLE = 16


def write_board(path: Path, board: Board, paper: str, caption: str) -> None:
    square_mm = 1000 * board.square_m
    board_mm = square_mm * np.array(board.squares)
    fitting = [
        name
        for name, (long, short) in PAPERS_MM.items()
        if max(board_mm) + 2 * _MARGIN_MM <= long and min(board_mm) + 2 * _MARGIN_MM <= short
    ]
    if paper not in fitting:
        remedy = f"use --paper {fitting[0]}" if fitting else "use fewer or smaller squares"
        raise EvsegError(
            f"a board of {board_mm[0]:g} by {board_mm[1]:g} mm does not fit on {paper} with "
            f"margins of {_MARGIN_MM} mm: {remedy}"
        )
    square_px = _DOT_MULTIPLE * int(np.ceil(square_mm * _DOTS_PER_MM / _DOT_MULTIPLE))
    px_per_mm, pattern = square_px / square_mm, board.picture(square_px)
    if pattern.shape[0] > pattern.shape[1]:
        pattern = np.rot90(pattern)
    width, height = (round(side * px_per_mm) for side in PAPERS_MM[paper])
    page = np.full((height, width), 255, np.uint8)
    top, left = np.subtract(page.shape, pattern.shape) // 2
    page[top : top + pattern.shape[0], left : left + pattern.shape[1]] = pattern

    def dots(*millimetres: float) -> list[int]:
        return [round(length * px_per_mm) for length in millimetres]

    def write(text: str, x_mm: float, y_mm: float) -> None:
        font = cv2.FONT_HERSHEY_SIMPLEX
        scale = cv2.getFontScaleFromHeight(font, round(2.5 * px_per_mm))
        cv2.putText(page, text, dots(x_mm, y_mm), font, scale, (0,), 2)

    write(caption, _MARGIN_MM, 9)
    bar_mm = PAPERS_MM[paper][1] - 8
    (x, end), (y, bottom) = dots(_MARGIN_MM, _MARGIN_MM + _RULER_MM), dots(bar_mm, bar_mm + 1)
    page[y:bottom, x:end] = 0
    write(f"This bar is {_RULER_MM} mm long at true size.", _RULER_MM + 20, bar_mm + 1.5)
    path.parent.mkdir(parents=True, exist_ok=True)
    with whole_file(path) as partial:
        Image.fromarray(page > 127).save(partial, "PDF", resolution=25.4 * px_per_mm, title=caption)
