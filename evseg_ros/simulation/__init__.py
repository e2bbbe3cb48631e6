"""Synthetic scenes and a DAVIS346 sensor model. The only package that imports MuJoCo."""

import os

# Renders without a display. MuJoCo reads this as it is imported.
os.environ.setdefault("MUJOCO_GL", "egl")
