"""What is known of the scene in 3D. All of it is in metres, in a frame whose z points up."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.adjustment import Evidence
from evseg_ros.mapping.cameras import PosedViews, read_pixels
from evseg_ros.mapping.motion import SceneMotion
from evseg_ros.mapping.quick import median
from evseg_ros.mapping.table import Table

TRIANGULATION, SUPPORT_PLANE = "triangulation", "support_plane"

# A thing that is taller than so many of its widths may rise further by this share of the excess.
_SLENDER_WIDTHS, _SLENDER_RISE_SHARE = 3, 0.4
# So many points, this near to an object, show what it stands on.
_NEAR_M, _MIN_GROUND_POINTS = 0.08, 10
# A plain covering that is thicker than this shows as an obstacle.
_UNSEEN_COVERING_M = 0.005


class Obstacles(NamedTuple):
    """N upright columns, each solid from the floor up to its point in `tops` (3, N).

    A column may reach `radii` further sideways. `owners` has its object's id, or 0, and
    `is_measured` is false where it only stands for space that the camera could not see into.
    """

    tops: Array
    radii: Array
    owners: Array
    is_measured: Array

    @classmethod
    def of(cls, tops: Array, radii: Array | float, owners: Array | int, known: bool) -> "Obstacles":
        count = tops.shape[1]
        return cls(
            tops, radii + np.zeros(count), owners + np.zeros(count, int), np.full(count, known)
        )

    @classmethod
    def none(cls) -> "Obstacles":
        return cls.of(np.zeros((3, 0)), 0.0, 0, known=True)

    @classmethod
    def join(cls, parts: list["Obstacles"]) -> "Obstacles":
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    def where(self, is_kept: Array) -> "Obstacles":
        return self.take(np.flatnonzero(is_kept))

    def take(self, indices: Array) -> "Obstacles":
        return Obstacles(*(array.take(indices, axis=-1) for array in self))


@dataclass(frozen=True)
class ObjectShape:
    """An object as a convex `outline` (M, 2), raised from its `bottom` to its `top`.

    It is widest at its `shoulder`, below which fingers hold it.
    The top was measured at edges, so a plain, rounded object may `bulge` above it. `samples`
    (3, S) are spread over its mask, each standing for `sample_area` in square metres at a right
    angle to the camera's axis. `edge_share` is how much of the mask's outline follows a measured
    edge, and `is_cropped` says that the picture's border cut the mask. `points` (3, N) are the
    edges that were measured on it.
    """

    id: int
    score: float
    outline: Array
    bottom: float
    shoulder: float
    top: float
    top_sigma: float
    bulge: float
    samples: Array
    sample_area: float
    edge_share: float
    is_cropped: bool
    motion: SceneMotion
    points: Array = field(default_factory=lambda: np.zeros((3, 0)))

    @cached_property
    def prism(self) -> Array:
        """The (2, M, 3) corners of its bottom and its top."""
        return np.array([np.insert(self.outline, 2, z, axis=1) for z in (self.bottom, self.top)])

    def possible_rise(self, floor: float) -> float:
        """How far a slender, upright thing may go on above its `top`. It is zero for any other.

        Such a thing shows little but its sides, so a faint top can lie outside its mask.
        """
        width_m = min(cv2.minAreaRect(1000 * self.outline.astype(np.float32))[1]) / 1000
        return _SLENDER_RISE_SHARE * max(self.top - floor - _SLENDER_WIDTHS * width_m, 0)

    def covers(self, place: Array, slack_m: float = 0.0) -> bool:
        """Says whether the place lies within its outline, seen from above."""
        outline_mm, place_mm = 1000 * self.outline.astype(np.float32), 1000 * place[:2]
        return cv2.pointPolygonTest(outline_mm, place_mm.tolist(), True) >= -1000 * slack_m

    @cached_property
    def centroid(self) -> Array:
        moments = cv2.moments(self.outline.astype(np.float32) * 1000)
        if moments["m00"] < 1:
            return np.asarray(self.outline.mean(axis=0))
        return np.asarray(np.divide([moments["m10"], moments["m01"]], 1000 * moments["m00"]))


class RigErrors(NamedTuple):
    """How far the errors of the lens, the mount and the clock may have moved any point."""

    evidence: Evidence
    field: Array

    def bound(self, point: Array, directions: Array) -> Array:
        """The most that the point is off by, along each of these (..., 3) unit vectors."""
        return self.evidence.bound(directions @ (np.append(point, 1) @ self.field))

    def covariance(self, point: Array) -> Array:
        return self.evidence.covariance(np.append(point, 1) @ self.field)


@dataclass(frozen=True)
class SceneMap:
    """`points` (3, N) are the measured ones, and `sigmas` the uncertainties of their heights.

    Nothing lies below the `floor`, which is None if nothing was measured. If it is a
    measured table, `ground` (3, N) has the points on it and just above it. `views` and `is_valid`
    say what the reference picture covered. `refusal` says why nothing here may be grasped.
    `do_objects_slide` says that they move although their surroundings stand still.
    `reference_age_ns` is how old the reference picture was when the map was begun.
    `owners` has the id of each point's mask, or 0. `labels` and `picture` are the reference's.
    Where the picture is below `black_level`, its noise could hide a thing.
    """

    reference_age_ns: int
    method: str
    points: Array
    sigmas: Array
    floor: Table | None
    ground: Array
    is_floor_given: bool
    obstacles: Obstacles
    objects: tuple[ObjectShape, ...]
    rig: RigErrors
    views: PosedViews
    is_valid: Array
    refusal: str
    do_objects_slide: bool
    owners: Array
    labels: Array
    picture: Array
    black_level: float

    def floor_near(self, place: Array) -> tuple[float, float]:
        """Returns the height of what an object at this place stands on, and its uncertainty.

        That may be a mat or a bin's floor, a little above the table that was measured elsewhere.
        """
        assert self.floor
        height, sigma = self.floor.height_at(place[:, None]).item(), self.floor.sigma_at(place)
        if self.is_floor_given or not self.ground.size:
            return height, sigma
        near = self.ground[:, ((self.ground[:2] - place[:, None]) ** 2).sum(axis=0) < _NEAR_M**2]
        if near.shape[1] < _MIN_GROUND_POINTS:
            return height, sigma + _UNSEEN_COVERING_M
        return height + max(0.0, median(near[2] - self.floor.height_at(near))), sigma

    def was_seen(self, points: Array) -> Array:
        """Marks the (3, ...) points that lay inside the reference picture."""
        return read_pixels(self.is_valid, self.views.pixels_of(points))
