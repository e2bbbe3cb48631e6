"""Defines what is known of the scene in 3D, in metres and in a frame whose z points up."""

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


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # A thing that is taller than this many of its widths may rise further, by this share of the
    # excess.
    slender_widths: float = 3
    slender_rise_share: float = 0.4
    # This many points within this radius of an object show what it stands on.
    min_ground_points: int = 10
    ground_radius_m: float = 0.08
    # A plain mat of this thickness may go unseen. A thicker one shows as an obstacle.
    unseen_covering_m: float = 0.005


TUNING = Tuning()


class Obstacles(NamedTuple):
    """N upright columns, each solid from the floor up to its point in `tops` (3, N).

    `radii` has their radii, and `owners` has the id of each one's object, or 0. `is_measured` is
    false for a column that only stands for space that the camera could not see into.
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
    """An object as a prism: a convex `outline` (M, 2), raised from its `bottom` to its `top`.

    `shoulder` is the height at which it is widest, and below which fingers hold it. The top was
    measured at edges, so a plain, rounded object may rise above it by its `bulge`. `points` (3, N)
    are the edges that were measured on it.

    `samples` (3, S) are spread over its mask. `sample_area` is the area that they cover together,
    in square metres at a right angle to the camera's axis. `edge_share` is the share of the mask's
    outline that follows a measured edge, and `is_cropped` says that the picture's border cut the
    mask.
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

    @property
    def top_centre(self) -> Array:
        """The point on its top that lies above its centroid."""
        return np.append(self.centroid, self.top)

    @property
    def confidence(self) -> float:
        """Its mask's score, lowered as far as the mask's outline follows no measured edge."""
        return self.score * (0.1 + 0.9 * self.edge_share)

    def possible_rise(self, floor: float) -> float:
        """Returns how far a slender, upright thing may go on above its `top`, and 0 for others.

        Such a thing shows little but its sides, so a faint top can lie outside its mask.
        """
        width_m = min(cv2.minAreaRect(1000 * self.outline.astype(np.float32))[1]) / 1000
        return TUNING.slender_rise_share * max(
            self.top - floor - TUNING.slender_widths * width_m, 0
        )

    def covers(self, place: Array, margin_m: float = 0.0) -> bool:
        """Says whether the place lies within its outline, seen from above."""
        outline_mm, place_mm = 1000 * self.outline.astype(np.float32), 1000 * place[:2]
        return cv2.pointPolygonTest(outline_mm, place_mm.tolist(), True) >= -1000 * margin_m

    @cached_property
    def centroid(self) -> Array:
        moments = cv2.moments(self.outline.astype(np.float32) * 1000)
        if moments["m00"] < 1:
            return np.asarray(self.outline.mean(axis=0))
        return np.asarray(np.divide([moments["m10"], moments["m01"]], 1000 * moments["m00"]))


class RigErrors(NamedTuple):
    """Says how far the errors of the lens, the mount and the clock may have moved any point.

    `field` is the result of `displacement_field`.
    """

    evidence: Evidence
    field: Array

    def bound(self, point: Array, directions: Array) -> Array:
        """Returns the point's greatest error along each of these (..., 3) unit vectors."""
        return self.evidence.bound(directions @ (np.append(point, 1) @ self.field))

    def covariance(self, point: Array) -> Array:
        return self.evidence.covariance(np.append(point, 1) @ self.field)


@dataclass(frozen=True)
class SceneMap:
    """One map of the scene.

    `points` (3, N) are the measured edges, `sigmas` has the standard deviations of their heights,
    and `owners` has the id of each one's mask, or 0. Nothing lies below the `floor`, which is None
    if it is neither given nor measured. If a table was measured, `ground` (3, N) has the points on
    it and just above it.

    `picture` and `labels` are the reference keyframe's, and `views` and `is_valid` say what it
    covered. Where the picture is below `black_level`, its noise could hide a thing.
    `reference_age_ns` is how old that keyframe was when the map was begun.

    `refusal` says why nothing in the map may be grasped, or is empty. `objects_slide` says that
    objects moved between the keyframes, although their surroundings stood still.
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
    objects_slide: bool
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
        near = self.ground[
            :, ((self.ground[:2] - place[:, None]) ** 2).sum(axis=0) < TUNING.ground_radius_m**2
        ]
        if near.shape[1] < TUNING.min_ground_points:
            return height, sigma + TUNING.unseen_covering_m
        return height + max(0.0, median(near[2] - self.floor.height_at(near))), sigma

    def was_seen(self, points: Array) -> Array:
        """Marks the (3, ...) points that lay inside the reference picture."""
        return read_pixels(self.is_valid, self.views.pixels_of(points))
