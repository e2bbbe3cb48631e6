"""Writes a calibration as a parameter file and as ROS's lens file, and its mount for a URDF."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import quoteattr

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.offline.calibration.arm import turn_of
from evseg_ros.offline.calibration.model import RigModel
from evseg_ros.offline.calibration.result import CalibrationResult, CalibrationSetup
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.poses import quaternion_of
from evseg_ros.settings import Settings, parse_settings

# Each written file has this text near its start. A file without it is never replaced.
SIGNATURE = "Written by evseg calibrate"

_DECIMALS = 7


class RigFiles(NamedTuple):
    """The paths that a calibration writes.

    A refusal has a page of its own, so that it leaves an earlier calibration whole.
    """

    rig: Path
    lens: Path
    page: Path
    refusal: Path

    @classmethod
    def beside(cls, rig: Path) -> "RigFiles":
        if rig.suffix.lower() not in (".yaml", ".yml"):
            raise EvsegError(f"--out {rig} must name a .yaml file")
        endings = ".lens.yaml", ".html", ".refused.html"
        return cls(rig, *(rig.with_name(rig.stem + ending) for ending in endings))

    def check_replaceable(self, config: Path | None, *, overwrite: bool) -> None:
        for path in filter(Path.exists, self):
            if config and path.samefile(config):
                raise EvsegError(f"{path} is also --config: choose another --out")
            if not _is_ours(path):
                raise EvsegError(f"{path} was not written by this command: choose another --out")
            if not overwrite and path != self.refusal:
                raise EvsegError(f"{path} exists: choose another --out, or give --overwrite")


def rig_values(rig: RigModel, mount_frame: str, camera_frame: str) -> dict[str, Any]:
    """Returns the settings for the lens, the mount and the clock."""
    fx, _, cx, _, fy, cy, *_ = rig.lens.matrix
    return {
        "lens_size": list(rig.lens.size),
        "lens_intrinsics": [fx, fy, cx, cy],
        "lens_distortion": list(map(float, rig.lens.distortion)),
        "camera_frame": camera_frame,
        "mount_frame": mount_frame,
        "mount_position": rig.mount[:3, 3].tolist(),
        "mount_orientation": list(quaternion_of(rig.mount)),
        "time_offset": rig.offset_s,
    }


def calibrated_values(
    result: CalibrationResult, setup: CalibrationSetup, camera_frame: str, settings: Settings
) -> dict[str, Any]:
    """Returns the measured settings with the user's own, because ROS takes only one file."""
    values = rig_values(result.fit.rig, setup.mount_frame, camera_frame)
    values["time_offset"] += settings.time_offset
    values |= result.tolerances._asdict()
    if table := result.table:
        values |= table_values(setup.board_frame, table.normal, table.height_m)
    own = settings.model_dump(exclude_defaults=True, exclude={"calibration_file", *values})
    parse_settings(values | own)
    return values | own


def table_values(frame: str, normal: Array, height_m: float) -> dict[str, Any]:
    return {"support_frame": frame, "support_normal": normal.tolist(), "support_height": height_m}


def parameter_file(values: Mapping[str, Any], comment: str) -> str:
    lines = [f"    {name}: {_yaml(value)}" for name, value in values.items()]
    return "\n".join([f"# {comment}", "/**:", "  ros__parameters:", *lines, ""])


def lens_file(lens: Calibration, camera_name: str) -> str:
    """Returns the YAML that camera_info_manager reads."""
    matrix = np.reshape(lens.matrix, (3, 3))
    lines = [
        f"# {SIGNATURE}.",
        f"image_width: {lens.size.width}",
        f"image_height: {lens.size.height}",
        f"camera_name: {_yaml(camera_name)}",
        f"distortion_model: {lens.model}",
    ]
    for name, array in {
        "camera_matrix": matrix,
        "distortion_coefficients": np.array([lens.distortion], float),
        "rectification_matrix": np.eye(3),
        "projection_matrix": matrix @ np.eye(3, 4),
    }.items():
        rows, columns = array.shape
        data = _yaml(array.ravel().tolist())
        lines += [f"{name}:", f"  rows: {rows}", f"  cols: {columns}", f"  data: {data}"]
    return "\n".join([*lines, ""])


def urdf_joint(mount: Array, mount_frame: str, camera_frame: str) -> str:
    with warnings.catch_warnings():
        # At a pitch of 90 degrees many angles give the same turn, and any of them will do.
        warnings.filterwarnings("ignore", "Gimbal lock")
        angles = turn_of(mount).as_euler("xyz")
    xyz, rpy = (" ".join(f"{number:.6f}" for number in three) for three in (mount[:3, 3], angles))
    return (
        f"<link name={quoteattr(camera_frame)}/>\n"
        f'<joint name={quoteattr(f"{camera_frame}_joint")} type="fixed">\n'
        f"  <parent link={quoteattr(mount_frame)}/>\n"
        f"  <child link={quoteattr(camera_frame)}/>\n"
        f'  <origin xyz="{xyz}" rpy="{rpy}"/>\n'
        "</joint>"
    )


def _yaml(value: Any) -> str:
    """Formats a value for a parameter file.

    ROS refuses a list that mixes types, so a float always gets its decimal point, and no exponent.
    """
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, float):
        return np.format_float_positional(value, _DECIMALS, trim="0")
    return json.dumps(value, ensure_ascii=False)


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return SIGNATURE.encode() in file.read(4096)
