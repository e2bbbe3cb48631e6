"""Lists all that a gripper could hit: what was measured, and the space that could not be seen into.

Stereo measures edges only. Everything below an edge counts as solid, so a bin's rim gives its wall.
"""

from functools import partial

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cameras import homogeneous
from evseg_ros.mapping.cells import Cells, grown, square
from evseg_ros.mapping.given_bin import GivenBin
from evseg_ros.mapping.leaning import leaning_walls
from evseg_ros.mapping.measurement import NEAREST_SHARE, Measurement
from evseg_ros.mapping.scene_map import ObjectShape, Obstacles
from evseg_ros.mapping.stereo import CELL_PX, Edges
from evseg_ros.mapping.table import Table, lowest_level
from evseg_ros.mapping.walls import unseen_walls

# An edge this close to the floor, beyond its own uncertainty, is the table's texture.
_ON_FLOOR_M = 0.003
_RAY_STEP_M = 0.012
_TALL_M, _CUT_OFF_CELLS = 0.09, 4
_FAINT_RADIUS_M = 0.005
# Of this many cells along the motion, so many must hold an edge for it to be a long one.
_RUN_CELLS, _MIN_RUN = 11, 7
_GAP_CELLS = 31
# So many failed matches next to each other mean that something is there.
_MIN_FAILURES = 8
# An edge that matches this well on the floor lies there, even if it also matches elsewhere.
_ON_FLOOR_COST = 0.4
# An edge is strong if the brightness changes across it by this share for each pixel.
_STRONG_SLOPE = 0.04
_MIN_REGION_CELLS = 6
# An object's surface falls away from a measured edge by at most the first slope. Where it is plain,
# it may rise from the nearest edge by the second.
_FALL, _RISE = 0.8, 1.0
_MOST_EDGES = 80


def find_obstacles(
    measurement: Measurement,
    cells: Cells,
    owners: Array,
    shapes: list[ObjectShape],
    floor: Table,
    given_bin: GivenBin | None,
    *,
    is_floor_given: bool,
) -> Obstacles:
    """`owners` has the id of each edge's object, or 0."""
    views, points, sigmas = measurement.views, measurement.points, measurement.sigmas
    ceiling = views.origin[2] - NEAREST_SHARE * (views.origin[2] - floor.plane[2])
    is_raised = measurement.is_measured & (
        points[2] - floor.height_at(points) > _ON_FLOOR_M + 2 * sigmas
    )
    is_raised &= ~measurement.is_shade
    tops = points[:, is_raised]
    # An error in height moves a point along its ray, and so also sideways.
    slants = np.hypot(*(tops[:2] - views.origin[:2, None])) / (views.origin[2] - tops[2])
    radii = slants * sigmas[is_raised]
    tops[2] += sigmas[is_raised]
    # What rises out of the picture may go on to any height.
    is_cut_off = grown(cells.is_rim, _CUT_OFF_CELLS)[measurement.edges.cells][is_raised]
    is_cut_off &= tops[2] > floor.plane[2] + _TALL_M
    cut_off = np.insert(tops[:2, is_cut_off], 2, ceiling, axis=0)
    faint_walls = measurement.faint_walls(floor.plane[2])
    if given_bin:
        # A faint line counts as high as it could be. One that could be the bin's own rim is that.
        at_rim = views.at_height(homogeneous(views.pixels_of(faint_walls).T), given_bin.top)
        faint_walls = faint_walls[:, given_bin.is_over_floor(at_rim)]
    seen = Obstacles.join(
        [
            Obstacles.of(tops, radii, owners[is_raised], known=True),
            *(_object_top(measurement, shape, floor) for shape in shapes),
            *(_tall_outline(measurement, cells, shape, floor) for shape in shapes),
            _plain_areas(measurement, cells, floor, is_floor_given=is_floor_given),
            _beside_fixtures(measurement, is_raised, ceiling),
            Obstacles.of(faint_walls, _FAINT_RADIUS_M, 0, known=True),
        ]
    )
    is_unknown = _unresolved(measurement, cells, floor, is_raised)
    is_unknown |= (cells.labels > 0) & ~np.isin(cells.labels, [shape.id for shape in shapes])
    # Such a thing may be anywhere along its ray.
    unknown = Obstacles.of(views.at_height(cells.pixels(is_unknown), ceiling), 0.0, 0, known=False)
    parts = Obstacles.join([seen, unknown])
    above = Obstacles.of(cut_off, 0.0, 0, known=False)
    rims = seen.where(seen.owners == 0)
    if given_bin:
        out_of_view, rims = given_bin.walls(), rims.where(given_bin.is_over_floor(rims.tops))
    else:
        out_of_view = unseen_walls(measurement, cells, shapes, floor, is_raised, ceiling)
    is_floor = measurement.is_measured & ~measurement.is_masked & (sigmas < 2 * _ON_FLOOR_M)
    is_floor &= np.abs(points[2] - floor.height_at(points)) < _ON_FLOOR_M + sigmas
    walls = leaning_walls(rims, floor, points[:2, is_floor], shapes)
    return Obstacles.join(
        [parts, _hidden_behind(parts, views.origin, floor), walls, out_of_view, above]
    )


def _object_top(measurement: Measurement, shape: ObjectShape, floor: Table) -> Obstacles:
    """Fills the object's outline with columns, as its plain parts have no measured points."""
    pitch_m = CELL_PX * (measurement.views.origin[2] - shape.top) / measurement.cameras.matrix[0, 0]
    low = shape.outline.min(axis=0)
    corners = np.rint((shape.outline - low) / pitch_m * 16).astype(np.int32)
    inside = np.zeros(corners.max(axis=0)[::-1] // 16 + 2, np.uint8)
    cv2.fillConvexPoly(inside, corners, 1, shift=4)
    places = low[:, None] + pitch_m * np.array(np.nonzero(inside)[::-1])
    top = shape.top + (shape.bulge / 2 if measurement.refined else shape.bulge)
    top += shape.possible_rise(floor.plane[2]) if measurement.refined else 0
    heights = np.full(places.shape[1], top)
    if shape.points.shape[1] and not shape.possible_rise(floor.plane[2]):
        # An object that lies tilted is as high as its top only near that.
        edges = shape.points[:, :: shape.points.shape[1] // _MOST_EDGES + 1].astype(np.float32)
        gaps_m = np.hypot(*(places[..., None].astype(np.float32) - edges[:2, None]))
        local = (edges[2] - _FALL * gaps_m).max(axis=1) + _RISE * gaps_m.min(axis=1)
        heights = np.minimum(heights, local + shape.top_sigma)
    return Obstacles.of(np.vstack([places, heights]), 0.0, shape.id, known=True)


def _tall_outline(
    measurement: Measurement, cells: Cells, shape: ObjectShape, floor: Table
) -> Obstacles:
    """Where a tall thing's outline was not measured, it may be the edge of its top.

    Walls and posts often get a mask, and their shape then covers only what was measured of them.
    """
    if shape.top - floor.plane[2] < _TALL_M:
        return Obstacles.none()
    is_own = cells.labels == shape.id
    is_outline = is_own & grown(~is_own, 1)
    is_known = grown(measurement.edges.on_grid(measurement.is_measured), 1)
    tops = measurement.views.at_height(cells.pixels(is_outline & ~is_known), shape.top)
    return Obstacles.of(tops, 0.0, shape.id, known=False)


def _plain_areas(
    measurement: Measurement, cells: Cells, floor: Table, *, is_floor_given: bool
) -> Obstacles:
    """A plain area cannot lie above the edges around it, but may be as high as the lowest of them.

    This finds the plain top of a thing without a mask, and a bin's floor that lies above the table.
    """
    numbers, areas = cells.regions
    numbers = numbers * (cells.labels == 0)
    measured = np.flatnonzero(measurement.is_measured & ~measurement.is_shade)
    rows, columns = (axis[measured] + 2 for axis in measurement.edges.cells)
    padded = np.pad(numbers, 2)
    steps = (0, 1), (1, 0), (0, -1), (-1, 0), (0, 2), (2, 0), (0, -2), (-2, 0)
    beside = np.array([padded[rows + down, columns + right] for down, right in steps])
    points, sigmas = measurement.points[:, measured], measurement.sigmas[measured]
    rises = points[2] - floor.height_at(points)
    is_low = rises < _ON_FLOOR_M + sigmas
    lows, highs = (
        np.bincount(beside[:, it].ravel(), minlength=len(areas)) for it in (is_low, ~is_low)
    )
    levels = np.zeros(len(areas))
    for number in np.flatnonzero((areas >= _MIN_REGION_CELLS) & (highs > 6 * lows)):
        if not number:
            continue
        is_border = (beside == number).any(axis=0)
        level = lowest_level(rises[is_border], sigmas[is_border])
        if level is None:
            continue
        # The user has said what the objects stand on, even where none shows its foot.
        is_lowest = is_border & (rises < level + _RAY_STEP_M)
        if not (is_floor_given and measurement.is_masked[measured[is_lowest]].mean() > 0.5):
            levels[number] = level
    is_raised = levels[numbers] > 2 * _ON_FLOOR_M
    pixels, views = cells.pixels(is_raised), measurement.views
    heights = floor.height_at(views.at_height(pixels, floor.plane[2])) + levels[numbers[is_raised]]
    return Obstacles.of(views.at_height(pixels, heights), 0.0, 0, known=False)


def _beside_fixtures(measurement: Measurement, is_raised: Array, ceiling: float) -> Obstacles:
    """Raises the failed matches beside a wall or a post as high as they could be.

    The top of a thin wall matches badly if the camera sees first one face and then the other.
    """
    edges, views = measurement.edges, measurement.views
    is_beside = grown(edges.on_grid(is_raised & ~measurement.is_masked), 2)[edges.cells]
    is_failure = is_beside & _is_open(measurement) & ~measurement.is_along_motion
    is_failure &= _counts(edges, is_failure, square(2))[edges.cells] >= _MIN_FAILURES / 2
    if not measurement.matches:
        return Obstacles.none()
    heights = views.origin[2] - 1 / measurement.matches.nearest_plausible[is_failure]
    tops = views.at_height(edges.pixels[:, is_failure], np.minimum(heights, ceiling))
    return Obstacles.of(tops, 0.0, 0, known=False)


def _is_open(measurement: Measurement) -> Array:
    """Marks the strong edges that have no height, and that no mask or shade accounts for."""
    brightness = measurement.edges.read(cv2.blur(measurement.picture, (5, 5)))
    least_slope = _STRONG_SLOPE * measurement.gamma
    is_explained = measurement.is_measured | measurement.is_masked | measurement.is_shade
    return np.asarray(~is_explained & (measurement.edges.strengths > least_slope * brightness))


def _counts(edges: Edges, is_counted: Array, kernel: Array) -> Array:
    return cv2.filter2D(edges.on_grid(is_counted.view(np.uint8)), -1, kernel.astype(np.float32))


def _unresolved(measurement: Measurement, cells: Cells, floor: Table, is_raised: Array) -> Array:
    """Marks the cells of edges that have no mask, and whose height could not be measured.

    Short runs of them are glints, or places that a neighbour hides from the other keyframes.
    """
    edges, matches = measurement.edges, measurement.matches
    is_failure, counts = _is_open(measurement), partial(_counts, edges)
    if matches:
        nearness = 1 / (measurement.views.origin[2] - floor.plane[2])
        is_failure &= ~measurement.is_along_motion & (matches.cost_near(nearness) > _ON_FLOOR_COST)
        is_failure &= counts(is_raised, square(2))[edges.cells] < 2
        is_failure &= ~grown(cells.is_rim, 2)[edges.cells]
    is_clear = counts(measurement.is_measured, square(2)) > counts(is_failure, square(2))
    is_unknown = edges.on_grid(is_failure) & ~is_clear
    if measurement.is_silent is not None:
        is_unknown |= cells.sample(measurement.is_silent) & ~grown(cells.labels > 0, 4)
    groups: Array = cv2.connectedComponents(grown(is_unknown, 1).view(np.uint8))[1]
    sizes = np.bincount(groups[is_unknown], minlength=groups.max() + 1)
    is_unknown &= sizes[groups] >= _MIN_FAILURES
    if not matches:
        return np.asarray(is_unknown)

    direction = np.ptp(measurement.views.epipoles[:, :2], axis=0)
    direction *= np.sign(np.cov(measurement.views.epipoles[:, :2].T)[direction.argmax()])
    is_along = measurement.is_along_motion & ~measurement.is_masked & ~measurement.is_shade
    along = edges.on_grid(is_along)
    runs = counts(is_along, cv2.dilate(_line(direction, _RUN_CELLS), np.ones((2, 2), np.uint8)))
    is_long = (along & (runs >= _MIN_RUN)).view(np.uint8)
    # A wall goes on where a mask or a gap interrupts its rim.
    bridged: Array = cv2.morphologyEx(is_long, cv2.MORPH_CLOSE, _line(direction, _GAP_CELLS))
    return np.asarray(is_unknown | ((is_long | bridged) > 0) & (cells.labels == 0))


def _line(direction: Array, length: int) -> Array:
    reach = direction / (np.abs(direction).max() + 1e-9) * (length // 2)
    ends = (np.rint(length // 2 + sign * reach).astype(int).tolist() for sign in (-1, 1))
    return np.asarray(cv2.line(np.zeros((length, length), np.uint8), *ends, 1))  # type: ignore[call-overload]


def _hidden_behind(obstacles: Obstacles, camera: Array, floor: Table) -> Obstacles:
    """Follows each column's ray down to the floor, through the space that it hides."""
    rays = obstacles.tops - camera[:, None]
    slants = np.hypot(*rays[:2]) / -rays[2]
    # Each step moves sideways by about a cell, and reaches as high as the ray is at its start.
    steps_m = _RAY_STEP_M / 2 / slants.clip(1e-3)
    counts = ((obstacles.tops[2] - floor.height_at(obstacles.tops)) / steps_m).clip(0).astype(int)
    numbers = np.arange(1, counts.sum() + 1) - (np.cumsum(counts) - counts).repeat(counts)
    tops = (rays * (-steps_m / rays[2])).repeat(counts, axis=1)
    tops *= numbers
    tops += obstacles.tops.repeat(counts, axis=1)
    return Obstacles.of(tops, 0.0, obstacles.owners.repeat(counts), known=False)
