"""From keyframes to the heights of the reference picture's edges, and the rig's errors."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.adjustment import Evidence, adjust, no_evidence
from evseg_ros.mapping.alignment import Aligned, align, align_labels, average_burst, rough_height
from evseg_ros.mapping.cameras import Cameras, PosedViews, homogeneous
from evseg_ros.mapping.faint_edges import faint_lines
from evseg_ros.mapping.features import track_corners
from evseg_ros.mapping.keyframes import Keyframe, Trajectory
from evseg_ros.mapping.pictures import Denoiser, Pinhole, gradients_of, is_event_counts
from evseg_ros.mapping.quick import percentile
from evseg_ros.mapping.refinement import Refined, refine
from evseg_ros.mapping.stereo import CELL_PX, Edges, Matches, Parallax, find_edges, sweep
from evseg_ros.settings import GraspSettings

# The sweep covers these shares of the distance from the camera down to the table.
NEAREST_SHARE, _FURTHEST_SHARE = 0.56, 1.2
# An edge counts as measured if its height is known to this share of that distance.
_LARGEST_SIGMA_SHARE = 0.02
# A measured edge needs this many others nearby at its own height.
_MIN_NEIGHBOURS = 2
_DOMINANCE = 3.5
# With fewer edges than this around the objects, fainter ones are looked for in good light too.
_FEW_EDGES = 200
MIN_WALL_M = 0.04
# An edge gives about this root of a count, and parallax shifts it by up to so many pixels.
_ACTIVE, _PARALLAX_PX = 0.6, 5
# An object's shade reaches this far. An edge's softness is the share of its gradient that is left
# after a blur of so many pixels, and shade is softer than objects by this much.
SHADE_PX, _SOFT_PX, _SOFTER = 15, 2.0, 0.2
_PULL_SHARE, _PULL_PX = 0.15, 0.6
# In the dark, a floor must be so many times as bright as a gradient's noise for its walls to show.
# Simulated bins went unseen at up to 30.
_LEAST_BRIGHTNESS = 38
_SAME_HEIGHT_M = 0.008
_AROUND = np.array([(r, c) for r in range(-2, 3) for c in range(-2, 3) if r or c]).T[..., None]


@dataclass(frozen=True)
class Snapshot:
    """All that a map is built from. Nothing in it changes, so another thread may read it."""

    keyframes: tuple[Keyframe, ...]
    reference: int
    trajectory: Trajectory
    pinhole: Pinhole
    has_parallax: bool


@dataclass(frozen=True)
class Measurement:
    """`picture` and `labels` are the reference's, and the four arrays have a value for each edge.

    An edge that `is_along_motion` has too little parallax across it to tell its height. For event
    counts, `is_silent` marks the pixels of edges that other keyframes show, but not the reference.
    `faint_points` has what `faint_lines` returns.
    """

    cameras: Cameras
    evidence: Evidence
    picture: Array
    is_valid: Array
    labels: Array
    slope_noise: float
    is_dark: bool
    edges: Edges
    heights: Array
    sigmas: Array
    is_measured: Array
    is_along_motion: Array
    refined: Refined | None = None
    matches: Matches | None = None
    is_silent: Array | None = None
    faint_points: Array = field(default_factory=lambda: np.zeros((4, 0)))

    @cached_property
    def views(self) -> PosedViews:
        return self.cameras.views(self.evidence.still[0])

    @cached_property
    def points(self) -> Array:
        """The (3, N) places of the edges, which mean nothing for those that are not measured."""
        return self.views.at_height(self.edges.pixels, self.heights)

    @cached_property
    def is_masked(self) -> Array:
        """Marks the edges that lie on a mask or just beside one."""
        return self.is_near_mask(CELL_PX)

    @cached_property
    def is_shade(self) -> Array:
        """Marks the edges beside objects that are much softer than the objects' own.

        They are shade or glow, which may move with an object, and then seems to lie at its height.
        """
        blurred = cv2.GaussianBlur(self.picture, (0, 0), _SOFT_PX)
        slopes = map(self.edges.read, gradients_of(blurred))
        softness = np.hypot(*slopes) / self.edges.strengths
        sharp = percentile(softness[self.is_masked], 30) if self.is_masked.any() else np.inf
        return np.asarray(
            self.is_near_mask(SHADE_PX) & ~self.is_masked & (softness > sharp + _SOFTER)
        )

    def faint_walls(self, floor: float) -> Array:
        """Returns the (3, N) points of those faint lines that lie well above the floor."""
        return np.asarray(self.faint_points[:3, self.faint_points[3] > floor + MIN_WALL_M])

    @property
    def gamma(self) -> float:
        """The power of the brightness that `picture` holds."""
        return 1.0 if self.is_dark else 0.5

    @property
    def black_level(self) -> float:
        """Where `picture` is darker than this, its noise could hide an edge."""
        return _LEAST_BRIGHTNESS * self.slope_noise * self.is_dark

    def is_near_mask(self, radius_px: int) -> Array:
        near = cv2.dilate((self.labels > 0).view(np.uint8), np.ones((2 * radius_px + 1,) * 2))
        return np.asarray(self.edges.read(near) > 0)


def measure(snapshot: Snapshot, settings: GraspSettings) -> Measurement:
    keyframes, reference, pinhole = snapshot.keyframes, snapshot.reference, snapshot.pinhole
    stamps_ns = np.array([keyframe.exposure.stamp_ns for keyframe in keyframes])
    cameras = Cameras(snapshot.trajectory, stamps_ns, reference, pinhole.matrix)
    views = cameras.views(cameras.no_errors)
    pictures, noise, slope_noise, height, is_dark = _clean_pictures(snapshot, views, settings)

    evidence, table_height = no_evidence(cameras, settings), height
    if snapshot.has_parallax:
        homographies = views.through_plane(height)
        aligned = align(pictures, homographies, pinhole)
        tracks = track_corners(*aligned, reference, noise, slope_noise)
        matches = homographies[..., :2] @ tracks.matches + homographies[..., 2:]
        tracks = tracks._replace(matches=matches[:, :2] / matches[:, 2:])
        corners = homogeneous(tracks.pixels)
        first_guess = views.inverse_depths(corners, height).clip(0.05)
        evidence, inverse_depths = adjust(cameras, tracks, first_guess, settings)
        views = cameras.views(evidence.still[0])
        table_height = _low_level(views, views.points(corners, inverse_depths)[2], height)

    aligned = align(pictures, views.through_plane(height), pinhole)
    labels = align_labels(keyframes[reference].labels, cameras, evidence.still[0], height, pinhole)
    picture = aligned.pictures[reference]
    is_valid = pinhole.is_valid & _looks_down(views, pinhole)
    is_wanted = cv2.dilate((labels > 0).view(np.uint8), np.ones((41, 41), np.uint8)) > 0
    edges = find_edges(picture, is_valid, is_wanted, slope_noise)
    seen = cameras, evidence, picture, is_valid, labels, slope_noise, is_dark, edges
    if not (snapshot.has_parallax and len(edges.strengths)):
        nothing = np.zeros(len(edges.strengths), bool)
        return Measurement(*seen, nothing + height, nothing + np.inf, nothing, ~nothing)
    drop_m = views.origin[2] - table_height
    near_m = min(drop_m, 1.1 * (views.origin[2] - height))
    limits = 1 / (_FURTHEST_SHARE * drop_m), 1 / (NEAREST_SHARE * near_m)
    is_inside = edges.read(cv2.erode(labels, np.ones((5, 5), np.uint8))) > 0
    matched = _match(aligned, reference, edges, views, height, limits, slope_noise, is_inside)
    measurement = Measurement(*seen, *matched)
    if is_event_counts(keyframes[reference].exposure.image):
        return replace(measurement, is_silent=_silent_edges(aligned, reference))
    is_bare = np.count_nonzero(measurement.is_measured & ~measurement.is_masked) < _FEW_EDGES
    if is_dark or is_bare:
        # In good light, the objects' shade would pass for faint walls.
        known = (labels > 0) if is_dark else cv2.dilate(labels, np.ones((SHADE_PX,) * 2)) > 0
        known[tuple(edges.pixels[1::-1, measurement.is_measured].astype(int))] = True
        is_free = is_valid & ~(cv2.dilate(known.view(np.uint8), np.ones((11, 11), np.uint8)) > 0)
        lines = faint_lines(aligned, reference, views, is_free, height, limits, slope_noise)
        return replace(measurement, faint_points=lines)
    return measurement


def _silent_edges(aligned: Aligned, reference: int) -> Array:
    """An edge gives no events while the camera moves along it."""
    shown = (aligned.pictures[reference] > _ACTIVE / 2).view(np.uint8)
    is_explained = cv2.dilate(shown, np.ones((2 * _PARALLAX_PX + 1,) * 2, np.uint8)) > 0
    return np.asarray((np.max(aligned.pictures, axis=0) > _ACTIVE) & ~is_explained)


def _clean_pictures(
    snapshot: Snapshot, views: PosedViews, settings: GraspSettings
) -> tuple[list[Array], float, float, float, bool]:
    """Also returns the noise of a pixel and of a gradient, a rough height, and if it is dark."""
    keyframes, pinhole = snapshot.keyframes, snapshot.pinhole
    images = [keyframe.exposure.image for keyframe in keyframes]
    denoiser = Denoiser.fit(images)

    def cleaned(grey: Array) -> Array:
        return pinhole.rectify(denoiser.smooth(grey, pinhole))

    pictures = [cleaned(denoiser.grey(image)) for image in images]
    height, noise = settings.support_height + settings.object_height[0], denoiser.noise
    if snapshot.has_parallax:
        labels = pinhole.rectify(keyframes[snapshot.reference].labels.image, cv2.INTER_NEAREST)
        on_masks = cv2.dilate((labels > 0).view(np.uint8), np.ones((9, 9), np.uint8))
        wanted = on_masks + np.float32(0.1)
        height = rough_height(pictures, views, snapshot.reference, wanted, pinhole)
    if denoiser.is_dark:
        pictures = [
            cleaned(average_burst(keyframe, snapshot.trajectory, height, denoiser, pinhole))
            for keyframe in keyframes
        ]
        noise /= np.sqrt(len(keyframes[snapshot.reference].burst))
    return pictures, noise, noise / (5 * denoiser.blur_px**2), height, denoiser.is_dark


def _low_level(views: PosedViews, heights: Array, plane: float) -> float:
    """Guesses the table's height from the corners', as the best plane may be a tall thing's top."""
    # Corners of the sensor's fixed noise seem to lie far away.
    heights = heights[heights > plane - 0.7 * (views.origin[2] - plane)]
    return min(plane, percentile(heights, 20)) if len(heights) > 10 else plane


def _looks_down(views: PosedViews, pinhole: Pinhole) -> Array:
    """Marks the pixels whose rays descend steeply enough to meet the table nearby."""
    a, b, c = -views.rays[2]
    return np.asarray(
        np.add.outer(b * np.arange(pinhole.size.height), a * np.arange(pinhole.size.width) + c)
        > 0.3
    )


def _match(
    aligned: Aligned,
    reference: int,
    edges: Edges,
    views: PosedViews,
    plane: float,
    limits: tuple[float, float],
    slope_noise: float,
    is_inside: Array,
) -> tuple[Array, Array, Array, Array, Refined, Matches]:
    """The pictures are aligned on the height `plane`, and `limits` are as for `sweep`."""
    parallax, drop_m = Parallax.of(edges, views, plane), 1 / (_FURTHEST_SHARE * limits[0])
    matches = sweep(aligned, reference, edges, parallax, limits, slope_noise)
    refined = refine(aligned, reference, edges, parallax, matches.nearness, slope_noise)
    drops_m = 1 / refined.nearness.clip(*limits)
    heights, sigmas = views.origin[2] - drops_m, refined.sigmas * drops_m**2
    is_measured = matches.is_sure & (sigmas < _LARGEST_SIGMA_SHARE * drop_m)

    # Beside a much stronger edge, a weak one is matched at the strong one's height. That does no
    # harm to one that `is_inside` a mask.
    strongest = cv2.dilate(edges.on_grid(edges.strengths), np.ones((5, 5), np.uint8))[edges.cells]
    is_measured &= (edges.strengths * _DOMINANCE > strongest) | is_inside

    grid = np.pad(edges.on_grid(np.where(is_measured, heights, np.inf), np.inf), 2, "edge")
    around = grid[edges.cells[0] + 2 + _AROUND[0], edges.cells[1] + 2 + _AROUND[1]]
    agreeing = (np.abs(around - heights) < _SAME_HEIGHT_M + 2 * sigmas).sum(axis=0)
    is_measured &= agreeing >= _MIN_NEIGHBOURS
    across, furthest = np.ptp(refined.levers, axis=0), np.hypot(*np.ptp(parallax.shifts, axis=0))
    is_along_motion = across < 0.15 * furthest
    # Two edges that lie close together, at different heights, pull at each other's matches.
    steps_m = np.where(np.isfinite(around), np.abs(around - heights), 0).max(axis=0)
    pulls_m = np.minimum(_PULL_SHARE * steps_m, _PULL_PX * drops_m**2 / (across + 1e-6))
    return (
        heights,
        np.hypot(sigmas, pulls_m),
        is_measured & ~is_along_motion,
        is_along_motion,
        refined,
        matches,
    )
