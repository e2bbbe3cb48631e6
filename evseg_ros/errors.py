"""The one error type that users are meant to see, and how programs show it."""

import sys
from collections.abc import Callable

_INTERRUPTED = 130
_TRAINING_MODULES = {
    "torch",
    "torchvision",
    "timm",
    "onnxscript",
    "mujoco",
    "scipy",
    "trimesh",
}
_ROS_MODULES = {
    "rclpy",
    "geometry_msgs",
    "visualization_msgs",
    "rcl_interfaces",
    "diagnostic_msgs",
    "sensor_msgs",
    "vision_msgs",
}


class EvsegError(Exception):
    """Bad input or set-up. The message names the cause."""


def cause_of(error: Exception) -> str:
    """A library's error, in one line. dv-processing appends a native stack trace."""
    return " ".join(str(error).split("Stacktrace")[0].split()) or type(error).__name__


def report(program: str, problem: object) -> None:
    print(f"{program}: {' '.join(str(problem).split())}", file=sys.stderr)


def run_program(program: str, work: Callable[[], int]) -> int:
    """The exit status of `work`, with one line and no traceback for what a user can mend."""
    try:
        return work()
    except (EvsegError, OSError) as error:
        report(program, error)
    except ModuleNotFoundError as error:
        missing = (error.name or "").split(".")[0]
        report(program, f"{sys.executable} cannot import {missing}: {_remedy(missing)}")
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 1


def _remedy(module: str) -> str:
    if module in _ROS_MODULES:
        return (
            f"source ROS 2's setup script, and install ros-$ROS_DISTRO-{module.replace('_', '-')}"
        )
    extra = "[train]" if module in _TRAINING_MODULES else ""
    return f"in the evseg_ros folder, run `{sys.executable} -m pip install '.{extra}'`"
