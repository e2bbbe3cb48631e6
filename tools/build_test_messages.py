"""Builds the packages in test/messages into this environment, which must hold the ROS wheels.

DDS needs each type's support library, and the wheels have none for these. Names on the command
line choose among them. `moveit_msgs` has only the fields and constants that this project uses.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

MESSAGES = Path(__file__).resolve().parent.parent / "test" / "messages"

PACKAGE_XML = """<?xml version="1.0"?>
<package format="3">
  <name>{name}</name>
  <version>0.0.0</version>
  <description>A stand-in for tests</description>
  <maintainer email="maintainers@evseg-ros.example">evseg_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""

CMAKE_LISTS = """cmake_minimum_required(VERSION 3.20)
project({name})
foreach(needed ament_cmake rosidl_default_generators {uses})
  find_package(${{needed}} REQUIRED)
endforeach()
rosidl_generate_interfaces({name} {files} DEPENDENCIES {uses})
ament_package()
"""


def repair_include_paths() -> None:
    """Points the wheels' CMake files at this Python, as they name that of their build computer."""
    ours = f"{sysconfig.get_path('include')};{np.get_include()}"
    for path in Path(sys.prefix).glob("share/*/cmake/*generator_pyExport.cmake"):
        text = re.sub(
            r'(?<=INTERFACE_INCLUDE_DIRECTORIES ")/opt/python/[^"]*', ours, path.read_text()
        )
        path.write_text(text)


def build(package: Path, source: Path) -> None:
    paths = sorted(package.iterdir())
    definitions = {f"{path.suffix[1:]}/{path.name}": path.read_text() for path in paths}
    for name, text in definitions.items():
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(text)
    uses = sorted(set(re.findall(r"(\w+)/", "".join(definitions.values()))) - {package.name})
    uses += ["action_msgs"] * (source / "action").exists()
    (source / "package.xml").write_text(PACKAGE_XML.format(name=package.name))
    (source / "CMakeLists.txt").write_text(
        CMAKE_LISTS.format(name=package.name, files=" ".join(definitions), uses=" ".join(uses))
    )
    options = {
        "BUILD_TESTING": "OFF",
        "CMAKE_INSTALL_PREFIX": sys.prefix,
        "CMAKE_PREFIX_PATH": sys.prefix,
        "Python3_EXECUTABLE": sys.executable,
    }
    for arguments in (
        ["-S", ".", "-B", "build", *(f"-D{name}={value}" for name, value in options.items())],
        ["--build", "build", "--target", "install", "--parallel", str(os.cpu_count())],
    ):
        done = subprocess.run(
            ["cmake", *arguments],
            cwd=source,
            env=os.environ | {"AMENT_PREFIX_PATH": sys.prefix},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{done.stdout}{done.stderr}\nbuilding {package.name} failed")


if __name__ == "__main__":
    repair_include_paths()
    for folder in [MESSAGES / name for name in sys.argv[1:]] or sorted(MESSAGES.iterdir()):
        print(f"building {folder.name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            build(folder, Path(scratch))
