"""Describes a calibration, in a few lines and as a page."""

from pathlib import Path

import cv2
import numpy as np

from evseg_ros.offline.calibration.checks import LIMITS, PICTURE_CORNERS, residuals_by_cell
from evseg_ros.offline.calibration.detection import eight_bits
from evseg_ros.offline.calibration.model import rms
from evseg_ros.offline.calibration.result import TABLE_REACH_M, CalibrationResult, Tolerances
from evseg_ros.offline.calibration.rig_files import SIGNATURE, urdf_joint
from evseg_ros.offline.calibration.solver import SolverOutcome
from evseg_ros.output.page import Plot, embedded_jpeg, plot, write_page
from evseg_ros.settings import Settings

_MAX_DOTS = 5000
_SHOWN_FRAMES = 6
# Residuals are drawn at this many times their size, on a picture of this width in pixels.
_RESIDUAL_GAIN, _DRAWN_WIDTH = 200, 346


def findings(
    outcome: SolverOutcome, result: CalibrationResult, settings: Settings
) -> dict[str, str]:
    rig, setup, errors_px = result.fit.rig, outcome.setup, result.validation.errors_px
    fx, _, cx, _, fy, cy, *_ = rig.lens.matrix
    shift, turn, focal, offset = result.tolerances.texts()
    position = ", ".join(f"{1000 * length:.1f}" for length in rig.mount[:3, 3])
    table = "not measured, so support_frame and support_height stay as you set them"
    if result.table:
        table = (
            f"{1000 * (rig.board_pose[2, 3] - setup.thickness_m):.1f} mm high in "
            f"{setup.board_frame} under the board, sloping by {result.table.slope_degrees:.2f} "
            f"degrees; to {1000 * result.table.tolerance_m:.1f} mm within {TABLE_REACH_M} m"
        )
    found = {
        "lens": f"focal lengths {fx:.2f} and {fy:.2f} px, to {focal}; centre {cx:.1f}, {cy:.1f}",
        "mount": f"{position} mm in {setup.mount_frame}, to {shift} and {turn}",
        "clock": f"time_offset {settings.time_offset + rig.offset_s:.4f} s, to {offset}",
        "table": table,
        "left out": f"each of {len(errors_px)} views, from a fit without it, misses by a median of "
        f"{np.median(errors_px):.2f} px, and at worst {errors_px.max():.2f}",
    }
    defaults = [Settings.model_fields[name].default for name in Tolerances._fields]
    if np.greater(result.tolerances, defaults).any():
        found["note"] = (
            "a tolerance is wider than its default, so grasps get wider margins than before: the "
            "arm's TF may be inexact, or the move too small"
        )
    return found


def write_report(path: Path, outcome: SolverOutcome, name: str, settings: Settings) -> None:
    recording, result, views = outcome.recording, outcome.result, outcome.views()
    scale = _DRAWN_WIDTH / recording.size.width
    views = result.fit.views if result else views
    dots = scale * views.pixels[views.is_seen]
    is_good = not outcome.problems
    write_page(
        path,
        "calibration.html",
        signature=SIGNATURE,
        name=name,
        board=outcome.setup.board,
        problems=outcome.problems,
        checks=outcome.checks,
        findings=findings(outcome, result, settings) if result and is_good else {},
        urdf=urdf_joint(result.fit.rig.mount, outcome.setup.mount_frame, recording.camera_frame)
        if result and is_good
        else "",
        size=np.multiply(recording.size, scale),
        cells=LIMITS.cells,
        picture_corners=[
            (cell, corner in outcome.uncovered)
            for corner, cell in PICTURE_CORNERS.items()
            if outcome.uncovered is not None
        ],
        dots=dots[np.random.default_rng(0).permutation(len(dots))[:_MAX_DOTS]],
        gain=_RESIDUAL_GAIN,
        biases=[
            (*(scale * pixel), *(scale * _RESIDUAL_GAIN * residuals.mean(axis=0)), rms(residuals))
            for pixel, residuals in (residuals_by_cell(result.fit) if result else ())
        ],
        plots=_plots(outcome),
        frames=_frames(outcome),
    )


def _plots(outcome: SolverOutcome) -> list[Plot]:
    times_s, found = outcome.recording.times_s, outcome.found
    lines = {
        "Width of the squares' edges, px": [
            (times_s[index], found[index].edge_px) for index in found
        ]
    }
    if outcome.result:
        fit, validation, *_ = outcome.result
        lines = {
            "Miss of each view when it is left out, px": list(
                zip(fit.views.times_s, validation.errors_px, strict=True)
            ),
            "Corners seen": list(
                zip(fit.views.times_s, fit.views.is_seen.sum(axis=1), strict=True)
            ),
        } | lines
    return [plot(title, "seconds", {"": points}) for title, points in lines.items() if points]


def _frames(outcome: SolverOutcome) -> list[tuple[str, str]]:
    """Returns captions and pictures of a few frames, with the corners that were found."""
    recording, frames = outcome.recording, []
    chosen = list(outcome.found) or list(range(len(recording.images)))
    for index in chosen[:: -(-len(chosen) // _SHOWN_FRAMES)]:
        scale = 2 * _DRAWN_WIDTH / recording.size.width
        grey = cv2.resize(eight_bits(recording.images[index]), None, fx=scale, fy=scale)
        picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
        pixels = outcome.found[index].pixels if outcome.found else np.zeros((0, 2))
        for pixel in pixels[np.isfinite(pixels[:, 0])]:
            centre = np.rint((pixel + 0.5) * scale - 0.5).astype(int).tolist()
            cv2.circle(picture, centre, 6, (11, 140, 255), 2, cv2.LINE_AA)
        frames.append((f"At {recording.times_s[index]:.1f} s", embedded_jpeg(picture)))
    return frames
