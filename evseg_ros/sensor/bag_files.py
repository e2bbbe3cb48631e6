"""Finds the files of a ROS 1 or ROS 2 bag, and reads their messages as bytes."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from rosbags import rosbag1, rosbag2
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from evseg_ros.errors import EvsegError, Notify, cause_of, warn
from evseg_ros.files import natural_order
from evseg_ros.sensor.salvage import Message, has_journal, salvage

ROS1_SUFFIXES = ".bag", ".bag.active"
BAG_SUFFIXES = ".mcap", ".db3", *ROS1_SUFFIXES

_METADATA = "metadata.yaml"
# Recorders number the parts of a split bag. The ROS 1 recorder may also put the date of each part
# in its name. The groups are the bag's name, the part's number and the suffix.
_PART_NAME = re.compile(r"(.*?)(?:_?\d{4}(?:-\d\d){5})?_(\d+)(\.mcap|\.db3|\.bag)(?:\.active)?")
# In a split bag, each part starts within this time after the end of the part before it.
_MAX_PART_GAP_NS = 2 * 10**9
_REPAIR_TOOLS = {".mcap": "mcap recover", ".db3": "sqlite3 FILE .recover", ".bag": "rosbag reindex"}


def is_bag(path: Path) -> bool:
    """Says whether a path is a bag.

    A folder is a bag if it has a ROS 2 metadata file, or if it holds the parts of one recording.
    """
    if not path.is_dir():
        return path.name.endswith(BAG_SUFFIXES)
    if (path / _METADATA).exists():
        return True
    files = _bag_files(path)
    return bool(files) and not any(path.glob("*.aedat4")) and _are_parts(files)


class BagFiles:
    """The files of one bag, read as a single sequence of serialised messages.

    `types` maps each non-empty topic to its message type. `notify` is told of each file that could
    be read only in part, or not at all.
    """

    def __init__(self, path: Path, notify: Notify = warn) -> None:
        self._parts, self._notify = [], notify
        failures = []
        for file in _parts_of(path, notify) if path.is_dir() else [path]:
            try:
                self._parts.append(_Part(file))
            except EvsegError as error:
                failures.append(f"{file.name}: {error}" if path.is_dir() else str(error))
        if not self._parts:
            raise EvsegError(failures[0] if failures else "the folder holds no bag")
        for failure in failures:
            notify(f"{failure}; the other parts are used")
        self.ros1 = self._parts[0].ros1
        self.types = {topic: kind for part in self._parts for topic, kind in part.types.items()}

    def messages(self, topics: Container[str]) -> Iterator[tuple[str, int, bytes]]:
        """Yields the topic, time of receipt in ns and bytes of each message, in recorded order."""
        for part in self._parts:
            for message in part.messages(topics, self._notify):
                yield message.topic, message.received_ns, message.raw


class _Part:
    """One file of a bag, or the whole folder of a compressed bag.

    `span_ns` holds the times of its first and last message.
    """

    def __init__(self, path: Path) -> None:
        self._path, self.ros1 = path, path.name.endswith(ROS1_SUFFIXES)
        self._open = rosbag1.Reader if self.ros1 else rosbag2.Reader
        self.types: dict[str, str] = {}
        if not path.exists():
            raise EvsegError("the file is missing")
        self._is_indexed, cause = False, "it holds no messages"
        try:
            with self._open(path) as reader:
                self.types = {c.topic: c.msgtype for c in reader.connections if c.msgcount}
                self.span_ns = reader.start_time, reader.end_time
            self._is_indexed = not has_journal(path)
        except Exception as error:  # Damaged files make the readers raise many kinds of error.
            cause = cause_of(error)
        if not self._is_indexed:
            self._scan_without_index(cause)

    def messages(self, topics: Container[str], notify: Notify) -> Iterator[Message]:
        """Reads through the index, and salvages the remaining messages if that fails."""
        read_until_ns = -1
        if self._is_indexed:
            with suppress(Exception), self._open(self._path) as reader:
                wanted = [c for c in reader.connections if c.topic in topics]
                # An empty list would select every topic.
                for connection, read_until_ns, raw in reader.messages(wanted) if wanted else ():
                    yield Message(connection.topic, connection.msgtype, read_until_ns, bytes(raw))
                return
        last_ns = max(read_until_ns, self.span_ns[0])
        for message in salvage(self._path):
            last_ns = max(last_ns, message.received_ns)
            if message.topic in topics and message.received_ns > read_until_ns:
                yield message
        state = "is damaged" if self._is_indexed else "was not closed, or is cut short"
        seconds = (last_ns - self.span_ns[0]) / 1e9
        notify(
            f"{self._path.name} {state}: all that can be read is used, and ends at {seconds:.2f} s"
        )

    def _scan_without_index(self, cause: str) -> None:
        """Finds the topics and the time span by reading every message that can be salvaged."""
        first_ns = last_ns = None
        for message in salvage(self._path):
            self.types[message.topic] = message.type_name
            first_ns = message.received_ns if first_ns is None else first_ns
            last_ns = message.received_ns
        if first_ns is None or last_ns is None:
            tool = _REPAIR_TOOLS.get(self._path.suffix, _REPAIR_TOOLS[".bag"])
            advice = f"; if it is a bag, try `{tool}`" if self._path.is_file() else ""
            raise EvsegError(f"damaged, cut short or of another format ({cause}){advice}")
        self.span_ns = first_ns, last_ns


def _bag_files(folder: Path) -> list[Path]:
    files = (file for file in folder.iterdir() if file.name.endswith(BAG_SUFFIXES))
    return sorted((f for f in files if f.is_file() and f.name[0] != "."), key=natural_order)


def _are_parts(files: list[Path]) -> bool:
    """Says whether these files are the parts of one split bag.

    Separate recordings may be numbered too, but only parts follow each other without a break.
    """
    names = [name for file in files if (name := _PART_NAME.fullmatch(file.name))]
    if len(files) == 1:
        # A lone ROS 1 file is a recording with a name of its own.
        return bool(names) or not files[0].name.endswith(ROS1_SUFFIXES)
    if len(names) < len(files) or len({(name[1], name[3]) for name in names}) > 1:
        return False
    spans_ns = {}
    for file, name in zip(files, names, strict=True):
        with suppress(EvsegError):
            if (part := _Part(file)).types:
                spans_ns[int(name[2])] = part.span_ns
    gaps_ns = [
        spans_ns[later][0] - spans_ns[earlier][1]
        for earlier, later in pairwise(sorted(spans_ns))
        if later == earlier + 1
    ]
    is_numbered_once = len({int(name[2]) for name in names}) == len(names)
    return is_numbered_once and all(
        -_MAX_PART_GAP_NS // 20 < gap < _MAX_PART_GAP_NS for gap in gaps_ns
    )


def _parts_of(folder: Path, notify: Notify) -> list[Path]:
    """Lists the parts of the bag in this folder.

    The files are opened one by one, because the metadata of real bags can lack the name of the
    storage format.
    """
    metadata = folder / _METADATA
    if not metadata.exists():
        # A ROS 1 bag has no metadata file, and a ROS 2 recorder that was killed leaves none.
        return _bag_files(folder)
    try:
        info = YAML(typ="safe").load(metadata.read_bytes())["rosbag2_bagfile_information"]
        if info.get("compression_format"):
            return [folder]
        listed = [folder / Path(name).name for name in info["relative_file_paths"]]
    except (YAMLError, KeyError, TypeError, AttributeError):
        problem = f"{_METADATA} is empty or damaged"
        if not (files := _bag_files(folder)):
            raise EvsegError(f"{problem}, and there is no .mcap or .db3 file beside it") from None
        notify(f"{problem}, so the files are read without it; `ros2 bag reindex` writes a new one")
        return files
    # Newer recorders write the metadata while they record. If one is killed, the metadata does not
    # list its last file.
    stems = {name[1] for file in listed if (name := _PART_NAME.fullmatch(file.name))}
    named = ((file, _PART_NAME.fullmatch(file.name)) for file in _bag_files(folder))
    unlisted = [file for file, name in named if name and name[1] in stems and file not in listed]
    return listed + unlisted or _bag_files(folder)
