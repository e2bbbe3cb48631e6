"""Finds walls whose rim stereo cannot have measured, as it is out of view or too faint."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans of bins and posts."""

    # This many edges without a mask, as high as a wall, show that there are walls around.
    min_rim_points: int = 20
    # Anything taller than this may be a wall, even if it has a mask. Walls that are assumed in the
    # dark get this height.
    tote_height_m: float = 0.14
    # Edges cannot be matched within this many cells of the picture's border.
    border_cells: int = 4
    # A wall's foot is a straight edge of this many cells, across which the logarithm of the
    # brightness changes by this much. Only this many of the strongest lines are tested.
    min_foot_cells: int = 22
    min_foot_contrast: float = 0.08
    max_lines: int = 12
    # Edges are grouped on a grid of this pitch. A group that is longer than a post is a wall.
    grid_m: float = 0.012
    longest_post_m: float = 0.07
    # Rims are looked for in this many directions from the objects.
    sectors: int = 30
    # The floor's brightness is measured between these distances from the masks.
    floor_ring_cells: tuple[int, int] = (4, 14)
    # Walls that spread this far across their main direction have a corner.
    corner_spread_m: float = 0.02


TUNING = Tuning()
# An unseen wall is made of rows of columns, at these distances beyond its nearest possible place.
_BEYOND_M = np.arange(0, 0.1, 0.012)


def unseen_walls(
    measurement: Measurement,
    cells: Cells,
    shapes: list[ObjectShape],
    floor: Table,
    is_raised: Array,
    ceiling: float,
) -> Obstacles:
    """Returns the walls that must be assumed.

    `is_raised` marks the edges that were measured above the floor, and `ceiling` is the greatest
    height that the map covers.
    """
    views, is_free = measurement.views, ~measurement.is_masked
    parts = [_behind_feet(measurement, cells, floor, is_raised, ceiling)]
    rims = measurement.points[:, is_raised & is_free]
    rims = np.hstack([rims, measurement.faint_walls(floor.plane[2])[:, ::CELL_PX]])
    rims = rims[:, rims[2] > floor.plane[2] + MIN_WALL_M]
    heights = measurement.heights[is_raised]
    # Walls often get a mask, so anything as tall as a tote counts too.
    tall_heights = heights[heights > floor.plane[2] + TUNING.tote_height_m]
    found = [
        percentile(part, 85)
        for part in (rims[2], tall_heights)
        if len(part) >= TUNING.min_rim_points
    ]
    if found:
        height = float(max(found))
        # Walls as high as those in view may stand wherever the border does not show the floor.
        is_border = grown(cells.is_border, TUNING.border_cells) & ~grown(
            cells.is_border, TUNING.border_cells - 1
        )
        is_on_floor = measurement.is_measured & ~is_raised & is_free
        shows_floor = grown(measurement.edges.on_grid(is_on_floor), 3)
        border = views.at_height(cells.pixels(is_border & cells.is_valid & ~shows_floor), height)
        parts += _outwards(border, views.origin)
        walls = rims[:2, is_in_long_run(rims[:2])]
        is_wall = shapes and len(walls.T) >= TUNING.min_rim_points
        # In good light a single straight wall is no sign of others.
        if is_wall and (
            measurement.is_dark or np.linalg.eigvalsh(np.cov(walls))[0] > TUNING.corner_spread_m**2
        ):
            parts += _around_objects(shapes, rims, height)
    if (
        shapes
        and len(rims.T) < TUNING.min_rim_points
        and _is_too_dark_for_walls(measurement, cells)
    ):
        parts += _around_objects(shapes, rims[:, :0], floor.plane[2] + TUNING.tote_height_m)
    return Obstacles.of(np.hstack(parts), 0.0, 0, known=False)


def _is_too_dark_for_walls(measurement: Measurement, cells: Cells) -> bool:
    """Says whether noise could hide a wall, which differs from its floor only in shading."""
    is_object = cells.labels > 0
    is_around = grown(is_object, TUNING.floor_ring_cells[1]) & ~grown(
        is_object, TUNING.floor_ring_cells[0]
    )
    around = cells.sample(measurement.picture)[is_around & cells.is_valid]
    return bool(measurement.is_dark and len(around) and median(around) < measurement.black_level)


def is_in_long_run(places: Array, min_length_m: float = TUNING.longest_post_m) -> Array:
    """Marks the (2, N) places that belong to a wall, and not to a post."""
    if not places.size:
        return np.zeros(0, bool)
    rows, columns = ((places - places.min(axis=1, keepdims=True)) / TUNING.grid_m).astype(int)
    is_taken = np.zeros((rows.max() + 1, columns.max() + 1), bool)
    is_taken[rows, columns] = True
    _, groups, boxes, _ = cv2.connectedComponentsWithStats(grown(is_taken, 1).view(np.uint8))
    return np.asarray(boxes[groups[rows, columns], 2:4].max(axis=1) * TUNING.grid_m > min_length_m)


def _around_objects(shapes: list[ObjectShape], rims: Array, height: float) -> list[Array]:
    """Puts walls right behind the outermost objects, in the directions where none was measured.

    A bin may show only some of its rim. The objects prove how far its floor extends.
    """
    corners = np.vstack([shape.outline for shape in shapes]).astype(np.float32)
    hull = cv2.convexHull(corners)[:, 0].astype(float)
    middle, ring = hull.mean(axis=0), np.vstack([hull, hull[:1]])
    lengths = np.concatenate([[0], np.linalg.norm(np.diff(ring, axis=0), axis=1).cumsum()])
    steps = np.arange(0, lengths[-1], TUNING.grid_m / 2)
    places = np.array([np.interp(steps, lengths, ring[:, axis]) for axis in range(2)])

    def sectors(points: Array) -> Array:
        angles = np.arctan2(points[1] - middle[1], points[0] - middle[0])
        return np.asarray(
            (angles / (2 * np.pi) * TUNING.sectors).round().astype(int) % TUNING.sectors
        )

    is_open = np.bincount(sectors(rims), minlength=TUNING.sectors)[sectors(places)] < 2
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
    lines = cv2.HoughLines(
        edges.on_grid(is_foot).view(np.uint8), 1, np.pi / 120, TUNING.min_foot_cells
    )
    places, grid = np.array(edges.cells[::-1]), cells.pixels(cells.is_valid)
    nadir = np.linalg.solve(views.rays, (0, 0, -1))
    nadir = nadir[:2] / max(nadir[2], 1e-3) / CELL_PX
    picture = cells.sample(measurement.picture)[cells.is_valid]
    tops = [np.zeros((3, 0))]
    for offset, angle in [] if lines is None else lines.reshape(-1, 2)[: TUNING.max_lines]:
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
        if min(len(inside), len(outside)) < TUNING.min_foot_cells:
            continue
        feet = views.at_height(grid[:, np.abs(away) < 0.7], floor.plane[2])
        feet[2] = ceiling
        # If even a wall this high would have its rim in view, there is none.
        is_cut_off = ~read_pixels(measurement.is_valid, views.pixels_of(feet))
        if (
            abs(np.log((median(outside) + 1) / (median(inside) + 1)))
            > TUNING.min_foot_contrast * measurement.gamma
        ):
            tops += _outwards(feet[:, is_cut_off], views.origin)
    return np.hstack(tops)
