import importlib
import os
import subprocess
import sys

import pytest


def require(module):
    """Skips the calling test file without the module, unless CI says that it must be there."""
    if os.environ.get("EVSEG_REQUIRE_ALL"):
        return importlib.import_module(module)
    return pytest.importorskip(module)


def require_renderer():
    """Probes in another process: torch crashes as it is imported into one that has rendered."""
    code = "from evseg_ros.offline.simulation.scenes.opengl import open_opengl; open_opengl()"
    probe = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if probe.returncode:
        assert not os.environ.get("EVSEG_REQUIRE_ALL"), probe.stderr
        pytest.skip("MuJoCo or OpenGL is missing", allow_module_level=True)
