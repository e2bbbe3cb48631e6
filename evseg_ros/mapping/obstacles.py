"""Lists all that a gripper could hit: what was measured, and the space that could not be seen into.

Stereo measures edges only. Everything below an edge counts as solid, so a bin's rim gives its wall.
"""

from dataclasses import dataclass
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


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # An edge this close to the floor, beyond its own uncertainty, is the table's texture.
    on_floor_m: float = 0.003
    # Hidden space is filled with columns at half this spacing. The lowest edges around a plain area
    # are those within this height of its level.
    step_m: float = 0.012
    # A thing that is taller than this may be a wall or a post. It may go on upwards if it comes
    # within this many cells of the picture's border.
    tall_m: float = 0.09
    cut_off_cells: int = 4
    # The columns along a faint line have this radius.
    faint_line_radius_m: float = 0.005
    # An edge along the camera's motion is long if it fills the second number of cells in a run of
    # the first. Gaps between long edges are bridged up to the third number.
    run_cells: int = 11
    min_filled_cells: int = 7
    gap_cells: int = 31
    # This many failed matches next to each other mean that something is there.
    min_failures: int = 8
    # An edge whose matching cost on the floor is this low lies there, even if it also matches
    # elsewhere.
    on_floor_cost: float = 0.4
    # An edge is strong if the brightness changes across it by this share for each pixel.
    strong_share_per_px: float = 0.04
    # A smaller plain area is not given a height.
    min_plain_cells: int = 6
    # An object's surface falls away from a measured edge by at most the first slope. Where it is
    # plain, it may rise from the nearest edge by the second.
    max_falling_slope: float = 0.8
    max_rising_slope: float = 1.0
    # That surface is computed from at most this many of the object's edges.
    max_surface_edges: int = 80


TUNING = Tuning()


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
    """Returns the map's obstacles. `owners` has the id of each edge's object, or 0."""
    views, points, sigmas = measurement.views, measurement.points, measurement.sigmas
    ceiling = views.origin[2] - NEAREST_SHARE * (views.origin[2] - floor.plane[2])
    is_raised = measurement.is_measured & (
        points[2] - floor.height_at(points) > TUNING.on_floor_m + 2 * sigmas
    )
    is_raised &= ~measurement.is_shadow
    tops = points[:, is_raised]
    # An error in height moves a point along its ray, and so also sideways.
    slants = np.hypot(*(tops[:2] - views.origin[:2, None])) / (views.origin[2] - tops[2])
    radii = slants * sigmas[is_raised]
    tops[2] += sigmas[is_raised]
    # What rises out of the picture may go on to any height.
    is_cut_off = grown(cells.is_border, TUNING.cut_off_cells)[measurement.edges.cells][is_raised]
    is_cut_off &= tops[2] > floor.plane[2] + TUNING.tall_m
    cut_off = np.insert(tops[:2, is_cut_off], 2, ceiling, axis=0)
    faint_walls = measurement.faint_walls(floor.plane[2])
    is_fixture = is_raised & ~measurement.is_masked
    if given_bin:
        # The given walls' height is known, however badly their texture matches.
        is_fixture &= ~given_bin.is_on_walls(points)
        # A faint line counts as high as it could be. A line that could be the given bin's own rim
        # is taken for that rim, and is left out.
        at_rim = views.at_height(homogeneous(views.pixels_of(faint_walls).T), given_bin.top)
        faint_walls = faint_walls[:, given_bin.is_over_floor(at_rim)]
    seen = Obstacles.join(
        [
            Obstacles.of(tops, radii, owners[is_raised], known=True),
            *(_object_top(measurement, shape, floor) for shape in shapes),
            *(_tall_outline(measurement, cells, shape, floor) for shape in shapes),
            _plain_areas(measurement, cells, floor, is_floor_given=is_floor_given),
            _beside_fixtures(measurement, is_fixture, ceiling),
            Obstacles.of(faint_walls, TUNING.faint_line_radius_m, 0, known=True),
        ]
    )
    is_unknown = _unresolved(measurement, cells, floor, is_raised)
    is_unknown |= (cells.labels > 0) & ~np.isin(cells.labels, [shape.id for shape in shapes])
    # A thing of unknown height may be anywhere along its ray.
    unknown = Obstacles.of(views.at_height(cells.pixels(is_unknown), ceiling), 0.0, 0, known=False)
    parts = Obstacles.join([seen, unknown])
    above = Obstacles.of(cut_off, 0.0, 0, known=False)
    rims = seen.where(seen.owners == 0)
    if given_bin:
        out_of_view, rims = given_bin.walls, rims.where(given_bin.is_misplaced_rim(rims.tops))
    else:
        out_of_view = unseen_walls(measurement, cells, shapes, floor, is_raised, ceiling)
    is_floor = measurement.is_measured & ~measurement.is_masked & (sigmas < 2 * TUNING.on_floor_m)
    is_floor &= np.abs(points[2] - floor.height_at(points)) < TUNING.on_floor_m + sigmas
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
        # An object that lies tilted reaches its full height only near its highest edges.
        edges = shape.points[:, :: shape.points.shape[1] // TUNING.max_surface_edges + 1].astype(
            np.float32
        )
        gaps_m = np.hypot(*(places[..., None].astype(np.float32) - edges[:2, None]))
        local = (edges[2] - TUNING.max_falling_slope * gaps_m).max(
            axis=1
        ) + TUNING.max_rising_slope * gaps_m.min(axis=1)
        heights = np.minimum(heights, local + shape.top_sigma)
    return Obstacles.of(np.vstack([places, heights]), 0.0, shape.id, known=True)


def _tall_outline(
    measurement: Measurement, cells: Cells, shape: ObjectShape, floor: Table
) -> Obstacles:
    """Raises the unmeasured parts of a tall thing's outline to its top, whose edge they may be.

    Walls and posts often get a mask, and their shape then covers only what was measured of them.
    """
    if shape.top - floor.plane[2] < TUNING.tall_m:
        return Obstacles.none()
    is_own = cells.labels == shape.id
    is_outline = is_own & grown(~is_own, 1)
    is_known = grown(measurement.edges.on_grid(measurement.is_measured), 1)
    tops = measurement.views.at_height(cells.pixels(is_outline & ~is_known), shape.top)
    return Obstacles.of(tops, 0.0, shape.id, known=False)


def _plain_areas(
    measurement: Measurement, cells: Cells, floor: Table, *, is_floor_given: bool
) -> Obstacles:
    """Raises each plain area to the lowest of the edges around it, as it may be that high.

    This finds the plain top of a thing without a mask, and a bin's floor that lies above the table.
    """
    numbers, areas = cells.regions
    numbers = numbers * (cells.labels == 0)
    measured = np.flatnonzero(measurement.is_measured & ~measurement.is_shadow)
    rows, columns = (axis[measured] + 2 for axis in measurement.edges.cells)
    padded = np.pad(numbers, 2)
    steps = (0, 1), (1, 0), (0, -1), (-1, 0), (0, 2), (2, 0), (0, -2), (-2, 0)
    beside = np.array([padded[rows + down, columns + right] for down, right in steps])
    points, sigmas = measurement.points[:, measured], measurement.sigmas[measured]
    rises = points[2] - floor.height_at(points)
    is_low = rises < TUNING.on_floor_m + sigmas
    lows, highs = (
        np.bincount(beside[:, is_in_group].ravel(), minlength=len(areas))
        for is_in_group in (is_low, ~is_low)
    )
    levels = np.zeros(len(areas))
    for number in np.flatnonzero((areas >= TUNING.min_plain_cells) & (highs > 6 * lows)):
        if not number:
            continue
        is_border = (beside == number).any(axis=0)
        level = lowest_level(rises[is_border], sigmas[is_border])
        if level is None:
            continue
        # A given floor is trusted over the objects' lowest edges, as no object may show its foot.
        is_lowest = is_border & (rises < level + TUNING.step_m)
        if not (is_floor_given and measurement.is_masked[measured[is_lowest]].mean() > 0.5):
            levels[number] = level
    is_raised = levels[numbers] > 2 * TUNING.on_floor_m
    pixels, views = cells.pixels(is_raised), measurement.views
    heights = floor.height_at(views.at_height(pixels, floor.plane[2])) + levels[numbers[is_raised]]
    return Obstacles.of(views.at_height(pixels, heights), 0.0, 0, known=False)


def _beside_fixtures(measurement: Measurement, is_fixture: Array, ceiling: float) -> Obstacles:
    """Raises the failed matches beside a wall or a post as high as they could be.

    The top of a thin wall matches badly if the camera sees first one face and then the other.
    """
    edges, views = measurement.edges, measurement.views
    is_beside = grown(edges.on_grid(is_fixture), 2)[edges.cells]
    is_failure = is_beside & _unexplained_edges(measurement) & ~measurement.is_along_motion
    is_failure &= _counts(edges, is_failure, square(2))[edges.cells] >= TUNING.min_failures / 2
    if not measurement.matches:
        return Obstacles.none()
    heights = views.origin[2] - 1 / measurement.matches.nearest_plausible[is_failure]
    tops = views.at_height(edges.pixels[:, is_failure], np.minimum(heights, ceiling))
    return Obstacles.of(tops, 0.0, 0, known=False)


def _unexplained_edges(measurement: Measurement) -> Array:
    """Marks the strong edges that have no height, and that no mask or shadow accounts for."""
    brightness = measurement.edges.read(cv2.blur(measurement.picture, (5, 5)))
    least_slope = TUNING.strong_share_per_px * measurement.gamma
    is_explained = measurement.is_measured | measurement.is_masked | measurement.is_shadow
    return np.asarray(~is_explained & (measurement.edges.strengths > least_slope * brightness))


def _counts(edges: Edges, is_counted: Array, kernel: Array) -> Array:
    return cv2.filter2D(edges.on_grid(is_counted.view(np.uint8)), -1, kernel.astype(np.float32))


def _unresolved(measurement: Measurement, cells: Cells, floor: Table, is_raised: Array) -> Array:
    """Marks the cells of edges that have no mask, and whose height could not be measured.

    Short runs of them are glints, or places that a neighbour hides from the other keyframes.
    """
    edges, matches = measurement.edges, measurement.matches
    is_failure, counts = _unexplained_edges(measurement), partial(_counts, edges)
    if matches:
        inverse_drop = 1 / (measurement.views.origin[2] - floor.plane[2])
        is_failure &= ~measurement.is_along_motion & (
            matches.cost_near(inverse_drop) > TUNING.on_floor_cost
        )
        is_failure &= counts(is_raised, square(2))[edges.cells] < 2
        is_failure &= ~grown(cells.is_border, 2)[edges.cells]
    is_clear = counts(measurement.is_measured, square(2)) > counts(is_failure, square(2))
    is_unknown = edges.on_grid(is_failure) & ~is_clear
    if measurement.is_silent is not None:
        is_unknown |= cells.sample(measurement.is_silent) & ~grown(cells.labels > 0, 4)
    groups: Array = cv2.connectedComponents(grown(is_unknown, 1).view(np.uint8))[1]
    sizes = np.bincount(groups[is_unknown], minlength=groups.max() + 1)
    is_unknown &= sizes[groups] >= TUNING.min_failures
    if not matches:
        return np.asarray(is_unknown)

    direction = np.ptp(measurement.views.epipoles[:, :2], axis=0)
    direction *= np.sign(np.cov(measurement.views.epipoles[:, :2].T)[direction.argmax()])
    is_along = measurement.is_along_motion & ~measurement.is_masked & ~measurement.is_shadow
    along = edges.on_grid(is_along)
    runs = counts(
        is_along, cv2.dilate(_line(direction, TUNING.run_cells), np.ones((2, 2), np.uint8))
    )
    is_long = (along & (runs >= TUNING.min_filled_cells)).view(np.uint8)
    # A wall goes on where a mask or a gap interrupts its rim.
    bridged: Array = cv2.morphologyEx(is_long, cv2.MORPH_CLOSE, _line(direction, TUNING.gap_cells))
    return np.asarray(is_unknown | ((is_long | bridged) > 0) & (cells.labels == 0))


def _line(direction: Array, length: int) -> Array:
    half_span = direction / (np.abs(direction).max() + 1e-9) * (length // 2)
    ends = (np.rint(length // 2 + sign * half_span).astype(int).tolist() for sign in (-1, 1))
    return np.asarray(cv2.line(np.zeros((length, length), np.uint8), *ends, 1))  # type: ignore[call-overload]


def _hidden_behind(obstacles: Obstacles, camera: Array, floor: Table) -> Obstacles:
    """Follows each column's ray down to the floor, through the space that it hides."""
    rays = obstacles.tops - camera[:, None]
    slants = np.hypot(*rays[:2]) / -rays[2]
    # Each step moves sideways by about a cell. Its column is as high as the ray at its start.
    steps_m = TUNING.step_m / 2 / slants.clip(1e-3)
    counts = ((obstacles.tops[2] - floor.height_at(obstacles.tops)) / steps_m).clip(0).astype(int)
    numbers = np.arange(1, counts.sum() + 1) - (np.cumsum(counts) - counts).repeat(counts)
    tops = (rays * (-steps_m / rays[2])).repeat(counts, axis=1)
    tops *= numbers
    tops += obstacles.tops.repeat(counts, axis=1)
    return Obstacles.of(tops, 0.0, obstacles.owners.repeat(counts), known=False)
