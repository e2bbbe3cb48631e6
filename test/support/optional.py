import importlib
import os

import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.simulation.opengl import open_opengl


def require(module):
    """Skips the calling test file without the module, unless CI says that it must be there."""
    if os.environ.get("EVSEG_REQUIRE_ALL"):
        return importlib.import_module(module)
    return pytest.importorskip(module)


def require_renderer():
    try:
        open_opengl()
    except (EvsegError, ModuleNotFoundError) as error:
        if os.environ.get("EVSEG_REQUIRE_ALL"):
            raise
        pytest.skip(str(error), allow_module_level=True)
