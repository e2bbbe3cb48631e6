"""Times tonic's voxel grid on the events of one file, and writes both into another.

It runs in the peers' environment, and imports nothing of ours.
"""

import sys
import timeit

import numpy as np
from tonic.functional import to_voxel_grid_numpy

given = np.load(sys.argv[1])
events, bins, span_us = given["events"], int(given["bins"]), int(given["span_us"])
width, height = given["size"].tolist()

# It spreads the time from the first event to the last over one bin more than we do. Two further
# events put its bins where ours are: the last falls off the grid, and the first is taken out below.
own = np.zeros(len(events) + 2, [("x", "<u2"), ("y", "<u2"), ("t", "<i8"), ("p", "i1")])
for name, ours in (("x", "x"), ("y", "y"), ("t", "t_us"), ("p", "on")):
    own[name][1:-1] = events[ours]
own["t"][-1] = span_us * bins // (bins - 1)

grid = to_voxel_grid_numpy(own, (width, height, 2), bins)[:, 0]
grid[0, 0, 0] += 1
times = timeit.repeat(
    lambda: to_voxel_grid_numpy(own, (width, height, 2), bins), number=1, repeat=30
)
np.savez(sys.argv[2], grid=grid, seconds=np.median(times))
