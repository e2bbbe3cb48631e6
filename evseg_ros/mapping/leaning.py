"""Allows for walls that lean in below their rim, except where the floor was seen."""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.scene_map import ObjectShape, Obstacles
from evseg_ros.mapping.table import Table
from evseg_ros.mapping.walls import is_in_long_run

# At each of these drops below its rim, a wall may reach this far in. Both are shares of its height.
# That allows for a lean of one in four, and for a thick rim of which only the outer edge shows.
_DROP_SHARES = np.array([[0], [0.45], [0.7]])
_REACH_SHARES = np.array([[0.08], [0.14], [0.2]])
_LOWEST_RIM_M = 0.036
_SECTORS = 72
# The floor's edges may be measured this far under a wall. Its outermost ones may be false, so
# their outline is peeled off so many times.
_FOOT_ERROR_M, _PEELS = 0.003, 1
_LEAST_FLOOR_POINTS = 20


def leaning_walls(
    rims: Obstacles, floor: Table, ground: Array, shapes: list[ObjectShape]
) -> Obstacles:
    """Widens long things without a mask towards their feet, in three steps.

    `ground` has the (2, N) places of the edges that were measured on the floor.
    """
    rises = rims.tops[2] - floor.height_at(rims.tops)
    is_tall = rims.is_measured & (rises > _LOWEST_RIM_M)
    is_tall[is_tall] = is_in_long_run(rims.tops[:2, is_tall])
    rims, rises = rims.where(is_tall), rises[is_tall]
    tops = np.tile(rims.tops, len(_DROP_SHARES))
    tops[2] -= (rises * _DROP_SHARES).ravel()
    radii = rims.radii + rises * _REACH_SHARES
    if shapes and len(rises):
        middle = complex(*np.median([shape.centroid for shape in shapes], axis=0))
        places = rims.tops[0] + 1j * rims.tops[1] - middle
        corners = _floor_outline(ground[0] + 1j * ground[1] - middle, places)
        if len(corners) > 2:
            # A column is moved and not thinned, as nothing is known of the wall's other side.
            beyond_m, outwards = _beyond(corners, places)
            shifts = (radii - beyond_m.clip(0) - _FOOT_ERROR_M).clip(0) * outwards
            shifts *= beyond_m > -_FOOT_ERROR_M
            tops[:2] += shifts.real.ravel(), shifts.imag.ravel()
    return Obstacles.of(tops, radii.ravel(), 0, known=True)


def _floor_outline(ground: Array, rims: Array) -> Array:
    """Returns the corners of the floor that was seen on the origin's side of the rims.

    A bin's floor is convex, so all within these corners is floor too. Places are x + iy.
    """

    def sectors(places: Array) -> Array:
        return np.asarray((np.angle(places) / (2 * np.pi) * _SECTORS).round() % _SECTORS, int)

    nearest_m = np.full(_SECTORS, np.inf)
    np.minimum.at(nearest_m, sectors(rims), np.abs(rims))
    nearest_m[np.isinf(nearest_m)] = 0
    # Within one sector a rim's distance varies, by a tenth or so.
    ground = ground[np.abs(ground) < 1.1 * nearest_m[sectors(ground)]]
    corners: Array = ground[:0]
    for _ in range(_PEELS + 1):
        if len(ground) < _LEAST_FLOOR_POINTS:
            return corners[:0]
        in_mm = (1000 * np.column_stack([ground.real, ground.imag])).astype(np.float32)
        outermost = cv2.convexHull(in_mm, returnPoints=False).ravel()
        corners, ground = ground[outermost], np.delete(ground, outermost)
    return corners


def _beyond(corners: Array, places: Array) -> tuple[Array, Array]:
    """Returns how far each place lies outside the anticlockwise corners, and in which direction."""
    sides = np.roll(corners, -1) - corners
    normals = -1j * sides / (np.abs(sides) + 1e-12)
    offsets = places[:, None] - corners
    depths_m = (offsets * normals.conj()).real
    shares = ((offsets * sides.conj()).real / (np.abs(sides) ** 2 + 1e-12)).clip(0, 1)
    distances_m = np.abs(offsets - shares * sides).min(axis=1)
    return np.copysign(distances_m, depths_m.max(axis=1)), normals[depths_m.argmax(axis=1)]
