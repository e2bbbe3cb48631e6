"""Finds walls whose rim stereo cannot have measured, as it is out of view or too faint."""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cameras import read_pixels
from evseg_ros.mapping.cells import Cells, grown
from evseg_ros.mapping.measurement import MIN_WALL_M, Measurement
from evseg_ros.mapping.quick import median, percentile
from evseg_ros.mapping.scene_map import ObjectShape, Obstacles
from evseg_ros.mapping.stereo import CELL_PX
from evseg_ros.mapping.table import Table

# So many edges without a mask, as high as a wall, show that there are walls around.
_MIN_RIM_POINTS, _TOWERING_M = 20, 0.14
# Edges cannot be matched within this many cells of the picture's border.
_BORDER_CELLS = 4
# Such a wall may stand at any of these distances beyond the border.
_BEYOND_M = np.arange(0, 0.1, 0.012)
# A wall's foot is a straight edge of so many cells, across which the brightness changes this much.
_MIN_FOOT_CELLS, _MIN_STEP = 22, 0.08
_MOST_LINES = 12
_GRID_M, _LONGEST_POST_M = 0.012, 0.07
_SECTORS = 30
# The floor's brightness is taken between these distances from the masks.
_AROUND_CELLS = 4, 14
# Walls that spread this far across their main direction have a corner.
_BENT_M = 0.02


def unseen_walls(
    measurement: Measurement,
    cells: Cells,
    shapes: list[ObjectShape],
    floor: Table,
    is_raised: Array,
    ceiling: float,
) -> Obstacles:
    """`is_raised` marks the edges that were measured above the floor."""
    views, is_free = measurement.views, ~measurement.is_masked
    parts = [_behind_feet(measurement, cells, floor, is_raised, ceiling)]
    rims = measurement.points[:, is_raised & is_free]
    rims = np.hstack([rims, measurement.faint_walls(floor.plane[2])[:, ::CELL_PX]])
    rims = rims[:, rims[2] > floor.plane[2] + MIN_WALL_M]
    heights = measurement.heights[is_raised]
    # Walls often get a mask, so anything as tall as a tote counts too.
    towering = heights[heights > floor.plane[2] + _TOWERING_M]
    found = [percentile(part, 85) for part in (rims[2], towering) if len(part) >= _MIN_RIM_POINTS]
    if found:
        height = float(max(found))
        # Walls as high as those in view may stand wherever the border does not show the floor.
        is_border = grown(cells.is_rim, _BORDER_CELLS) & ~grown(cells.is_rim, _BORDER_CELLS - 1)
        is_on_floor = measurement.is_measured & ~is_raised & is_free
        shows_floor = grown(measurement.edges.on_grid(is_on_floor), 3)
        border = views.at_height(cells.pixels(is_border & cells.is_valid & ~shows_floor), height)
        parts += _outwards(border, views.origin)
        walls = rims[:2, is_in_long_run(rims[:2])]
        is_wall = shapes and len(walls.T) >= _MIN_RIM_POINTS
        # In good light a single straight wall is no sign of others.
        if is_wall and (measurement.is_dark or np.linalg.eigvalsh(np.cov(walls))[0] > _BENT_M**2):
            parts += _around_objects(shapes, rims, height)
    if shapes and len(rims.T) < _MIN_RIM_POINTS and _is_too_dark_for_walls(measurement, cells):
        parts += _around_objects(shapes, rims[:, :0], floor.plane[2] + _TOWERING_M)
    return Obstacles.of(np.hstack(parts), 0.0, 0, known=False)


def _is_too_dark_for_walls(measurement: Measurement, cells: Cells) -> bool:
    """A wall differs from its floor only in shading, which a black floor's noise can hide."""
    is_object = cells.labels > 0
    is_around = grown(is_object, _AROUND_CELLS[1]) & ~grown(is_object, _AROUND_CELLS[0])
    around = cells.sample(measurement.picture)[is_around & cells.is_valid]
    return bool(measurement.is_dark and len(around) and median(around) < measurement.black_level)


def is_in_long_run(places: Array, least_m: float = _LONGEST_POST_M) -> Array:
    """Marks the (2, N) places that belong to a wall, and not to a post."""
    if not places.size:
        return np.zeros(0, bool)
    rows, columns = ((places - places.min(axis=1, keepdims=True)) / _GRID_M).astype(int)
    is_taken = np.zeros((rows.max() + 1, columns.max() + 1), bool)
    is_taken[rows, columns] = True
    _, groups, boxes, _ = cv2.connectedComponentsWithStats(grown(is_taken, 1).view(np.uint8))
    return np.asarray(boxes[groups[rows, columns], 2:4].max(axis=1) * _GRID_M > least_m)


def _around_objects(shapes: list[ObjectShape], rims: Array, height: float) -> list[Array]:
    """Puts walls right behind the outermost objects, in the directions where none was measured.

    A bin may show only some of its rim. The objects prove how far its floor reaches.
    """
    corners = np.vstack([shape.outline for shape in shapes]).astype(np.float32)
    hull = cv2.convexHull(corners)[:, 0].astype(float)
    middle, ring = hull.mean(axis=0), np.vstack([hull, hull[:1]])
    lengths = np.concatenate([[0], np.linalg.norm(np.diff(ring, axis=0), axis=1).cumsum()])
    steps = np.arange(0, lengths[-1], _GRID_M / 2)
    places = np.array([np.interp(steps, lengths, ring[:, axis]) for axis in range(2)])

    def sectors(points: Array) -> Array:
        angles = np.arctan2(points[1] - middle[1], points[0] - middle[0])
        return np.asarray((angles / (2 * np.pi) * _SECTORS).round().astype(int) % _SECTORS)

    is_open = np.bincount(sectors(rims), minlength=_SECTORS)[sectors(places)] < 2
    return _outwards(np.insert(places[:, is_open], 2, height, axis=0), np.append(middle, 0))


def _outwards(tops: Array, centre: Array) -> list[Array]:
    """Repeats the (3, N) tops at the same height, further and further from the centre."""
    directions = (tops - centre[:, None]) * [[1], [1], [0]]
    directions /= np.linalg.norm(directions, axis=0) + 1e-9
    return [tops + directions * beyond_m for beyond_m in _BEYOND_M]


def _behind_feet(
    measurement: Measurement, cells: Cells, floor: Table, is_raised: Array, ceiling: float
) -> Array:
    """Returns (3, N) tops of walls along straight edges beyond which the picture shows nothing."""
    edges, views = measurement.edges, measurement.views
    is_foot = ~is_raised & ~measurement.is_masked
    lines = cv2.HoughLines(edges.on_grid(is_foot).view(np.uint8), 1, np.pi / 120, _MIN_FOOT_CELLS)
    places, grid = np.array(edges.cells[::-1]), cells.pixels(cells.is_valid)
    nadir = np.linalg.solve(views.rays, (0, 0, -1))
    nadir = nadir[:2] / max(nadir[2], 1e-3) / CELL_PX
    picture = cells.sample(measurement.picture)[cells.is_valid]
    tops = [np.zeros((3, 0))]
    for offset, angle in [] if lines is None else lines.reshape(-1, 2)[:_MOST_LINES]:
        normal = np.array([np.cos(angle), np.sin(angle)])
        outwards = np.sign(offset - normal @ nadir)
        beyond = outwards * (normal @ places - offset)
        on_line = np.count_nonzero(is_foot & (np.abs(beyond) < 1))
        is_past = (beyond > 3) & ~measurement.is_masked
        on_floor = np.count_nonzero(is_past & measurement.is_measured & ~is_raised)
        if np.count_nonzero(is_past) > 0.6 * on_line or on_floor > 0.15 * on_line:
            continue
        away = outwards * (normal @ (grid[:2] // CELL_PX) - offset)
        inside, outside = (picture[np.abs(away - side) < 1] for side in (-3, 3))
        if min(len(inside), len(outside)) < _MIN_FOOT_CELLS:
            continue
        feet = views.at_height(grid[:, np.abs(away) < 0.7], floor.plane[2])
        feet[2] = ceiling
        # If even a wall this high would have its rim in view, there is none.
        is_cut_off = ~read_pixels(measurement.is_valid, views.pixels_of(feet))
        if (
            abs(np.log((median(outside) + 1) / (median(inside) + 1)))
            > _MIN_STEP * measurement.gamma
        ):
            tops += _outwards(feet[:, is_cut_off], views.origin)
    return np.hstack(tops)
