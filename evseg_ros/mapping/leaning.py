"""Allows for walls that lean in below their rim, except where the floor was seen."""

from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.scene_map import ObjectShape, Obstacles
from evseg_ros.mapping.table import Table
from evseg_ros.mapping.walls import is_in_long_run


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans of bins."""

    # At each of these drops below its rim, a wall may lie inwards by the matching inset. Both are
    # shares of its height. They allow for a lean of one in four, and for a thick rim of which only
    # the outer edge shows.
    drop_shares: tuple[float, ...] = (0, 0.45, 0.7)
    inset_shares: tuple[float, ...] = (0.08, 0.14, 0.2)
    # A lower edge is not taken for a wall's rim.
    min_rim_height_m: float = 0.036
    # The nearest rim is looked for in this many directions from the objects.
    sectors: int = 72
    # The floor's edges may be measured this far under a wall.
    foot_error_m: float = 0.003
    # The floor's outermost edges may be outliers, so their convex hull is removed this many times.
    hull_peels: int = 1
    min_floor_points: int = 20


TUNING = Tuning()
_DROP_SHARES = np.array(TUNING.drop_shares)[:, None]
_INSET_SHARES = np.array(TUNING.inset_shares)[:, None]


def leaning_walls(
    rims: Obstacles, floor: Table, ground: Array, shapes: list[ObjectShape]
) -> Obstacles:
    """Widens long obstacles without a mask towards their feet, in three steps.

    `ground` has the (2, N) places of the edges that were measured on the floor.
    """
    rises = rims.tops[2] - floor.height_at(rims.tops)
    is_tall = rims.is_measured & (rises > TUNING.min_rim_height_m)
    is_tall[is_tall] = is_in_long_run(rims.tops[:2, is_tall])
    rims, rises = rims.where(is_tall), rises[is_tall]
    tops = np.tile(rims.tops, len(_DROP_SHARES))
    tops[2] -= (rises * _DROP_SHARES).ravel()
    radii = rims.radii + rises * _INSET_SHARES
    if shapes and len(rises):
        middle = complex(*np.median([shape.centroid for shape in shapes], axis=0))
        places = rims.tops[0] + 1j * rims.tops[1] - middle
        corners = _floor_outline(ground[0] + 1j * ground[1] - middle, places)
        if len(corners) > 2:
            # A column is moved and not thinned, as nothing is known of the wall's other side.
            beyond_m, outwards = _beyond(corners, places)
            shifts = (radii - beyond_m.clip(0) - TUNING.foot_error_m).clip(0) * outwards
            shifts *= beyond_m > -TUNING.foot_error_m
            tops[:2] += shifts.real.ravel(), shifts.imag.ravel()
    return Obstacles.of(tops, radii.ravel(), 0, known=True)


def _floor_outline(ground: Array, rims: Array) -> Array:
    """Returns the corners of the floor that was seen on the origin's side of the rims.

    A bin's floor is convex, so all within these corners is floor too. Places are x + iy.
    """

    def sectors(places: Array) -> Array:
        return np.asarray(
            (np.angle(places) / (2 * np.pi) * TUNING.sectors).round() % TUNING.sectors, int
        )

    nearest_m = np.full(TUNING.sectors, np.inf)
    np.minimum.at(nearest_m, sectors(rims), np.abs(rims))
    nearest_m[np.isinf(nearest_m)] = 0
    # Within one sector a rim's distance varies, by a tenth or so.
    ground = ground[np.abs(ground) < 1.1 * nearest_m[sectors(ground)]]
    corners: Array = ground[:0]
    for _ in range(TUNING.hull_peels + 1):
        if len(ground) < TUNING.min_floor_points:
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
