"""Reads settings and other YAML, and says on which line a mistake is."""

from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode

from evseg_ros.errors import EvsegError
from evseg_ros.settings import SettingError, Settings, parse_settings

_ALL_NODES = "/**"
_PARAMETERS = "ros__parameters"
_OUR_NAMES = {"synchronizer", "inference", "grasp_seg", "evseg", "evseg_ros", "evseg/grasp_seg"}
_MAX_FILE_BYTES = 1 << 20
_Key = tuple[tuple[str, ...], int, Any]


def read_settings(path: Path) -> Settings:
    """Reads a ROS parameter file, or a plain mapping of names to values."""
    document = read_yaml(path)
    try:
        return parse_settings(_flatten(document or {}))
    except SettingError as error:
        raise EvsegError(f"{locate_setting(error.name, path) or path}: {error}") from error
    except EvsegError as error:
        raise EvsegError(f"{path}: {error}") from error


def read_yaml(path: Path) -> Any:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise EvsegError(f"{path}: over the limit of {_MAX_FILE_BYTES >> 20} MiB")
        return _yaml().load(path.read_bytes())
    except (OSError, YAMLError) as error:
        raise EvsegError(f"{path}: {error}") from error


def line_of(path: Path, keys: Sequence[object]) -> str:
    """Returns "PATH: line N" for the deepest of these nested keys that the file has.

    If the file has none of them, only the path is returned.
    """
    wanted = tuple(map(str, keys))
    lines = [line for found, line, _ in _keys(path) if found == wanted[: len(found)]]
    return f"{path}: line {lines[-1]}" if lines else str(path)


def is_ros_parameter(name: object) -> bool:
    """Says whether this parameter is one that ROS itself gives every node."""
    own = {"use_sim_time", "qos_overrides", "start_type_description_service"}
    return str(name).split(".")[0] in own


def locate_setting(name: str, path: Path) -> str:
    """Returns "PATH: line N" for the line that last sets this setting, or an empty string."""
    lines = [line for keys, line, _ in _keys(path) if keys[-1] == name]
    return f"{path}: line {lines[-1]}" if lines else ""


def check_for_ros(path: Path) -> None:
    """Raises a clear error for a mistake that ROS's own parser fails on.

    ROS describes such a mistake vaguely, and often names the line before it.
    """
    for keys, line, value in _keys(path):
        kinds = (
            {element.tag for element in value.value} if isinstance(value, SequenceNode) else set()
        )
        if {kind.rpartition(":")[2] for kind in map(str, kinds)} == {"int", "float"}:
            raise EvsegError(
                f"{path}: line {line}: write each number of {keys[-1]} with a decimal point, "
                "as ROS takes no mixed lists"
            )


def check_sections(path: Path, node_names: Container[str]) -> None:
    """Refuses a section that is meant for our nodes, but which ROS would silently ignore."""
    for keys, line, _ in _keys(path):
        section = "/".join(key.strip("/") for key in keys[:-1])
        if keys[-1] == _PARAMETERS and section in _OUR_NAMES and f"/{section}" not in node_names:
            raise EvsegError(
                f"{path}: line {line}: no node is named /{section}, so ROS would ignore these "
                f"parameters; put them under {_ALL_NODES}"
            )


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def _keys(path: Path) -> Iterator[_Key]:
    """Yields each key's path of nested names, its line number and its YAML node."""

    def walk(node: Any, above: tuple[str, ...]) -> Iterator[_Key]:
        for key, value in node.value if isinstance(node, MappingNode) else ():
            keys = *above, str(key.value)
            yield keys, key.start_mark.line + 1, value
            yield from walk(value, keys)

    try:
        return walk(_yaml().compose(path.read_bytes()), ())
    except YAMLError as error:
        raise EvsegError(f"{path}: {error}") from error


def _flatten(document: object) -> dict[str, Any]:
    """Flattens the levels that name nodes. As in ROS, a node's own value overrides `/**`."""
    if not isinstance(document, dict):
        raise EvsegError("expected lines of the form `name: value`")
    values: dict[str, Any] = {}
    for key, value in document.items():
        if key == _ALL_NODES or is_ros_parameter(key) or (key, value) == (_PARAMETERS, None):
            continue
        for name, found in (_flatten(value) if isinstance(value, dict) else {key: value}).items():
            if values.setdefault(name, found) != found:
                raise SettingError(name, f"{name} is set to both {values[name]!r} and {found!r}")
    return _flatten(document[_ALL_NODES]) | values if _ALL_NODES in document else values
