"""ROS parameters, derived from the settings."""

from typing import Any

from pydantic import BaseModel
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from evseg_ros.settings import Settings, describe_values, is_ros_parameter, parse_settings


def settings_from_parameters(sections: dict[Node, type[BaseModel]]) -> Settings:
    """Reads what the nodes were started with, then declares each node's own section.

    The nodes must have declared their overrides automatically, which is how a misspelt name
    comes to light. A setting counts whichever node it was given to; its own node decides.
    """
    given: dict[str, Any] = {}
    for node, section in sections.items():
        for name, parameter in node.get_parameters_by_prefix("").items():
            if is_ros_parameter(name):
                continue
            if name in section.model_fields or name not in given:
                given[name] = parameter.value
            node.undeclare_parameter(name)
    settings = parse_settings(given)
    for node, section in sections.items():
        for name, field in section.model_fields.items():
            descriptor = ParameterDescriptor(
                description=field.description,
                additional_constraints=describe_values(field),
                read_only=True,
            )
            node.declare_parameter(name, getattr(settings, name), descriptor, ignore_override=True)
    return settings
