"""Defines every setting once. The ROS parameters, YAML files and docs are derived from these.

The docstring of each section is its heading in docs/reference.md.
"""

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

# The code reads these settings anew for each window, so they may be changed while it runs.
TUNABLE = frozenset(
    {
        *("hot_pixel_filter", "noise_filter", "voxel_bins", "time_offset"),
        *("score_threshold", "scene_threshold", "min_area_px", "max_objects"),
        *("workspace_min", "workspace_max", "min_grasp_score"),
    }
)

_FourFloats = Annotated[list[float], Field(min_length=4, max_length=4)]
_FiveFloats = Annotated[list[float], Field(min_length=5, max_length=5)]
_Size = Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)]
_Vector = Annotated[list[float], Field(min_length=3, max_length=3)]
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
        description="The events topic. If it is empty, the nodes use the driver's usual topic, and "
        "a bag's topic is found by its type.",
    )
    frames_topic: str = Field(
        default="",
        description="The frames topic, or `none` for no frames. If it is empty, frames are taken "
        "only from the event camera's own topic, beside the events.",
    )
    camera_info_topic: str = Field(
        default="",
        description="The calibration topic. If it is empty, `camera_info` beside the events topic "
        "is used.",
    )
    tf_topic: str = Field(
        default="",
        description="The robot's TF topic. Its static transforms are read from the same name with "
        "`_static` added. If it is empty, `/tf` is used, or a bag's only TF topic.",
    )
    exposure_us: int = Field(
        default=5_000,
        ge=0,
        le=1_000_000,
        description="The frames' exposure time in microseconds, which ROS messages do not carry. "
        "With `source: camera`, the camera is set to it.",
    )


class WindowSettings(_Section):
    """How events are cleaned, drawn and stamped."""

    hot_pixel_filter: bool = Field(
        default=True,
        description="Drops the events of pixels that fire far more often than their neighbours.",
    )
    noise_filter: bool = Field(
        default=True,
        description="Drops an event if no neighbouring pixel fires in the same window.",
    )
    voxel_bins: int = Field(
        default=5, ge=2, le=16, description="The number of time bins in the topic `voxel_grid`."
    )
    camera_frame: str = Field(
        default="event_camera",
        description="The name of the camera's optical frame, if the driver names none.",
    )
    time_offset: float = Field(
        default=0.0,
        ge=-10,
        le=10,
        description="The seconds added to each window's ROS time, for stamps and TF lookups.",
    )


class InferenceSettings(_Section):
    """How objects are found."""

    mode: Literal["segnet", "egmm"] = Field(
        default="segnet",
        description="How masks are carried between the keyframes on which the segmenter runs. "
        "`segnet` moves them by measured motion, and `egmm` also uses the tracker network.",
    )
    model: str = Field(
        default="",
        description="The ONNX file of the mode's network, from `evseg export`. If it is empty, "
        "the shipped model is used.",
    )
    large_model: str = Field(
        default="",
        description="The ONNX file of a slower segmenter that corrects the masks about once a "
        "second. `none` leaves it out, which is faster and less accurate. If it is empty, the "
        "shipped model is used, unless the segmenter is your own.",
    )
    provider: Literal["auto", "cpu", "cuda", "tensorrt"] = Field(
        default="auto",
        description="Where the networks run. `auto` uses TensorRT or CUDA if one works, and "
        "otherwise the CPU.",
    )
    threads: int = Field(
        default=1, ge=1, le=64, description="The number of CPU threads for each network."
    )
    detection_windows: int = Field(
        default=2,
        ge=0,
        le=MAX_DETECTION_WINDOWS,
        description="The number of windows after its keyframe at which a detection takes effect. "
        "Allow one window for each 10 ms that the segmenter takes.",
    )
    score_threshold: float = Field(
        default=0.3, ge=0.05, le=1, description="The detection score that a new object needs."
    )
    scene_threshold: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="A view counts as empty if the joint score of all its detections is below "
        "this. 0 turns the check off.",
    )
    min_area_px: int = Field(
        default=20, ge=1, le=100_000, description="Masks with fewer pixels are not reported."
    )
    max_objects: int = Field(
        default=50,
        ge=1,
        le=200,
        description="The most objects that are reported. The best are kept.",
    )
    segmenter_model: str = Field(
        default="",
        description="In mode `egmm`, the ONNX file of the segmenter that finds the objects. If it "
        "is empty, the shipped model is used.",
    )
    auto_seed: bool = Field(
        default=True,
        description="In mode `egmm`, tracks every object that the segmenter finds. If it is off, "
        "only prompted objects are tracked.",
    )
    max_tracked: int = Field(
        default=16,
        ge=1,
        le=MAX_TRACKED,
        description="In mode `egmm`, the most objects that the tracker network follows. Further "
        "objects are carried as in mode `segnet`.",
    )


class GraspSettings(_Section):
    """How grasps are found in metres."""

    calibration_file: str = Field(
        default="",
        description="A calibration file from ROS, Kalibr, OpenCV or dv-processing. If it is empty "
        "and no lens is given below, the driver's `CameraInfo` is used.",
    )
    lens_size: _Size = Field(
        default=[0, 0],
        description="The picture's width and height in pixels, for a lens that is given here in "
        "place of `calibration_file`. Zeros mean that no lens is given here.",
    )
    lens_intrinsics: _FourFloats = Field(
        default=[0.0] * 4,
        description="The fx, fy, cx and cy of the lens that is given here, in pixels.",
    )
    lens_distortion: _FiveFloats = Field(
        default=[0.0] * 5,
        description="The k1, k2, p1, p2 and k3 of the lens that is given here, as in `plumb_bob`.",
    )
    mount_frame: str = Field(
        default="",
        description="The TF frame that the camera is fixed in, for a mount that is given here. "
        "If it is empty, the mount is read from TF.",
    )
    mount_position: _Vector = Field(
        default=[0.0] * 3, description="The camera's x, y and z in `mount_frame`, in metres."
    )
    mount_orientation: _FourFloats = Field(
        default=[0.0, 0.0, 0.0, 1.0],
        description="The optical frame's orientation in `mount_frame`, as a quaternion x, y, z, w.",
    )
    target_frame: str = Field(
        default="base_link", min_length=1, description="The fixed frame that grasps are given in."
    )
    support_frame: str = Field(
        default="",
        description="A TF frame whose z points up from the table, and in which `support_height` "
        "gives the table's height. If it is empty, the z of `target_frame` must point up, and the "
        "table's height is measured.",
    )
    support_height: float = Field(
        default=0.0,
        ge=-10,
        le=10,
        description="The z in `support_frame` of the table top or bin floor, in metres.",
    )
    support_normal: _Vector = Field(
        default=[0.0, 0.0, 1.0],
        description="The upward unit normal of a sloping table, in `support_frame`. "
        "`support_height` is then measured along it.",
    )
    object_height: _Range = Field(
        default=[0.0, 0.0],
        description="The least and the greatest height of the objects, in metres. A fixed camera "
        "needs this and `support_frame`. Zeros mean that the heights are unknown.",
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
        description="How far the calibration's focal length may be off, as a fraction of it.",
    )
    time_tolerance: float = Field(
        default=0.03,
        ge=0,
        le=0.1,
        description="How far the camera's clock may be from TF's, in seconds.",
    )
    min_grasp_score: float = Field(
        default=0.1,
        ge=0,
        le=1,
        description="The score that a grasp needs to be `best_grasp`, or to be offered to a "
        "planner.",
    )
    gripper: Literal["jaws", "suction", "both"] = Field(
        default="jaws",
        description="The tool that grasps are planned for. With `both`, answers to a planner have "
        "both kinds of grasp, and the streamed topics have those for the jaws.",
    )
    max_opening: float = Field(
        default=0.085, ge=0.005, le=0.5, description="How far the gripper opens, in metres."
    )
    finger_length: float = Field(
        default=0.05,
        ge=0.005,
        le=0.5,
        description="The distance from the fingertips to the palm, in metres.",
    )
    finger_width: float = Field(
        default=0.02,
        ge=0.001,
        le=0.2,
        description="A finger's size across the closing direction, in metres.",
    )
    finger_thickness: float = Field(
        default=0.01,
        ge=0.001,
        le=0.2,
        description="A finger's size along the closing direction, in metres.",
    )
    tool_offset: float = Field(
        default=0.0,
        ge=-1,
        le=1,
        description="The distance in metres from the fingertips back to the link whose pose is "
        "published.",
    )
    cup_diameter: float = Field(
        default=0.02,
        ge=0.005,
        le=0.15,
        description="The diameter of the suction cup and its stem, in metres.",
    )
    cup_length: float = Field(
        default=0.15,
        ge=0.01,
        le=0.5,
        description="The distance from the cup's lip to its holder, in metres.",
    )
    cup_holder_diameter: float = Field(
        default=0.06,
        ge=0.005,
        le=0.5,
        description="The diameter of the holder of the cup's stem, in metres.",
    )
    cup_offset: float = Field(
        default=0.0,
        ge=-1,
        le=1,
        description="The distance in metres from the cup's lip back to the link whose pose is "
        "published.",
    )
    workspace_min: _Vector = Field(
        default=[-1000.0] * 3,
        description="The lowest x, y and z of the fingertips in `target_frame`, in metres.",
    )
    workspace_max: _Vector = Field(
        default=[1000.0] * 3,
        description="The highest x, y and z of the fingertips in `target_frame`, in metres.",
    )
    bin_height: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="The height in metres of a bin's walls, if the workspace's x and y are the "
        "bin's inner floor. If it is zero, the walls are measured.",
    )
    gripper_mask: str = Field(
        default="",
        description="A PNG of the sensor's size that is above 0 where the gripper is in view. If "
        "it is empty, no pixels are masked.",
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
        """Says whether the workspace is small enough to be a bin, and not the arm's whole reach."""
        sides_m = map(operator.sub, self.workspace_max[:2], self.workspace_min[:2])
        return bool(max(sides_m) <= _LARGEST_BIN_M)

    @property
    def tools(self) -> tuple[str, ...]:
        """Lists the tools to plan for. The streamed topics have the grasps of the first."""
        return (JAWS, SUCTION) if self.gripper == "both" else (self.gripper,)

    def offset_of(self, tool: str) -> float:
        """Returns the distance in metres from this tool's tip back to its link."""
        return self.cup_offset if tool == SUCTION else self.tool_offset


class CellSettings(_Section):
    """What the simulated cell holds."""

    sim_assets: str = Field(
        default="",
        description="A folder whose `meshes/` holds the parts, at their true size. If it is empty, "
        "random shapes are used.",
    )
    sim_objects: int = Field(
        default=10, ge=0, le=40, description="The number of objects in the bin."
    )
    sim_identical: bool = Field(
        default=False, description="Makes all the objects copies of one part."
    )
    sim_bin: Annotated[list[_BinSide], Field(min_length=3, max_length=3)] = Field(
        default=[0.36, 0.26, 0.12],
        description="The inner length, width and height of the bin, each 0.02 to 0.6 m.",
    )
    sim_dark: bool = Field(default=False, description="Gives the camera 4% of the usual light.")
    sim_seed: int = Field(
        default=0,
        ge=0,
        le=2**31 - 1,
        description="The random seed that chooses the objects, the bin and the light.",
    )


class LiveSettings(_Section):
    """What only the ROS nodes use."""

    driver: Literal["libcaer", "dv", "dvs"] = Field(
        default="libcaer", description="The camera's driver, which chooses the default topic names."
    )
    source: str = Field(
        default="",
        description="Where the data comes from, in place of a driver. `camera` opens the camera "
        "directly, `sim` uses the simulated cell, and `demo` or a recording's path is replayed in "
        "a loop. If it is empty, the driver's topics are read.",
    )
    camera_serial: str = Field(
        default="",
        description="With `source: camera`, the serial number of the camera to open. It may be "
        "empty if only one camera is connected.",
    )
    nodes: Literal["both", "synchronizer", "inference"] = Field(
        default="both",
        description="The nodes that this process runs. Nodes in separate processes pass windows "
        "over DDS.",
    )
    autostart: bool = Field(
        default=True,
        description="Configures and activates the nodes at once. If it is off, they wait for a "
        "lifecycle manager.",
    )

    @property
    def is_replay(self) -> bool:
        return self.source not in ("", "camera", "sim")


class SynchronizerSettings(InputSettings, WindowSettings, LiveSettings, CellSettings):
    """The `synchronizer` node's parameters."""


class PerceptionSettings(InferenceSettings, GraspSettings):
    """The `inference` node's parameters."""


class Settings(SynchronizerSettings, PerceptionSettings):
    """All the settings, of both nodes and of the command line."""

    def tune(self, **changes: Any) -> None:
        """Changes `TUNABLE` settings in place. If any change is refused, none is made."""
        if fixed := sorted(changes.keys() & type(self).model_fields.keys() - TUNABLE):
            raise EvsegError(f"{fixed[0]} is read only at the start")
        checked = parse_settings(self.model_dump() | changes)
        vars(self).update({name: getattr(checked, name) for name in changes})


class SettingError(EvsegError):
    """An error in one setting, whose `name` lets the caller find its line in a file."""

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
    """Returns the lowest and highest value of a setting, or an empty list if it has no range."""
    return [
        getattr(limit, side)
        for side in ("ge", "le")
        for limit in field.metadata
        if hasattr(limit, side)
    ]


def describe_values(field: FieldInfo) -> str:
    """Describes the choices or the range of a setting, or returns an empty string."""
    choices = [choice for choice in get_args(field.annotation) if isinstance(choice, str)]
    return ", ".join(choices) or " to ".join(map(str, limits_of(field)))
