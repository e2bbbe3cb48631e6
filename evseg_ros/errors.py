"""Defines the one error type that users are meant to see, and how programs report it."""

import os
import sys
import warnings
from collections.abc import Callable

_INTERRUPTED_STATUS = 130
# This maps each optional module to the smallest pip extra that installs it.
_EXTRAS = {
    **dict.fromkeys(("torch", "torchvision", "timm", "onnxscript"), "[train]"),
    **dict.fromkeys(("mujoco", "trimesh"), "[sim]"),
    "transformers": "[label]",
}
ROS_MODULES = (
    "rclpy",
    "diagnostic_msgs",
    "geometry_msgs",
    "lifecycle_msgs",
    "rcl_interfaces",
    "sensor_msgs",
    "std_msgs",
    "std_srvs",
    "tf2_msgs",
    "vision_msgs",
    "visualization_msgs",
)


class EvsegError(Exception):
    """An error in the user's input or set-up. Its message names the cause."""


# A `Notify` function takes a one-line notice about input that was used only in part.
Notify = Callable[[str], None]


def warn(notice: str) -> None:
    warnings.warn(notice, stacklevel=2)


def cause_of(error: Exception) -> str:
    """Returns a library's error as one line, without the stack trace that dv-processing appends."""
    return " ".join(str(error).split("Stacktrace")[0].split()) or type(error).__name__


def report(program: str, problem: object) -> None:
    print(f"{program}: {' '.join(str(problem).split())}", file=sys.stderr)


def run_program(program: str, work: Callable[[], int]) -> int:
    """Runs `work`, and returns the exit status.

    An error that the user can fix is reported as one line, without a traceback.
    """
    # Our matrices are small, and OpenBLAS's threads would each keep a core busy while they wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return work()
    except (EvsegError, OSError) as error:
        report(program, error)
    except ImportError as error:
        report(program, explain_import(error))
    except KeyboardInterrupt:
        return _INTERRUPTED_STATUS
    return 1


def explain_import(error: ImportError) -> str:
    if isinstance(error, ModuleNotFoundError):
        missing = (error.name or "").split(".")[0]
        return f"{sys.executable} cannot import {missing}: {_remedy(missing)}"
    if "numpy" in str(error).lower():
        remedy = (
            f'a library was built for numpy 1, so run `{sys.executable} -m pip install "numpy<2"`'
        )
    else:
        remedy = "see docs/install.md"
    return f"{sys.executable} cannot load a library ({cause_of(error)[:300]}): {remedy}"


def _remedy(module: str) -> str:
    if module in ROS_MODULES:
        return (
            f"source ROS 2's setup script, and install ros-$ROS_DISTRO-{module.replace('_', '-')}"
        )
    extra = _EXTRAS.get(module, "")
    return (
        f"in the evseg_ros folder, run `{sys.executable} -m pip install '.{extra}'`, "
        "or build with `python -m colcon build` from the environment that has it"
    )
