"""Opens a recording of any supported kind."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evseg_ros.errors import EvsegError, Notify, cause_of, warn
from evseg_ros.files import natural_order
from evseg_ros.sensor.aedat4 import read_aedat4
from evseg_ros.sensor.bag_files import BAG_SUFFIXES, is_bag
from evseg_ros.sensor.bags import Bag, read_bag
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import InputSettings, Settings

_SUFFIXES = ".aedat4", *BAG_SUFFIXES


def read_recording(
    path: Path, settings: InputSettings | None = None, notify: Notify = warn
) -> Iterator[Item]:
    """Streams a recording. Every failure is an `EvsegError` that names the file.

    `notify` gets one line for each thing that is left out, such as a damaged part or an image topic
    that may not be the camera's.
    """
    with errors_naming_file(path):
        is_empty = True
        for item in _open(path, settings or InputSettings(), notify):
            has_events = isinstance(item, EventBatch) and len(item.events) > 0
            is_empty = is_empty and not (has_events or isinstance(item, Frame))
            yield item
        if is_empty:
            raise EvsegError("holds no events or frames")


def recordings_in(path: Path) -> list[Path]:
    """Lists the recordings in a folder of recordings. For any other path, it lists that path."""
    if not path.is_dir() or is_bag(path):
        return [path]
    visible = (child for child in path.iterdir() if not child.name.startswith("."))
    found = [c for c in visible if (is_bag(c) if c.is_dir() else c.name.endswith(_SUFFIXES))]
    return sorted(found, key=natural_order) or [path]


def recording_name(path: Path) -> str:
    return path.resolve().name if path.is_dir() else Path(path.name.removesuffix(".active")).stem


def for_recording(settings: Settings, path: Path) -> Settings:
    """Returns the settings with `events_topic` taken from the bag, if a calibration file is set.

    That topic chooses the camera in a calibration file that holds several.
    """
    if settings.calibration_file and not settings.events_topic and is_bag(path):
        # Errors are ignored here, because reading the recording will report them.
        with suppress(EvsegError, OSError):
            events, _ = Bag(path, lambda _: None).camera_topics(settings)
            return settings.model_copy(update={"events_topic": events})
    return settings


@contextmanager
def errors_naming_file(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong in reading into an `EvsegError` that names the file."""
    try:
        yield
    except EvsegError as error:
        raise EvsegError(f"{path}: {error}") from error
    except Exception as error:  # Damaged files make the readers raise many kinds of error.
        raise EvsegError(
            f"{path}: damaged, cut short or of another format ({cause_of(error)})"
        ) from error


def _open(path: Path, settings: InputSettings, notify: Notify) -> Iterator[Item]:
    if not path.exists():
        raise EvsegError("no such file or folder")
    if path.is_file() and path.stat().st_size == 0:
        raise EvsegError("the file is empty")
    if is_bag(path):
        return read_bag(path, settings, notify)
    if path.is_dir():
        several = recordings_in(path) != [path]
        raise EvsegError(
            "name one of its recordings" if several else "the folder holds no recording"
        )
    if path.suffix == ".aedat4":
        return read_aedat4(path, notify)
    raise EvsegError(f"not a recording: expected a bag's folder, {', '.join(_SUFFIXES)}")
