"""Every setting, defined once. ROS parameters, YAML files and the docs derive from these."""

import difflib
import operator
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from evseg_ros.errors import EvsegError

MAX_TRACKED = 50

_ALL_NODES = "/**"
_Corner = Annotated[list[float], Field(min_length=3, max_length=3)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class InputSettings(_Section):
    """Where events and frames come from."""

    events_topic: str = Field(
        default="",
        description="Events topic. Empty: the driver's when live, found by type in a bag.",
    )
    frames_topic: str = Field(
        default="",
        description="Frames topic. Empty: the driver's when live, found by type in a bag.",
    )
    camera_info_topic: str = Field(
        default="", description="Calibration topic. Empty: `camera_info` beside the events topic."
    )
    exposure_us: int = Field(
        default=5_000,
        ge=0,
        le=1_000_000,
        description="Exposure of frames in ROS messages, which do not carry it.",
    )


class WindowSettings(_Section):
    """How events are cleaned, drawn and stamped."""

    hot_pixel_filter: bool = Field(
        default=True, description="Drop pixels that fire far more often than their neighbours."
    )
    noise_filter: bool = Field(
        default=True, description="Drop events with no active neighbour in their window."
    )
    voxel_bins: int = Field(default=5, ge=2, le=16, description="Time bins in `voxel_grid`.")
    camera_frame: str = Field(
        default="event_camera",
        description="The camera's optical frame, when the driver names none.",
    )
    time_offset: float = Field(
        default=0.0,
        ge=-10,
        le=10,
        description="Seconds added to the windows' ROS time, for stamps and TF.",
    )


class InferenceSettings(_Section):
    """How objects are found."""

    mode: Literal["segnet", "egmm"] = Field(
        default="segnet", description="`segnet` finds objects in each window; `egmm` tracks them."
    )
    model: str = Field(
        default="", description="The mode's ONNX file, from `evseg export`. Empty: the shipped one."
    )
    provider: Literal["auto", "cpu", "cuda"] = Field(
        default="auto", description="Where the network runs. `auto` takes CUDA if it works."
    )
    threads: int = Field(default=1, ge=1, le=64, description="CPU threads for the network.")
    score_threshold: float = Field(
        default=0.3, ge=0.05, le=1, description="The score that a new object needs."
    )
    scene_threshold: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="Below this joint score of all its objects, a view is empty. 0 turns it off.",
    )
    min_area_px: int = Field(
        default=20, ge=1, le=100_000, description="Smaller masks are not reported."
    )
    max_objects: int = Field(default=50, ge=1, le=200, description="The best so many are reported.")
    segmenter_model: str = Field(
        default="",
        description="In mode `egmm`, the ONNX file that finds the objects. Empty: the shipped one.",
    )
    auto_seed: bool = Field(
        default=True,
        description="In mode `egmm`, track every object found. Off: only those of prompts.",
    )
    max_tracked: int = Field(
        default=16,
        ge=1,
        le=MAX_TRACKED,
        description="In mode `egmm`, further objects are reported by the segmenter alone.",
    )


class GraspSettings(_Section):
    """How grasps are found in metres."""

    calibration_file: str = Field(
        default="",
        description="ROS's YAML, or dv-processing's JSON or XML. Empty: the driver's `CameraInfo`.",
    )
    target_frame: str = Field(
        default="base_link", min_length=1, description="The fixed frame that grasps are given in."
    )
    support_frame: str = Field(
        default="",
        description="A frame whose z points up from the table. A fixed camera needs it. Empty: "
        "`target_frame` points up, and the table's height is measured.",
    )
    support_height: float = Field(
        default=0.0, ge=-10, le=10, description="The table top's z in `support_frame`, in metres."
    )
    max_opening: float = Field(
        default=0.085, ge=0.005, le=0.5, description="How far the gripper opens, in metres."
    )
    finger_length: float = Field(
        default=0.05, ge=0.005, le=0.5, description="From the fingertips to the palm, in metres."
    )
    finger_width: float = Field(
        default=0.02, ge=0.001, le=0.2, description="Across the closing direction, in metres."
    )
    finger_thickness: float = Field(
        default=0.01, ge=0.001, le=0.2, description="Along the closing direction, in metres."
    )
    tool_offset: float = Field(
        default=0.0,
        ge=-1,
        le=1,
        description="Metres from the fingertips back to the link whose pose ROS gets.",
    )
    workspace_min: _Corner = Field(
        default=[-1000.0] * 3,
        description="The lowest x, y and z of the fingertips, in `target_frame`.",
    )
    workspace_max: _Corner = Field(default=[1000.0] * 3, description="The highest x, y and z.")
    gripper_mask: str = Field(
        default="",
        description="A PNG of the sensor's size, above 0 where the gripper shows. Empty: none.",
    )

    @model_validator(mode="after")
    def _check_together(self) -> "GraspSettings":
        if self.support_height and not self.support_frame:
            raise EvsegError("support_height needs a support_frame, such as base_link")
        if any(map(operator.ge, self.workspace_min, self.workspace_max)):
            raise EvsegError("workspace_min must lie below workspace_max in x, y and z")
        return self


class LiveSettings(_Section):
    """What only the ROS nodes use."""

    driver: Literal["libcaer", "dv", "dvs"] = Field(
        default="libcaer", description="Chooses the default topic names."
    )
    source: str = Field(
        default="",
        description="`demo` or a recording's path, replayed in a loop. Empty: the driver.",
    )


class SynchronizerSettings(InputSettings, WindowSettings, LiveSettings):
    """The `synchronizer` node's parameters."""


class PerceptionSettings(InferenceSettings, GraspSettings):
    """The `inference` node's parameters."""


class Settings(SynchronizerSettings, PerceptionSettings):
    """Everything."""


def parse_settings(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] != "extra_forbidden":
            raise EvsegError(f"setting {name} = {problem['input']!r}: {problem['msg']}") from error
        hints = difflib.get_close_matches(name, Settings.model_fields, n=1)
        hint = f"; did you mean {hints[0]}?" if hints else ""
        raise EvsegError(f"unknown setting {name}{hint}") from error


def describe_values(field: FieldInfo) -> str:
    """The choices or range that a setting takes, or an empty string."""
    limits = [
        getattr(limit, side)
        for side in ("ge", "le")
        for limit in field.metadata
        if hasattr(limit, side)
    ]
    choices = [each for each in get_args(field.annotation) if isinstance(each, str)]
    return ", ".join(choices) or " to ".join(map(str, limits))


def read_settings(path: Path) -> Settings:
    """Reads a ROS parameter file, or a plain mapping of names to values."""
    try:
        return parse_settings(_gather(YAML(typ="safe", pure=True).load(path.read_bytes()) or {}))
    except (OSError, YAMLError, EvsegError) as error:
        raise EvsegError(f"{path}: {error}") from error


def is_ros_parameter(name: object) -> bool:
    own = {"use_sim_time", "qos_overrides", "start_type_description_service"}
    return str(name).split(".")[0] in own


def _gather(document: object) -> dict[str, Any]:
    """Flattens the levels that name nodes. As in ROS, a node's own value beats one for all."""
    if not isinstance(document, dict):
        raise EvsegError("expected lines of the form `name: value`")
    values: dict[str, Any] = {}
    for key, value in document.items():
        if key == _ALL_NODES or is_ros_parameter(key) or (key, value) == ("ros__parameters", None):
            continue
        for name, found in (_gather(value) if isinstance(value, dict) else {key: value}).items():
            if values.setdefault(name, found) != found:
                raise EvsegError(f"{name} is set to both {values[name]!r} and {found!r}")
    return _gather(document[_ALL_NODES]) | values if _ALL_NODES in document else values
