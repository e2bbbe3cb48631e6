"""Adapts the user's settings to the two sources that bring a camera and a bin of their own."""

from evseg_ros.cell_defaults import for_simulated_cell
from evseg_ros.errors import Notify, warn
from evseg_ros.sensor.drivers import NO_TOPIC
from evseg_ros.settings import InputSettings, Settings, parse_settings

SIM, DEMO = "sim", "demo"

# These describe a real camera and where a real robot works, and would give wrong grasps here.
_OF_A_REAL_CELL = {
    *InputSettings.model_fields,
    *("driver", "time_offset", "gripper_mask", "object_height", "target_frame"),
    *("calibration_file", "lens_size", "lens_intrinsics", "lens_distortion"),
    *("mount_frame", "mount_position", "mount_orientation"),
    *("support_frame", "support_height", "support_normal", "workspace_min", "workspace_max"),
}


def for_source(settings: Settings, notify: Notify = warn) -> Settings:
    """`notify` is told of any settings that the source leaves out."""
    if settings.source not in (SIM, DEMO):
        return settings
    given = settings.model_dump(exclude_defaults=True)
    unused = given.keys() & _OF_A_REAL_CELL
    if given.get("frames_topic") == NO_TOPIC:
        unused.remove("frames_topic")
    if settings.source == DEMO:
        unused |= given.keys() & {"sim_bin"}
    if unused:
        names = ", ".join(sorted(unused))
        notify(f"source {settings.source} has its own camera and bin, and so ignores {names}")
    return for_simulated_cell(parse_settings({k: v for k, v in given.items() if k not in unused}))
