import importlib
import os

import pytest


def require(module):
    """Skips the calling test file without the module, unless CI says that it must be there."""
    if os.environ.get("EVSEG_REQUIRE_ALL"):
        return importlib.import_module(module)
    return pytest.importorskip(module)
