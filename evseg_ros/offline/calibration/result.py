"""Defines what a calibration is asked for, and what it finds."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.calibration import model
from evseg_ros.offline.calibration.arm import turn_of
from evseg_ros.offline.calibration.board import Board
from evseg_ros.offline.calibration.fit import Fit, Validation
from evseg_ros.offline.calibration.model import RigModel

SIGMAS = 3
# The table's uncertainty is given this far from the board's middle.
TABLE_REACH_M = 0.3
# A sheet of paper shows a table no better than this, however well the sheet is located.
_MIN_TABLE_TOLERANCE_M = 0.0015


@dataclass(frozen=True)
class CalibrationSetup:
    """The user's description of the board and the frames.

    The camera is fixed in `mount_frame`, and the board in `board_frame`. Unless `is_board_carried`
    is true, the board lies on the table, and is `thickness_m` thick.
    """

    board: Board
    mount_frame: str
    board_frame: str
    is_board_carried: bool = False
    table: Literal["level", "sloped", "none"] = "level"
    thickness_m: float = 0.0


class Tolerances(NamedTuple):
    """The possible errors of a rig. The fields have the names and the units of their settings."""

    mount_tolerance: float
    mount_angle_tolerance: float
    focal_tolerance: float
    time_tolerance: float

    @classmethod
    def of_fit(cls, covariance: Array) -> "Tolerances":
        """Returns how far the fitted values themselves may be off."""
        parts = model.MOUNT_SHIFT, model.MOUNT_TURN, model.FOCAL, model.OFFSET
        shift, turn, focal, offset = (bound(covariance, part) for part in parts)
        return cls(shift, float(np.degrees(turn)), focal, offset)

    @classmethod
    def between(cls, rig: RigModel, other: RigModel) -> "Tolerances":
        """Returns how far apart two calibrations are."""
        change = np.linalg.inv(rig.mount) @ other.mount
        return cls(
            float(np.linalg.norm(change[:3, 3])),
            float(np.degrees(turn_of(change).magnitude())),
            max(abs(other.lens.matrix[index] / rig.lens.matrix[index] - 1) for index in (0, 4)),
            abs(other.offset_s - rig.offset_s),
        )

    def texts(self) -> tuple[str, ...]:
        shift, turn, focal, offset = self
        return (
            f"{1e3 * shift:.1f} mm",
            f"{turn:.2f} degrees",
            f"{focal:.2%}",
            f"{1e3 * offset:.1f} ms",
        )


QUANTITIES = "The camera's position", "The camera's angle", "The focal length", "The clock's offset"
# No recording shows a warm camera's creep, or how much later live messages come than recorded ones.
MIN_TOLERANCES = Tolerances(0.001, 0.2, 0.003, 0.005)


class TablePlane(NamedTuple):
    """The plane of the points p with `normal @ p == height_m`, in the board's TF frame."""

    normal: Array
    height_m: float
    tolerance_m: float

    @property
    def slope_degrees(self) -> float:
        return float(np.degrees(np.arccos(np.clip(self.normal[2], -1, 1))))


class CalibrationResult(NamedTuple):
    fit: Fit
    validation: Validation
    tolerances: Tolerances
    table: TablePlane | None

    @classmethod
    def of(cls, fit: Fit, validation: Validation, setup: CalibrationSetup) -> "CalibrationResult":
        covariance, table = validation.covariance, None
        # The arm's own error misplaces the camera too, so twice its size over three axes is added.
        arm = 2 * np.sqrt(3) * np.array([fit.noise.arm_m, np.degrees(fit.noise.arm_radians), 0, 0])
        tolerances = np.maximum(Tolerances.of_fit(covariance) + arm, MIN_TOLERANCES)
        if setup.table != "none" and not setup.is_board_carried:
            normal, middle = -fit.rig.board_pose[:3, 2], fit.rig.board_pose[:3, 3]
            variances = np.diag(covariance)
            tilt, height = variances[model.BOARD_TURN][:2].max(), variances[model.BOARD_SHIFT][2]
            fitted_m = float(SIGMAS * np.sqrt(height + tilt * TABLE_REACH_M**2))
            tolerance_m = max(fitted_m, _MIN_TABLE_TOLERANCE_M)
            table = TablePlane(normal, float(normal @ middle - setup.thickness_m), tolerance_m)
        return cls(fit, validation, Tolerances(*tolerances.tolist()), table)


def bound(covariance: Array, part: slice) -> float:
    """Returns `SIGMAS` times the combined standard deviation of the unknowns in `part`."""
    return float(SIGMAS * np.sqrt(np.trace(covariance[part, part])))
