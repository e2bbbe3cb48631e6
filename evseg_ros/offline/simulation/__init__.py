"""Synthetic scenes and a DAVIS346 sensor model. The only package that imports MuJoCo."""

import os
import sys

# Renders without a display. MuJoCo reads this as it is imported.
if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")
