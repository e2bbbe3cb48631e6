"""Finds the files that ship with the package."""

from pathlib import Path

from evseg_ros.errors import EvsegError

SEGNET_MODEL = "models/segnet.onnx"
LARGE_MODEL = "models/segnet_large.onnx"
EGMM_MODEL = "models/egmm.onnx"
# The clip has only events and frames. The scan, which the demo plays, also has a lens and TF.
DEMO_CLIP = "resource/demo.aedat4"
DEMO_SCAN = "resource/demo.mcap"
# Given in place of a path, it means the file that ships.
SHIPPED = "shipped"


def shipped_file(relative: str) -> Path:
    """In a checkout, or under the `share/evseg_ros` that pip and colcon install beside the code."""
    package = Path(__file__).resolve().parent
    for root in (package.parent, *(prefix / "share" / "evseg_ros" for prefix in package.parents)):
        if (root / relative).is_file():
            return root / relative
    raise EvsegError(f"{relative} is missing from the installation at {package}")


def chosen_file(setting: str, shipped: str) -> Path:
    """The user's file, or the shipped one if the setting is empty."""
    return Path(setting).expanduser() if setting else shipped_file(shipped)
