"""Opens a recording of any supported kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evseg_ros.errors import EvsegError, cause_of
from evseg_ros.sensor.aedat4 import read_aedat4
from evseg_ros.sensor.bags import BAG_SUFFIXES, read_bag
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import InputSettings


def read_recording(path: Path, settings: InputSettings | None = None) -> Iterator[Item]:
    """Streams a recording. Every failure is an `EvsegError` that names the file."""
    with blaming(path):
        is_empty = True
        for item in _open(path, settings or InputSettings()):
            has_events = isinstance(item, EventBatch) and len(item.events) > 0
            is_empty = is_empty and not (has_events or isinstance(item, Frame))
            yield item
        if is_empty:
            raise EvsegError("holds no events or frames")


def recording_name(path: Path) -> str:
    return path.resolve().name if path.is_dir() else path.stem


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong in reading into an `EvsegError` that names the file."""
    try:
        yield
    except EvsegError as error:
        raise EvsegError(f"{path}: {error}") from error
    except Exception as error:  # Damaged files make the readers raise all sorts.
        raise EvsegError(
            f"{path}: damaged, cut short or of another format ({cause_of(error)})"
        ) from error


def _open(path: Path, settings: InputSettings) -> Iterator[Item]:
    if not path.exists():
        raise EvsegError("no such file or folder")
    if path.is_file() and path.stat().st_size == 0:
        raise EvsegError("the file is empty")
    if path.is_dir() or path.suffix in BAG_SUFFIXES:
        return read_bag(path, settings)
    if path.suffix == ".aedat4":
        return read_aedat4(path)
    raise EvsegError(f"not a recording: expected a bag folder, .aedat4, {', '.join(BAG_SUFFIXES)}")
