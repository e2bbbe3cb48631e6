"""The benchmark's rows: a kind of cell, a fault, and the settings that a user would give."""

from dataclasses import dataclass, field
from typing import Any

from evseg_ros.evaluation.picks import faults

_AT_TOLERANCE = faults.rig_fault(mount_m=0.003, degrees=1, focal=0.02, late_s=0.03)
_CALIBRATED = {
    "mount_tolerance": 0.001,
    "mount_angle_tolerance": 0.3,
    "focal_tolerance": 0.005,
    "time_tolerance": 0.01,
}
_TABLE = {"support_frame": "base_link"}


@dataclass(frozen=True)
class Row:
    """`cell` is one of `CELLS`. `cause` is a phrase that the reasons should contain, if any.

    With `gives_heights`, `object_height` is the objects' true range, widened by 2 mm each way.
    """

    title: str
    cell: str
    fault: faults.Fault = faults.no_fault
    settings: dict[str, Any] = field(default_factory=dict)
    cause: str = ""
    mode: str = "segnet"
    has_frames: bool = True
    gives_heights: bool = False


ROWS = {
    "one": Row("One object", "one"),
    "one_tight": Row("The same, tight tolerances", "one", settings=_CALIBRATED),
    "six": Row("Six objects", "six"),
    "six_tight": Row("The same, tight tolerances", "six", settings=_CALIBRATED),
    "straight": Row("Six, straight scan", "straight"),
    "egmm": Row("Six, mode `egmm`", "six", mode="egmm"),
    "events": Row("Six, frames off", "six", has_frames=False),
    "true_masks": Row("Six, true masks", "six", faults.true_masks),
    "rig": Row("Six, rig at its tolerances", "six", _AT_TOLERANCE),
    "rig_table": Row("The same, table given", "six", _AT_TOLERANCE, _TABLE),
    "bin": Row("Six in a bin", "bin"),
    "bin_rig": Row("Six in a bin, rig at its tolerances", "bin", _AT_TOLERANCE),
    "bin_events": Row("Six in a bin, frames off", "bin", has_frames=False),
    "heap": Row("Heaps", "heap"),
    "posts": Row("Beside posts and a wall", "posts"),
    "holes": Row("Masks with false holes", "six", faults.false_holes),
    "partial": Row("Masks of part of each object", "six", faults.partial_masks),
    "unmasked": Row("Neighbours without masks", "six", faults.missing_masks),
    "arm2": Row("A second robot's TF in the bag", "six", faults.other_robot),
    "fixed": Row(
        "Fixed camera, `object_height` given", "fixed", settings=_TABLE, gives_heights=True
    ),
    "fixed_unknown": Row(
        "Fixed camera, heights unknown", "fixed", settings=_TABLE, cause="object_height"
    ),
    "flat": Row("Prints and flat parts", "flat"),
    "flat_rig": Row("The same, rig at its tolerances", "flat", _AT_TOLERANCE),
    "belt": Row("A belt at 10 to 50 mm/s", "belt", cause="moving"),
    "worse": Row(
        "Rig 80 ms late and 3 degrees off",
        "six",
        faults.rig_fault(degrees=3, late_s=0.08),
        cause="worse than its tolerances",
    ),
    "placeholder": Row(
        "The driver's placeholder calibration",
        "six",
        faults.placeholder_calibration,
        cause="no calib",
    ),
    "time_step": Row("Time steps back", "six", faults.time_steps_back),
}
