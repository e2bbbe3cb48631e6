"""Checks that the libraries load, and that the model runs fast enough on this computer."""

import sys
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from statistics import median
from typing import TYPE_CHECKING

from evseg_ros.errors import ROS_MODULES, EvsegError, explain_import
from evseg_ros.health import Health, Problem
from evseg_ros.resources import DEMO_CLIP, shipped_file

if TYPE_CHECKING:
    from evseg_ros.settings import Settings

_LIBRARIES = "numpy", "cv2", "onnxruntime", "dv_processing", "rosbags", "pydantic"
_DRIVER_MESSAGES = "event_camera_msgs", "dv_ros2_msgs", "dvs_msgs"
_TIMED_WINDOWS = 20


def check_libraries() -> Health:
    python = Health([], {"python": f"{sys.executable} ({sys.version.split()[0]})"})
    extras = {
        "ros": "found" if find_spec("rclpy") else "not sourced",
        "sim_extra": "installed" if find_spec("mujoco") else "absent",
        "train_extra": "installed" if find_spec("timm") else "absent",
        "label_extra": "installed" if find_spec("transformers") else "absent",
    }
    return python | _load(_LIBRARIES) | Health([], dict(extras))


def check_ros() -> Health:
    drivers = ", ".join(filter(find_spec, _DRIVER_MESSAGES)) or "none"
    # Without rclpy, all the other modules would be missing for the same reason.
    names = ROS_MODULES if find_spec("rclpy") else ("rclpy",)
    return _load(names) | Health([], {"driver_messages": drivers})


def _load(names: tuple[str, ...]) -> Health:
    health = Health([], {})
    for name in names:
        try:
            if version := getattr(import_module(name), "__version__", None):
                health.values[name] = version
        except ImportError as error:
            health.problems.append(Problem(name, explain_import(error), is_fatal=True))
    return health


def check_model(settings: "Settings") -> Health:
    """Runs the model on the demo clip, and reports its provider and its time for each window."""
    import cv2

    from evseg_ros.pipeline import Pipeline
    from evseg_ros.sensor.recordings import read_recording
    from evseg_ros.windows.window import WINDOW_US

    cv2.setNumThreads(settings.threads)
    try:
        # The gripper mask is for the user's sensor, which may differ in size from the clip.
        pipeline = Pipeline(settings.model_copy(update={"gripper_mask": ""}))
        results = pipeline.run(read_recording(shipped_file(DEMO_CLIP)))
        window_ms = median(result.latency_ms for result in islice(results, _TIMED_WINDOWS))
    except EvsegError as error:
        return Health([Problem("model", str(error), is_fatal=True)], {})
    health = Health([], {"mode": settings.mode, "provider": pipeline.perception.provider})
    health.problems.extend(Problem(reason, reason) for reason in pipeline.perception.passed_over)
    health.values["work_p50_ms"] = round(window_ms, 1)
    if window_ms > WINDOW_US / 1000:
        text = f"a window takes {window_ms:.0f} ms, so some will be dropped live: raise threads"
        health.problems.append(Problem("speed", text))
    return health


def check_cameras() -> Health:
    from evseg_ros.sensor.camera import connected_cameras

    return Health([], {"cameras_on_usb": ", ".join(connected_cameras()) or "none"})
