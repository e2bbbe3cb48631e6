"""ROS parameters, derived from the settings."""

from typing import Any

from pydantic import BaseModel
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from evseg_ros.settings import Settings, describe_values, merge_settings, parse_settings


def settings_from_parameters(sections: dict[Node, type[BaseModel]]) -> Settings:
    """Reads what the nodes were started with, then declares each node's own section.

    The nodes must have declared their overrides automatically, which is how a misspelt name
    comes to light. A setting counts whichever of the nodes it was given to.
    """
    given: dict[str, Any] = {}
    for node in sections:
        values = {name: p.value for name, p in node.get_parameters_by_prefix("").items()}
        for name in merge_settings(given, values):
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
