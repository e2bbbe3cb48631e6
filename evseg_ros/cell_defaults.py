"""Gives the settings that describe the simulated cell. It does not import the simulator."""

from evseg_ros.settings import Settings, parse_settings

BASE_FRAME, TOOL_FRAME = "base_link", "tool0"
# The bin stands at the origin, and the top of its floor has this z.
BIN_FLOOR_M = 0.002

_WORKSPACE_HEIGHT_M = 0.6
_TOLERANCES = {
    "mount_tolerance": 0.001,
    "mount_angle_tolerance": 0.15,
    "focal_tolerance": 0.003,
    "time_tolerance": 0.005,
}
# A setting whose name starts with one of these describes one particular real cell.
_REAL_CELL_PREFIXES = (
    *("calibration_file", "lens_", "mount_frame", "mount_position", "mount_orientation"),
    *("support_", "object_height", "target_frame", "camera_frame", "gripper_mask", "time_offset"),
)


def for_simulated_cell(settings: Settings) -> Settings:
    """Returns the settings with the simulated camera and bin in place of a real cell's.

    One parameter file can therefore serve both cells. Unless the settings give tolerances, they are
    set to values like those that `evseg calibrate` measures.
    """
    length, width, height = settings.sim_bin
    given = settings.model_dump(exclude_defaults=True)
    return parse_settings(
        _TOLERANCES
        | {name: value for name, value in given.items() if not name.startswith(_REAL_CELL_PREFIXES)}
        | {
            "support_frame": BASE_FRAME,
            "support_height": BIN_FLOOR_M,
            "workspace_min": [-length / 2, -width / 2, 0.0],
            "workspace_max": [length / 2, width / 2, _WORKSPACE_HEIGHT_M],
            "bin_height": height,
        }
    )
