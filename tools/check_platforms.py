"""Asks pip whether the runtime's libraries have wheels on each supported computer and Python."""

import subprocess
import sys
import tempfile
from importlib.metadata import requires
from itertools import product

from packaging.requirements import Requirement

MACHINES = "x86_64", "aarch64"
# Each Python maps to the minor version of the oldest glibc that ROS 2 pairs with it.
PYTHONS = {"3.10": 35, "3.11": 35, "3.12": 39, "3.13": 39, "3.14": 39}
# The binaries of Humble, Jazzy and Kilted need numpy 1.
WITH_NUMPY_1 = "3.10", "3.12"


def pip_complaint(machine: str, python: str) -> str:
    """Returns pip's complaint, or an empty string."""
    # pip would judge the markers by this computer, so they are applied here.
    target = {"platform_machine": machine, "python_version": python, "extra": ""}
    wanted = [
        f"{requirement.name}{requirement.specifier}"
        for requirement in map(Requirement, requires("evseg_ros") or ())
        if not requirement.marker or requirement.marker.evaluate(target)
    ]
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, PYTHONS[python] + 1))]
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--dry-run",
            "--quiet",
            "--target",
            scratch,
        ]
        command += ["--only-binary=:all:", f"--python-version={python}"]
        command += [f"--platform={tag}_{machine}" for tag in tags]
        command += wanted + ["numpy<2"] * (python in WITH_NUMPY_1)
        done = subprocess.run(command, capture_output=True, text=True)
    return done.stderr.strip().splitlines()[-1] if done.returncode else ""


def main() -> int:
    failures = 0
    for machine, python in product(MACHINES, PYTHONS):
        complaint = pip_complaint(machine, python)
        print(f"{machine}, Python {python}: {complaint or 'pip_complaint'}", flush=True)
        failures += bool(complaint)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
