"""Finds the files that ship with the package."""

from pathlib import Path

from evseg_ros.errors import EvsegError

SEGNET_MODEL = "models/segnet.onnx"
LARGE_MODEL = "models/segnet_large.onnx"
EGMM_MODEL = "models/egmm.onnx"
# The clip has only events and frames. The scan, which the demo plays, also has calibration and TF.
DEMO_CLIP = "resource/demo.aedat4"
DEMO_SCAN = "resource/demo.mcap"
# The user can give this word in place of a path, to mean the shipped file.
SHIPPED = "shipped"


def shipped_file(relative: str) -> Path:
    """Finds a file in a checkout, or in the `share/evseg_ros` that pip and colcon install."""
    package = Path(__file__).resolve().parent
    for root in (package.parent, *(prefix / "share" / "evseg_ros" for prefix in package.parents)):
        if (root / relative).is_file():
            return root / relative
    raise EvsegError(f"{relative} is missing from the installation at {package}")


def chosen_file(setting: str, shipped: str) -> Path:
    """Returns the path that a setting gives, or the shipped file if the setting is empty."""
    return Path(setting).expanduser() if setting else shipped_file(shipped)
