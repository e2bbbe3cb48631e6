"""Declares the settings as ROS parameters, and reads their values."""

import sys
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from evseg_ros.errors import EvsegError, Notify
from evseg_ros.ros.context import parameter_files
from evseg_ros.settings import (
    TUNABLE,
    SettingError,
    Settings,
    describe_values,
    limits_of,
    parse_settings,
)
from evseg_ros.settings_file import check_sections, is_ros_parameter, locate_setting
from evseg_ros.source_settings import for_source


def settings_from_parameters(sections: dict[Node, type[BaseModel]], notify: Notify) -> Settings:
    """Reads the parameters that the nodes were started with, and declares each node's own section.

    The nodes must have declared their overrides automatically, which is how a misspelt name is
    found. A setting counts whichever node it was given to. If both nodes were given it, the value
    of the node that owns it is used.

    From then on, setting a ROS parameter changes the returned settings. `notify` is told of
    settings that the source ignores.
    """
    files = parameter_files()
    for path in files:
        check_sections(path, {node.get_fully_qualified_name() for node in sections})
    given: dict[str, Any] = {}
    for node, section in sections.items():
        for name, parameter in node.get_parameters_by_prefix("").items():
            if is_ros_parameter(name):
                continue
            if name in section.model_fields or name not in given:
                given[name] = parameter.value
            node.undeclare_parameter(name)
    try:
        settings = for_source(parse_settings(given), notify)
    except SettingError as error:
        places = (locate_setting(error.name, path) for path in reversed(files))
        place = next(filter(None, places), "")
        # A value on the command line overrides the files, so they are then not to blame.
        if not place or any(argument.startswith(f"{error.name}:=") for argument in sys.argv):
            raise
        raise EvsegError(f"{place}: {error}") from error

    def tune(parameters: list[Parameter]) -> SetParametersResult:
        try:
            settings.tune(**{p.name: _value(p) for p in parameters if p.name in TUNABLE})
        except EvsegError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    for node, section in sections.items():
        for name, field in section.model_fields.items():
            value = getattr(settings, name)
            node.declare_parameter(name, value, _describe(name, field), ignore_override=True)
        node.add_on_set_parameters_callback(tune)
    return settings


def _value(parameter: Parameter) -> Any:
    is_numbers = parameter.type_ in (Parameter.Type.DOUBLE_ARRAY, Parameter.Type.INTEGER_ARRAY)
    return list(parameter.value) if is_numbers else parameter.value


def _describe(name: str, field: FieldInfo) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=field.description,
        additional_constraints=describe_values(field),
        read_only=name not in TUNABLE,
        # Dynamic typing lets `ros2 param set` accept 1 in place of 1.0.
        dynamic_typing=name in TUNABLE,
    )
    if limits := limits_of(field):
        if field.annotation is int:
            descriptor.integer_range = [IntegerRange(from_value=limits[0], to_value=limits[1])]
        else:
            low, high = map(float, limits)
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor
