"""Simulates scenes, a DAVIS346 and a robot cell. No other package imports MuJoCo.

`scenes` builds and renders 3D scenes. `radiance` turns scenes and pictures into light that changes
with time, and `sensor` turns that light into events and frames. `datasets` reads and writes
labelled pictures, and makes training windows from them. `robot` has the gripper, the camera's scan
and the calibration board, and `bins` has the cell in which a hand empties a bin.
"""

import os
import sys

# EGL renders without a display. MuJoCo reads this variable when it is imported.
if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")
