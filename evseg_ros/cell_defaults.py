"""The settings that the owner of the simulated cell would give. They need no simulator."""

from evseg_ros.settings import Settings, parse_settings

BASE_FRAME, TOOL_FRAME = "base_link", "tool0"
# The bin stands at the origin, and the top of its floor has this z.
BIN_FLOOR_M = 0.002

_WORKSPACE_HEIGHT_M = 0.3


def for_simulated_cell(settings: Settings) -> Settings:
    """Adds the bin's place, and tolerances like those that `evseg calibrate` measures.

    Any of these that already differs from its default is kept.
    """
    length, width, height = settings.sim_bin
    known = {
        "support_frame": BASE_FRAME,
        "support_height": BIN_FLOOR_M,
        "workspace_min": [-length / 2, -width / 2, 0.0],
        "workspace_max": [length / 2, width / 2, _WORKSPACE_HEIGHT_M],
        "bin_height": height,
        "mount_tolerance": 0.001,
        "mount_angle_tolerance": 0.15,
        "focal_tolerance": 0.003,
        "time_tolerance": 0.005,
    }
    return parse_settings(
        Settings().model_dump() | known | settings.model_dump(exclude_defaults=True)
    )
