"""Starts `grasp_seg`, which holds the synchronizer and inference nodes.

It also starts the simulated cell for the source `sim`, and rviz2 if asked to.
"""

import json
from pathlib import Path

import yaml
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from launch import LaunchContext, LaunchDescription

CONFIG = Path(__file__).parent.parent / "config"

# These launch arguments set parameters. One that is left empty does not override the parameter file
# or the node's default.
PARAMETERS = {
    "driver": (str, "libcaer, dv or dvs: chooses the topic names"),
    "source": (str, "camera, sim, demo or a recording's path, in place of a driver"),
    "events_topic": (str, "the events topic, if it is not the driver's usual one"),
    "frames_topic": (str, "the frames topic, if it is not beside the events; none for no frames"),
    "camera_serial": (str, "with source:=camera, which one"),
    "camera_frame": (str, "the camera's optical frame, if the driver names none"),
    "nodes": (str, "synchronizer or inference, to run that one alone"),
    "autostart": (bool, "false to wait for a lifecycle manager"),
    "mode": (str, "segnet carries masks by measured motion; egmm adds a network"),
    "large_model": (str, "none to run the small segmenter alone, which is faster"),
    "use_sim_time": (bool, "true to follow /clock"),
}


def file_values(section: object, name: str) -> list[object]:
    """Lists what a parameter file sets this parameter to, for any node."""
    found: list[object] = []
    for key, value in section.items() if isinstance(section, dict) else ():
        found += [value] if key == name else file_values(value, name)
    return found


def is_chosen(value: str, name: str, given: dict[str, str], params_file: Path) -> bool:
    """Says whether the launch argument, or else the parameter file, sets `name` to `value`."""
    if given[name]:
        return given[name] == value
    try:
        return value in file_values(yaml.safe_load(params_file.read_bytes()), name)
    except yaml.YAMLError:
        # The nodes will report what is wrong with the file, and on which line.
        return False


def start_nodes(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    params_file = Path(given["params_file"]).expanduser()
    if not params_file.is_file():
        raise FileNotFoundError(f"params_file {params_file} does not exist")
    arguments = ["--params-file", str(params_file)]
    for name, (kind, _) in PARAMETERS.items():
        if value := given[name]:
            # Strings are quoted and passed as arguments. In the parameter file that launch_ros
            # would write, a serial such as 00000499 would become a number.
            text = json.dumps(value, ensure_ascii=False) if kind is str else value
            arguments += ["-p", f"{name}:={text}"]
    is_simulated = is_chosen("sim", "source", given, params_file)
    has_cell = is_simulated and not is_chosen("inference", "nodes", given, params_file)
    return [
        *(
            Node(
                package="evseg_ros",
                executable=executable,
                namespace=given["namespace"],
                ros_arguments=arguments,
                output="screen",
                on_exit=Shutdown(),
            )
            for executable in ["grasp_seg"] + ["sim_cell"] * has_cell
        ),
        Node(
            package="rviz2",
            executable="rviz2",
            namespace=given["namespace"],
            arguments=["-d", str(CONFIG / "grasp_seg.rviz")],
            parameters=[{"use_sim_time": is_simulated}],
            condition=IfCondition(LaunchConfiguration("rviz")),
        ),
    ]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        *((name, "", summary) for name, (_, summary) in PARAMETERS.items()),
        ("params_file", str(CONFIG / "grasp_seg.yaml"), "a ROS parameter file"),
        ("namespace", "evseg", "where the nodes and their topics live"),
        ("rviz", "false", "true to open rviz2 on the overlay"),
    ]
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=default, description=summary)
                for name, default, summary in arguments
            ),
            OpaqueFunction(function=start_nodes),
        ]
    )
