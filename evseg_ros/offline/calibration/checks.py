"""Judges a recording and its fit. Each check that fails says what to do differently."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.mapping.lens import Lens
from evseg_ros.offline.calibration import model
from evseg_ros.offline.calibration.arm import MAX_OFFSET_S, turn_of
from evseg_ros.offline.calibration.board import Board
from evseg_ros.offline.calibration.corners import Corners
from evseg_ros.offline.calibration.fit import Fit
from evseg_ros.offline.calibration.model import BoardViews
from evseg_ros.offline.calibration.result import (
    QUANTITIES,
    CalibrationResult,
    CalibrationSetup,
    TablePlane,
    Tolerances,
    bound,
)
from evseg_ros.sensor.data import Size


@dataclass(frozen=True)
class CheckLimits:
    """The limits that a recording and its fit must meet."""

    min_searched_views: int = 10
    min_views: int = 40
    blurred_share: float = 0.5
    turn_degrees: float = 20
    # The picture is divided into a grid with `cells` cells a side. The cell at each of its corners
    # needs `corner_views` views.
    cells: int = 5
    corner_views: int = 5
    lens_error_px: float = 0.3
    # The mean residual within one cell shows a wrong lens model, where noise would average out.
    lens_bias_px: float = 0.15
    outlier_share: float = 0.1
    # A view whose reprojection error is over this share of a square is an outlier.
    outlier_squares: float = 0.25
    left_out_m: float = 0.003
    # An arm that errs by more than this along each axis is blamed for a wide tolerance.
    steady_arm_m: float = 0.0005
    scale_error: float = 0.01
    bow_m: float = 0.0015
    slope_degrees: float = 1.0
    table_tolerance_m: float = 0.003


LIMITS = CheckLimits()
# These are twice the settings' defaults, because a cheap arm is no more exact than that.
WIDEST_TOLERANCES = Tolerances(0.006, 2.0, 0.04, 0.06)
PICTURE_CORNERS = {
    "top left": (0, 0),
    "top right": (LIMITS.cells - 1, 0),
    "bottom left": (0, LIMITS.cells - 1),
    "bottom right": (LIMITS.cells - 1, LIMITS.cells - 1),
}

_AGAINST_BLUR = "move more slowly, shorten the exposure and add light, or focus the lens"
_AGAINST_UNSTEADINESS = (
    "the pictures stray from TF, so see whether the camera or the board is loose, the computers' "
    "clocks unsteady or the arm inexact, and move more slowly"
)
_MIN_CELL_CORNERS = 20


class Check(NamedTuple):
    """The result of one check. `advice` applies only if the check has not `passed`."""

    name: str
    measured: str
    needed: str
    passed: bool
    advice: str


def check_events(has_events: bool) -> Check:
    return Check(
        "Events",
        "recorded" if has_events else "none",
        "recorded",
        has_events,
        "the nodes take the camera's clock from its events, so record the events topic too",
    )


def check_search(found: BoardViews, board: Board) -> Check:
    whole = "" if board.dictionary else "whole "
    return Check(
        "Frames in which a search found the board",
        str(len(found)),
        f"{LIMITS.min_searched_views} or more",
        len(found) >= LIMITS.min_searched_views,
        f"a {whole}{board} was found in only {len(found)} frames. --board counts inner corners, "
        "one fewer than squares, and a ChArUco board needs --charuco and its --dictionary. If "
        f"those are right, show the {whole}board for longer and from nearer. Against blur, "
        f"{_AGAINST_BLUR}",
    )


def check_blur(found: Collection[Corners]) -> Check:
    share = np.mean([view.is_blurred for view in found])
    width_px = np.median([view.edge_px for view in found])
    return Check(
        "Blurred views",
        f"{share:.0%}",
        f"up to {LIMITS.blurred_share:.0%}",
        bool(share <= LIMITS.blurred_share),
        f"{share:.0%} of the views are blurred, with edges about {width_px:.0f} px wide: "
        f"{_AGAINST_BLUR}, and bring the board nearer",
    )


def check_turns(arm_poses: Array, setup: CalibrationSetup) -> Check:
    """Checks that the arm rotates about two axes.

    Rotations about one axis alone leave the camera's position along that axis undetermined.
    """
    tool = np.linalg.inv(arm_poses) if setup.is_board_carried else arm_poses
    turns = turn_of(tool)
    vectors = (turns.mean().inv() * turns).as_rotvec(degrees=True)
    axes = np.linalg.eigh(vectors.T @ vectors)[1].T[::-1]
    first, second, _ = np.ptp(np.percentile(vectors @ axes.T, [2, 98], axis=0), axis=0)
    frame = setup.board_frame if setup.is_board_carried else setup.mount_frame
    advice = f"{frame} hardly turns: tilt it both ways about two axes, by 20 degrees or more"
    if first >= LIMITS.turn_degrees:
        lacking = " and ".join(np.delete(list("xyz"), np.abs(axes[0]).argmax()))
        advice = (
            f"{frame} turns about one axis only: also turn it both ways about its {lacking} axes, "
            "by 20 degrees or more"
        )
    return Check(
        "Range of turns about two axes",
        f"{first:.0f} and {second:.0f} degrees",
        f"{LIMITS.turn_degrees:.0f} degrees or more",
        bool(min(first, second) >= LIMITS.turn_degrees),
        advice,
    )


def check_agreement(outlier_share: float, setup: CalibrationSetup) -> Check:
    return Check(
        "Views that disagree with the arm",
        f"{outlier_share:.0%}",
        f"up to {LIMITS.outlier_share:.0%}",
        outlier_share <= LIMITS.outlier_share,
        f"the board does not move in the picture as TF says. Check that the camera is fixed to "
        f"{setup.mount_frame} (--mount-frame) and the board to {setup.board_frame} "
        f"(--board-frame), that neither slipped, that --board is right, and that TF is exact and "
        f"covers the recording, on a clock within {MAX_OFFSET_S:g} s of the camera's",
    )


def check_views(views: BoardViews) -> Check:
    return Check(
        "Views in the fit",
        str(len(views)),
        f"{LIMITS.min_views} or more",
        len(views) >= LIMITS.min_views,
        f"only {len(views)} sharp views have a pose in TF: record for longer, some 15 s",
    )


def cells_of(pixels: Array, size: Size) -> Array:
    """Returns the column and the row of each pixel's cell, or -1 for an unseen corner."""
    return np.nan_to_num(np.floor(pixels / size * LIMITS.cells), nan=-1).astype(int)


def uncovered_corners(views: BoardViews, size: Size, is_hidden: Array) -> list[str]:
    """Names the corners of the picture that the board reached in too few views.

    `is_hidden` marks the gripper's pixels, where no board can be seen.
    """
    cells, hidden = cells_of(views.pixels, size), cells_of(np.argwhere(is_hidden)[:, ::-1], size)
    return [
        name
        for name, cell in PICTURE_CORNERS.items()
        if (cells == cell).all(axis=2).any(axis=1).sum() < LIMITS.corner_views
        and (hidden == cell).all(axis=1).sum() < is_hidden.size / LIMITS.cells**2 / 3
    ]


def check_coverage(uncovered: list[str]) -> Check:
    return Check(
        "Corners of the picture that the board reached",
        str(len(PICTURE_CORNERS) - len(uncovered)),
        str(len(PICTURE_CORNERS)),
        not uncovered,
        f"the board never reached the picture's {', '.join(uncovered)}: move it far into "
        f"{'each of those corners' if uncovered[1:] else 'that corner'}, even if part of it leaves "
        "the picture",
    )


def residuals_by_cell(fit: Fit) -> Iterator[tuple[Array, Array]]:
    """Yields the mean pixel of the corners in each well-filled cell, and their (M, 2) residuals."""
    is_seen = fit.views.is_seen
    pixels, residuals = fit.views.pixels[is_seen], fit.lens_residuals[is_seen]
    cells = cells_of(pixels, fit.rig.lens.size)
    for cell in np.unique(cells, axis=0):
        if (is_inside := (cells == cell).all(axis=1)).sum() >= _MIN_CELL_CORNERS:
            yield pixels[is_inside].mean(axis=0), residuals[is_inside]


def check_lens(fit: Fit) -> Check:
    error_px = np.sqrt(2) * fit.noise.corner_px
    bias_px = max(
        (np.hypot(*residuals.mean(axis=0)) for _, residuals in residuals_by_cell(fit)), default=0
    )
    try:
        is_whole = Lens(fit.rig.lens).is_valid.mean() > 0.99
    except EvsegError:
        is_whole = False
    return Check(
        "Corners' distance from the lens model",
        f"{error_px:.2f} px, with a bias of up to {bias_px:.2f} px"
        + ", and it folds over" * (not is_whole),
        f"up to {LIMITS.lens_error_px} and {LIMITS.lens_bias_px} px",
        bool(is_whole and error_px <= LIMITS.lens_error_px and bias_px <= LIMITS.lens_bias_px),
        "the lens model does not fit the whole picture: use a flat board and more light, lock the "
        "focus, and go far into the picture's corners. A fisheye lens needs another tool",
    )


def check_left_out(result: CalibrationResult, square_px: float) -> Check:
    error_px = np.median(result.validation.errors_px)
    error_m = error_px / square_px * result.fit.rig.board.square_m
    return Check(
        "Median miss of views that were left out",
        f"{error_px:.2f} px, or {1000 * error_m:.1f} mm",
        f"up to {1000 * LIMITS.left_out_m:g} mm",
        bool(error_m <= LIMITS.left_out_m),
        f"views that were left out miss by {1000 * error_m:.1f} mm: {_AGAINST_UNSTEADINESS}",
    )


def check_square(result: CalibrationResult) -> Check:
    rig = result.fit.rig
    square_mm, uncertainty = (
        1000 * rig.board.square_m,
        bound(result.validation.covariance, model.SCALE),
    )
    return Check(
        "A square's side, by the arm's motion",
        f"{square_mm * rig.scale:.2f} mm, give or take {square_mm * uncertainty:.2f}",
        f"within {LIMITS.scale_error:.0%} of {square_mm:g} mm",
        abs(rig.scale - 1) <= LIMITS.scale_error + uncertainty,
        f"by the arm's motion a square is {square_mm * rig.scale:.2f} mm, not {square_mm:g}: "
        "measure across all the squares, and correct --square. If it is right, the arm's TF is not",
    )


def check_tolerances(result: CalibrationResult) -> Iterator[Check]:
    moves = (
        "turn the wrist further about all three axes, and also move nearer, farther and sideways",
        "turn the wrist further about all three axes, and also move sideways",
        "tilt the wrist further, and also move nearer and farther",
        "move faster, and change direction more often",
    )
    is_unsteady = result.fit.noise.arm_m > LIMITS.steady_arm_m
    for name, value, text, limit, limit_text, move in zip(
        QUANTITIES,
        result.tolerances,
        result.tolerances.texts(),
        WIDEST_TOLERANCES,
        WIDEST_TOLERANCES.texts(),
        moves,
        strict=True,
    ):
        remedy = _AGAINST_UNSTEADINESS if is_unsteady else move
        advice = f"{name.lower()} is known only to {text}: {remedy}"
        yield Check(f"{name} is known to", text, f"up to {limit_text}", value <= limit, advice)


def check_table(table: TablePlane, fit: Fit, setup: CalibrationSetup) -> Iterator[Check]:
    bow_m = np.ptp(fit.rig.shaped(setup.board.points)[:, 2])
    yield Check(
        "The board's bow",
        f"{1000 * bow_m:.1f} mm",
        f"up to {1000 * LIMITS.bow_m:g} mm",
        bool(bow_m <= LIMITS.bow_m),
        f"the board is bowed by {1000 * bow_m:.1f} mm, so it does not show the table: tape it flat",
    )
    yield Check(
        "The table's slope",
        f"{table.slope_degrees:.2f} degrees",
        "any" if setup.table == "sloped" else f"up to {LIMITS.slope_degrees:g}",
        setup.table == "sloped" or table.slope_degrees <= LIMITS.slope_degrees,
        f"the board slopes by {table.slope_degrees:.1f} degrees in {setup.board_frame}: lay it "
        "flat on the table. If it does lie flat, give --table sloped; if it cannot, --table none",
    )
    yield Check(
        "The table's height is known to",
        f"{1000 * table.tolerance_m:.1f} mm",
        f"up to {1000 * LIMITS.table_tolerance_m:g} mm",
        table.tolerance_m <= LIMITS.table_tolerance_m,
        f"the table's height is known only to {1000 * table.tolerance_m:.1f} mm: tilt the wrist "
        "further and move nearer and farther, or leave the table out with --table none",
    )
