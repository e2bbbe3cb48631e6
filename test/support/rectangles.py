"""Boolean masks on the tracker's grid."""

import numpy as np

from evseg_ros.tracking.pyramids import GRID


def rectangle(left, top=20, width=10, height=10):
    mask = np.zeros(GRID.shape, bool)
    mask[top : top + height, left : left + width] = True
    return mask
