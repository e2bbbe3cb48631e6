"""Lists the benchmark's rows. Each has a kind of cell, a fault, and the user's settings."""

from dataclasses import dataclass, field
from typing import Any

from picks import faults

_AT_TOLERANCE = faults.rig_fault(mount_m=0.003, degrees=1, focal=0.02, late_s=0.03)
_CALIBRATED = {
    "mount_tolerance": 0.001,
    "mount_angle_tolerance": 0.3,
    "focal_tolerance": 0.005,
    "time_tolerance": 0.01,
}
_TABLE = {"support_frame": "base_link"}


@dataclass(frozen=True)
class PickScenario:
    """One row of the picking benchmark.

    `cell` is a key of `CELLS`. `cause` is a phrase that the reasons for a missing grasp should
    contain. With `gives_heights`, `object_height` is the objects' true range, widened by 2 mm each
    way.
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
    "one": PickScenario("One object", "one"),
    "one_tight": PickScenario("The same, tight tolerances", "one", settings=_CALIBRATED),
    "six": PickScenario("Six objects", "six"),
    "six_tight": PickScenario("The same, tight tolerances", "six", settings=_CALIBRATED),
    "straight": PickScenario("Six, straight scan", "straight"),
    "egmm": PickScenario("Six, mode `egmm`", "six", mode="egmm"),
    "events": PickScenario("Six, frames off", "six", has_frames=False),
    "true_masks": PickScenario("Six, true masks", "six", faults.true_masks),
    "rig": PickScenario("Six, rig at its tolerances", "six", _AT_TOLERANCE),
    "rig_table": PickScenario("The same, table given", "six", _AT_TOLERANCE, _TABLE),
    "bin": PickScenario("Six in a bin", "bin"),
    "bin_rig": PickScenario("Six in a bin, rig at its tolerances", "bin", _AT_TOLERANCE),
    "bin_events": PickScenario("Six in a bin, frames off", "bin", has_frames=False),
    "heap": PickScenario("Heaps", "heap"),
    "posts": PickScenario("Beside posts and a wall", "posts"),
    "holes": PickScenario("Masks with false holes", "six", faults.false_holes),
    "partial": PickScenario("Masks of part of each object", "six", faults.partial_masks),
    "unmasked": PickScenario("Neighbours without masks", "six", faults.missing_masks),
    "arm2": PickScenario("A second robot's TF in the bag", "six", faults.other_robot),
    "fixed": PickScenario(
        "Fixed camera, `object_height` given", "fixed", settings=_TABLE, gives_heights=True
    ),
    "fixed_unknown": PickScenario(
        "Fixed camera, heights unknown", "fixed", settings=_TABLE, cause="object_height"
    ),
    "flat": PickScenario("Prints and flat parts", "flat"),
    "flat_rig": PickScenario("The same, rig at its tolerances", "flat", _AT_TOLERANCE),
    "belt": PickScenario("A belt at 10 to 50 mm/s", "belt", cause="moving"),
    "worse": PickScenario(
        "Rig 80 ms late and 3 degrees off",
        "six",
        faults.rig_fault(degrees=3, late_s=0.08),
        cause="worse than its tolerances",
    ),
    "placeholder": PickScenario(
        "The driver's placeholder calibration",
        "six",
        faults.placeholder_calibration,
        cause="no calib",
    ),
    "time_step": PickScenario("Time steps back", "six", faults.time_steps_back),
}
