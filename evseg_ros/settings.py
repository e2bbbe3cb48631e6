"""Every setting, defined once. ROS parameters, YAML files and the docs derive from these."""

import difflib
import math
import operator
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, model_validator
from pydantic.fields import FieldInfo

from evseg_ros.errors import EvsegError

MAX_TRACKED = 50
MAX_DETECTION_WINDOWS = 40
NO_MODEL = "none"
JAWS, SUCTION = "jaws", "suction"
_LARGEST_BIN_M = 1.0

# Whatever uses these reads them anew for each window, so they may be set while it runs.
TUNABLE = frozenset(
    {
        *("hot_pixel_filter", "noise_filter", "voxel_bins", "time_offset"),
        *("score_threshold", "scene_threshold", "min_area_px", "max_objects"),
        *("workspace_min", "workspace_max", "min_grasp_score"),
    }
)

_Four = Annotated[list[float], Field(min_length=4, max_length=4)]
_Five = Annotated[list[float], Field(min_length=5, max_length=5)]
_Size = Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)]
_Corner = Annotated[list[float], Field(min_length=3, max_length=3)]
_Range = Annotated[list[float], Field(min_length=2, max_length=2)]
_BinSide = Annotated[float, Field(ge=0.02, le=0.6)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def __setattr__(self, name: str, value: Any) -> None:
        raise EvsegError(f"{name} can be changed only through `tune`")


class InputSettings(_Section):
    """Where events and frames come from."""

    events_topic: str = Field(
        default="",
        description="Events topic. Empty: the driver's when live, found by type in a bag.",
    )
    frames_topic: str = Field(
        default="",
        description="Frames topic. Empty: only the events' own camera's, beside them.",
    )
    camera_info_topic: str = Field(
        default="", description="Calibration topic. Empty: `camera_info` beside the events topic."
    )
    tf_topic: str = Field(
        default="",
        description="The robot's TF topic, with `_static` added for its fixed links. Empty: `/tf`, "
        "or a bag's only one.",
    )
    exposure_us: int = Field(
        default=5_000,
        ge=0,
        le=1_000_000,
        description="Exposure of frames in ROS messages, which lack it, and of `source: camera`.",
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
        default="segnet",
        description="How masks are carried between keyframes: `segnet` by measured motion, and "
        "`egmm` by its network too.",
    )
    model: str = Field(
        default="", description="The mode's ONNX file, from `evseg export`. Empty: the shipped one."
    )
    large_model: str = Field(
        default="",
        description="The ONNX file of a slower segmenter that corrects the masks about once a "
        "second. `none` is faster and less accurate. Empty: the shipped one, unless the segmenter "
        "is your own.",
    )
    provider: Literal["auto", "cpu", "cuda", "tensorrt"] = Field(
        default="auto",
        description="Where the network runs. `auto` takes TensorRT or CUDA if one works.",
    )
    threads: int = Field(default=1, ge=1, le=64, description="CPU threads for the network.")
    detection_windows: int = Field(
        default=2,
        ge=0,
        le=MAX_DETECTION_WINDOWS,
        description="A detection takes effect so many windows after its keyframe. Allow one for "
        "each 10 ms that the detector takes.",
    )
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
        description="In mode `egmm`, further objects are carried as in mode `segnet`.",
    )


class GraspSettings(_Section):
    """How grasps are found in metres."""

    calibration_file: str = Field(
        default="",
        description="From ROS, Kalibr, OpenCV or dv-processing. Empty: the driver's `CameraInfo`.",
    )
    lens_size: _Size = Field(
        default=[0, 0],
        description="The picture's width and height, for a lens that is given here in place of "
        "`calibration_file`. Zeros: none is.",
    )
    lens_intrinsics: _Four = Field(
        default=[0.0] * 4, description="That lens's fx, fy, cx and cy, in pixels."
    )
    lens_distortion: _Five = Field(
        default=[0.0] * 5, description="That lens's k1, k2, p1, p2 and k3, as in `plumb_bob`."
    )
    mount_frame: str = Field(
        default="",
        description="The TF frame that the camera is fixed in, for a mount that is given here. "
        "Empty: TF has the mount.",
    )
    mount_position: _Corner = Field(
        default=[0.0] * 3, description="The camera's x, y and z in `mount_frame`, in metres."
    )
    mount_orientation: _Four = Field(
        default=[0.0, 0.0, 0.0, 1.0],
        description="The optical frame's orientation in `mount_frame`, as x, y, z and w.",
    )
    target_frame: str = Field(
        default="base_link", min_length=1, description="The fixed frame that grasps are given in."
    )
    support_frame: str = Field(
        default="",
        description="A frame whose z points up from the table, whose height is then known. Empty: "
        "`target_frame` points up, and the table's height is measured.",
    )
    support_height: float = Field(
        default=0.0,
        ge=-10,
        le=10,
        description="The z in `support_frame` of the table top or bin floor, in metres.",
    )
    support_normal: _Corner = Field(
        default=[0.0, 0.0, 1.0],
        description="The direction in `support_frame` that is up from a table that slopes. "
        "`support_height` is then measured along it.",
    )
    object_height: _Range = Field(
        default=[0.0, 0.0],
        description="The least and greatest height of the objects, in metres. A fixed camera "
        "needs it, and `support_frame`. Zeros: unknown.",
    )
    mount_tolerance: float = Field(
        default=0.003,
        ge=0,
        le=0.05,
        description="How far the camera may be from its stated pose, in metres.",
    )
    mount_angle_tolerance: float = Field(
        default=1.0,
        ge=0,
        le=5,
        description="How far the camera may be turned from its stated pose, in degrees.",
    )
    focal_tolerance: float = Field(
        default=0.02,
        ge=0,
        le=0.1,
        description="How far the calibration's focal length may be off, as a share of it.",
    )
    time_tolerance: float = Field(
        default=0.03,
        ge=0,
        le=0.1,
        description="How far the camera's clock may be from TF's, in seconds.",
    )
    min_grasp_score: float = Field(
        default=0.1, ge=0, le=1, description="The score that `best_grasp` needs."
    )
    gripper: Literal["jaws", "suction", "both"] = Field(
        default="jaws",
        description="What grasps are planned for. With `both`, answers to a planner have both "
        "kinds, and the topics that stream have the jaws'.",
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
    cup_diameter: float = Field(
        default=0.02, ge=0.005, le=0.15, description="Of the suction cup and its stem, in metres."
    )
    cup_length: float = Field(
        default=0.15, ge=0.01, le=0.5, description="From the cup's lip to its holder, in metres."
    )
    cup_holder_diameter: float = Field(
        default=0.06, ge=0.005, le=0.5, description="Of what holds the cup's stem, in metres."
    )
    cup_offset: float = Field(
        default=0.0,
        ge=-1,
        le=1,
        description="Metres from the cup's lip back to the link whose pose ROS gets.",
    )
    workspace_min: _Corner = Field(
        default=[-1000.0] * 3,
        description="The lowest x, y and z of the fingertips, in `target_frame`.",
    )
    workspace_max: _Corner = Field(default=[1000.0] * 3, description="The highest x, y and z.")
    bin_height: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="The height in metres of a bin's walls, if the workspace's x and y are its "
        "inner floor. Zero: walls are measured.",
    )
    gripper_mask: str = Field(
        default="",
        description="A PNG of the sensor's size, above 0 where the gripper shows. Empty: none.",
    )

    @model_validator(mode="after")
    def _check_together(self) -> "GraspSettings":
        if any(self.lens_size + self.lens_intrinsics + self.lens_distortion):
            if not all(self.lens_size + self.lens_intrinsics):
                raise EvsegError("a lens needs both lens_size and lens_intrinsics")
            if self.calibration_file:
                raise EvsegError("calibration_file and lens_intrinsics both give a lens: keep one")
        if not self.mount_frame and any(self.mount_position + self.mount_orientation[:3]):
            raise EvsegError("mount_position and mount_orientation need a mount_frame")
        for name in ("mount_orientation", "support_normal"):
            if abs(math.hypot(*getattr(self, name)) - 1) > 0.01:
                raise EvsegError(f"{name} must have a length of 1")
        if self.support_normal != [0, 0, 1] and not self.support_frame:
            raise EvsegError("support_normal needs a support_frame, such as base_link")
        if self.support_height and not self.support_frame:
            raise EvsegError("support_height needs a support_frame, such as base_link")
        if any(self.object_height) and not 0 < self.object_height[0] <= self.object_height[1] <= 1:
            raise EvsegError(
                "object_height needs the least and then the greatest height, in metres up to 1, "
                "such as [0.03, 0.06]"
            )
        if any(self.object_height) and not self.support_frame:
            raise EvsegError("object_height needs a support_frame, such as base_link")
        if any(map(operator.ge, self.workspace_min, self.workspace_max)):
            raise EvsegError("workspace_min must lie below workspace_max in x, y and z")
        if self.bin_height and not (self.support_frame and self.is_workspace_a_bin):
            raise EvsegError(
                "bin_height needs a support_frame, and the bin's inner floor, of at most "
                f"{_LARGEST_BIN_M:g} m a side, as the x and y of workspace_min and workspace_max"
            )
        return self

    @property
    def is_workspace_a_bin(self) -> bool:
        """A larger workspace is the arm's whole reach."""
        sides_m = map(operator.sub, self.workspace_max[:2], self.workspace_min[:2])
        return bool(max(sides_m) <= _LARGEST_BIN_M)

    @property
    def tools(self) -> tuple[str, ...]:
        """The first is the one whose grasps stream."""
        return (JAWS, SUCTION) if self.gripper == "both" else (self.gripper,)

    def offset_of(self, tool: str) -> float:
        return self.cup_offset if tool == SUCTION else self.tool_offset


class CellSettings(_Section):
    """What the simulated cell holds."""

    sim_assets: str = Field(
        default="",
        description="A folder whose `meshes/` has the parts, at their true size. Empty: random "
        "shapes.",
    )
    sim_objects: int = Field(default=10, ge=0, le=40, description="How many lie in the bin.")
    sim_identical: bool = Field(default=False, description="They are all copies of one part.")
    sim_bin: Annotated[list[_BinSide], Field(min_length=3, max_length=3)] = Field(
        default=[0.36, 0.26, 0.12],
        description="The inner length, width and height of the bin, each 0.02 to 0.6 m.",
    )
    sim_dark: bool = Field(default=False, description="The camera gets 4% of the usual light.")
    sim_seed: int = Field(
        default=0, ge=0, le=2**31 - 1, description="Chooses the objects, the bin and the light."
    )


class LiveSettings(_Section):
    """What only the ROS nodes use."""

    driver: Literal["libcaer", "dv", "dvs"] = Field(
        default="libcaer", description="Chooses the default topic names."
    )
    source: str = Field(
        default="",
        description="`camera`, `sim` for the simulated cell, or `demo` or a recording's path to "
        "loop. Empty: the driver.",
    )
    camera_serial: str = Field(
        default="", description="With `source: camera`, which one. Empty: the only one."
    )
    nodes: Literal["both", "synchronizer", "inference"] = Field(
        default="both", description="Which nodes this process holds. Apart, they meet over DDS."
    )
    autostart: bool = Field(
        default=True, description="Configure and activate at once. Off: wait for a manager."
    )

    @property
    def is_replay(self) -> bool:
        return self.source not in ("", "camera", "sim")


class SynchronizerSettings(InputSettings, WindowSettings, LiveSettings, CellSettings):
    """The `synchronizer` node's parameters."""


class PerceptionSettings(InferenceSettings, GraspSettings):
    """The `inference` node's parameters."""


class Settings(SynchronizerSettings, PerceptionSettings):
    """Everything."""

    def tune(self, **changes: Any) -> None:
        """Changes `TUNABLE` settings in place: all of these, or none."""
        if fixed := sorted(changes.keys() & type(self).model_fields.keys() - TUNABLE):
            raise EvsegError(f"{fixed[0]} is read only at the start")
        checked = parse_settings(self.model_dump() | changes)
        vars(self).update({name: getattr(checked, name) for name in changes})


class SettingError(EvsegError):
    def __init__(self, name: str, problem: str) -> None:
        super().__init__(problem)
        self.name = name


def parse_settings(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            hints = difflib.get_close_matches(name, Settings.model_fields, n=1)
            hint = f"; did you mean {hints[0]}?" if hints else ""
            raise SettingError(name, f"unknown setting {name}{hint}") from error
        hint = "; put it in quotes" if problem["type"] == "string_type" else ""
        reason = f"setting {name} = {problem['input']!r}: {problem['msg']}{hint}"
        raise SettingError(name, reason) from error


def limits_of(field: FieldInfo) -> list[float]:
    """The least and the most that a setting takes, or nothing."""
    return [
        getattr(limit, side)
        for side in ("ge", "le")
        for limit in field.metadata
        if hasattr(limit, side)
    ]


def describe_values(field: FieldInfo) -> str:
    """The choices or range that a setting takes, or an empty string."""
    choices = [each for each in get_args(field.annotation) if isinstance(each, str)]
    return ", ".join(choices) or " to ".join(map(str, limits_of(field)))
