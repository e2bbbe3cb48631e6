"""The one error type that users are meant to see, and how programs show it."""

import os
import sys
import warnings
from collections.abc import Callable

_INTERRUPTED = 130
# The smallest extra that has each module.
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
    """Bad input or set-up. The message names the cause."""


# Takes one line about input that was used only in part.
Notify = Callable[[str], None]


def warn(notice: str) -> None:
    warnings.warn(notice, stacklevel=2)


def cause_of(error: Exception) -> str:
    """A library's error, in one line. dv-processing appends a native stack trace."""
    return " ".join(str(error).split("Stacktrace")[0].split()) or type(error).__name__


def report(program: str, problem: object) -> None:
    print(f"{program}: {' '.join(str(problem).split())}", file=sys.stderr)


def run_program(program: str, work: Callable[[], int]) -> int:
    """The exit status of `work`, with one line and no traceback for what a user can mend."""
    # Our matrices are small, and OpenBLAS's helper threads would each spin a core between them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return work()
    except (EvsegError, OSError) as error:
        report(program, error)
    except ImportError as error:
        report(program, explain_import(error))
    except KeyboardInterrupt:
        return _INTERRUPTED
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
