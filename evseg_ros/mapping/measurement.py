"""Measures the rig's errors and the heights of the reference picture's edges, from keyframes."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.adjustment import Evidence, adjust, no_evidence
from evseg_ros.mapping.alignment import (
    AlignedPictures,
    align,
    align_labels,
    average_burst,
    rough_height,
)
from evseg_ros.mapping.cameras import MIN_DESCENT, Cameras, PosedViews, homogeneous
from evseg_ros.mapping.faint_edges import faint_lines
from evseg_ros.mapping.features import track_corners
from evseg_ros.mapping.keyframes import Keyframe, Trajectory
from evseg_ros.mapping.pictures import Denoiser, Pinhole, gradients_of, is_event_counts
from evseg_ros.mapping.quick import percentile
from evseg_ros.mapping.refinement import RefinedMatches, refine
from evseg_ros.mapping.stereo import CELL_PX, Edges, Matches, Parallax, find_edges, sweep
from evseg_ros.settings import GraspSettings


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # The sweep ends at this multiple of the distance from the camera down to the table.
    furthest_share: float = 1.2
    # An edge counts as measured if its height is known to this share of that distance.
    max_sigma_share: float = 0.02
    # An object's edge is expected within this distance of its mask's outline.
    outline_px: int = 3
    # A measured edge needs this many neighbours at its own height, which is within this distance
    # beyond its uncertainty.
    min_neighbours: int = 2
    same_height_m: float = 0.008
    # An edge outside the masks is dropped if a neighbour is this many times as strong.
    max_strength_ratio: float = 3.5
    # An edge runs along the motion if less than this share of its parallax is along its normal.
    min_normal_share: float = 0.15
    # A neighbour at another height biases an edge's match by this share of their difference in
    # height, but by no more than this shift.
    neighbour_bias_share: float = 0.15
    max_neighbour_bias_px: float = 0.6
    # With fewer measured edges than this outside the masks, faint lines are looked for in good
    # light too.
    few_edges: int = 200
    # In a picture of events, an edge gives about this square root of a count, and parallax shifts
    # it by up to this many pixels.
    edge_root_count: float = 0.6
    max_parallax_px: int = 5
    # An edge's softness is the share of its gradient that is left after this blur. A shadow is
    # softer than the objects' own edges by this margin.
    softness_blur_px: float = 2.0
    shadow_softness_margin: float = 0.2
    # In the dark, a floor must be this many times as bright as a gradient's noise for its walls to
    # show. Simulated bins went unseen at up to 30.
    min_brightness_to_noise: float = 38


TUNING = Tuning()
# The sweep starts at this share of the distance from the camera down to the table.
NEAREST_SHARE = 0.56
# Anything lower than this is not taken for a wall.
MIN_WALL_M = 0.04
# An object's shadow lies within this distance of its mask.
SHADOW_PX = 15
# These are the offsets in rows and columns from a cell to its 24 neighbours.
_NEIGHBOURS = np.array([(r, c) for r in range(-2, 3) for c in range(-2, 3) if r or c]).T[..., None]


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
    """The edges of the reference picture, with what stereo has found out about each.

    `picture` and `labels` are the reference's. `heights`, `sigmas`, `is_measured` and
    `is_along_motion` have one value for each edge. An edge that `is_along_motion` has too little
    parallax along its normal to tell its height.

    For pictures of events, `is_silent` marks the pixels of edges that other keyframes show but the
    reference does not. `faint_points` is the result of `faint_lines`.
    """

    cameras: Cameras
    evidence: Evidence
    picture: Array
    is_valid: Array
    labels: Array
    gradient_noise: float
    is_dark: bool
    edges: Edges
    heights: Array
    sigmas: Array
    is_measured: Array
    is_along_motion: Array
    refined: RefinedMatches | None = None
    matches: Matches | None = None
    is_silent: Array | None = None
    faint_points: Array = field(default_factory=lambda: np.zeros((4, 0)))

    @cached_property
    def views(self) -> PosedViews:
        return self.cameras.views(self.evidence.still[0])

    @cached_property
    def points(self) -> Array:
        """The (3, N) points of the edges. They mean nothing for edges that are not measured."""
        return self.views.at_height(self.edges.pixels, self.heights)

    @cached_property
    def is_masked(self) -> Array:
        """Marks the edges that lie on a mask or just beside one."""
        return self.is_near_mask(CELL_PX)

    @cached_property
    def is_shadow(self) -> Array:
        """Marks the edges beside objects that are much softer than the objects' own edges.

        They are shadows or glow, which may move with an object and then seem to lie at its height.
        """
        blurred = cv2.GaussianBlur(self.picture, (0, 0), TUNING.softness_blur_px)
        slopes = map(self.edges.read, gradients_of(blurred))
        softness = np.hypot(*slopes) / self.edges.strengths
        # Noise makes a faint edge seem sharp, and real neighbours would then pass for shadows.
        own = softness[self.is_masked & ~self.edges.is_faint]
        sharp = percentile(own, 30) if len(own) else np.inf
        return np.asarray(
            self.is_near_mask(SHADOW_PX)
            & ~self.is_masked
            & (softness > sharp + TUNING.shadow_softness_margin)
        )

    def faint_walls(self, floor: float) -> Array:
        """Returns the (3, N) points of those faint lines that lie well above the floor."""
        return np.asarray(self.faint_points[:3, self.faint_points[3] > floor + MIN_WALL_M])

    @property
    def gamma(self) -> float:
        """The exponent to which the scene's brightness is raised in `picture`."""
        return 1.0 if self.is_dark else 0.5

    @property
    def black_level(self) -> float:
        """The value of `picture` below which its noise could hide an edge."""
        return TUNING.min_brightness_to_noise * self.gradient_noise * self.is_dark

    def is_near_mask(self, radius_px: int) -> Array:
        near = cv2.dilate((self.labels > 0).view(np.uint8), np.ones((2 * radius_px + 1,) * 2))
        return np.asarray(self.edges.read(near) > 0)


def measure(snapshot: Snapshot, settings: GraspSettings) -> Measurement:
    keyframes, reference, pinhole = snapshot.keyframes, snapshot.reference, snapshot.pinhole
    stamps_ns = np.array([keyframe.exposure.stamp_ns for keyframe in keyframes])
    cameras = Cameras(snapshot.trajectory, stamps_ns, reference, pinhole.matrix)
    views = cameras.views(cameras.no_errors)
    pictures, noise, gradient_noise, height, is_dark = _clean_pictures(snapshot, views, settings)

    evidence, table_height = no_evidence(cameras, settings), height
    if snapshot.has_parallax:
        homographies = views.through_plane(height)
        aligned = align(pictures, homographies, pinhole)
        tracks = track_corners(*aligned, reference, noise, gradient_noise)
        matches = homographies[..., :2] @ tracks.matches + homographies[..., 2:]
        tracks = tracks._replace(matches=matches[:, :2] / matches[:, 2:])
        corners = homogeneous(tracks.pixels)
        first_guess = views.inverse_depths(corners, height).clip(0.05)
        evidence, inverse_depths = adjust(cameras, tracks, first_guess, settings)
        views = cameras.views(evidence.still[0])
        table_height = _rough_table_height(views, views.points(corners, inverse_depths)[2], height)

    aligned = align(pictures, views.through_plane(height), pinhole)
    labels = align_labels(keyframes[reference].labels, cameras, evidence.still[0], height, pinhole)
    picture = aligned.pictures[reference]
    is_valid = pinhole.is_valid & _looks_down(views, pinhole)
    is_wanted = cv2.dilate((labels > 0).view(np.uint8), np.ones((41, 41), np.uint8)) > 0
    has_frames = not is_event_counts(keyframes[reference].exposure.image)
    is_expected = _near_outlines(labels) if has_frames else None
    edges = find_edges(picture, is_valid, is_wanted, gradient_noise, is_expected)
    observed = cameras, evidence, picture, is_valid, labels, gradient_noise, is_dark, edges
    if not (snapshot.has_parallax and len(edges.strengths)):
        nothing = np.zeros(len(edges.strengths), bool)
        return Measurement(*observed, nothing + height, nothing + np.inf, nothing, ~nothing)
    drop_m = views.origin[2] - table_height
    near_m = min(drop_m, 1.1 * (views.origin[2] - height))
    limits = 1 / (TUNING.furthest_share * drop_m), 1 / (NEAREST_SHARE * near_m)
    is_inside = edges.read(cv2.erode(labels, np.ones((5, 5), np.uint8))) > 0
    matched = _match(aligned, reference, edges, views, height, limits, gradient_noise, is_inside)
    measurement = Measurement(*observed, *matched)
    if not has_frames:
        return replace(measurement, is_silent=_silent_edges(aligned, reference))
    has_few_edges = (
        np.count_nonzero(measurement.is_measured & ~measurement.is_masked) < TUNING.few_edges
    )
    if is_dark or has_few_edges:
        # In good light, the objects' shadows would pass for faint walls.
        known = (labels > 0) if is_dark else cv2.dilate(labels, np.ones((SHADOW_PX,) * 2)) > 0
        known[tuple(edges.pixels[1::-1, measurement.is_measured].astype(int))] = True
        is_free = is_valid & ~(cv2.dilate(known.view(np.uint8), np.ones((11, 11), np.uint8)) > 0)
        lines = faint_lines(aligned, reference, views, is_free, height, limits, gradient_noise)
        return replace(measurement, faint_points=lines)
    return measurement


def _near_outlines(labels: Array) -> Array:
    """Marks the pixels on and beside the masks' outlines."""
    kernel = np.ones((2 * TUNING.outline_px + 1,) * 2, np.uint8)
    return np.asarray(cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, kernel) > 0)


def _silent_edges(aligned: AlignedPictures, reference: int) -> Array:
    """Marks the edges that the reference lacks, as the camera was then moving along them."""
    shown = (aligned.pictures[reference] > TUNING.edge_root_count / 2).view(np.uint8)
    is_explained = cv2.dilate(shown, np.ones((2 * TUNING.max_parallax_px + 1,) * 2, np.uint8)) > 0
    return np.asarray((np.max(aligned.pictures, axis=0) > TUNING.edge_root_count) & ~is_explained)


def _clean_pictures(
    snapshot: Snapshot, views: PosedViews, settings: GraspSettings
) -> tuple[list[Array], float, float, float, bool]:
    """Returns the keyframes' denoised pictures, followed by four facts about them.

    These are the noise of a pixel, the noise of a gradient, the scene's rough height, and whether
    it is dark.
    """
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
        pixel_weights = on_masks + np.float32(0.1)
        height = rough_height(pictures, views, snapshot.reference, pixel_weights, pinhole)
    if denoiser.is_dark:
        pictures = [
            cleaned(average_burst(keyframe, snapshot.trajectory, height, denoiser, pinhole))
            for keyframe in keyframes
        ]
        noise /= np.sqrt(len(keyframes[snapshot.reference].burst))
    return pictures, noise, noise / (5 * denoiser.blur_px**2), height, denoiser.is_dark


def _rough_table_height(views: PosedViews, heights: Array, plane: float) -> float:
    """Guesses the table's height from the corners, as the best plane may be a tall thing's top."""
    # Corners of the sensor's fixed noise seem to lie far away.
    heights = heights[heights > plane - 0.7 * (views.origin[2] - plane)]
    return min(plane, percentile(heights, 20)) if len(heights) > 10 else plane


def _looks_down(views: PosedViews, pinhole: Pinhole) -> Array:
    """Marks the pixels whose rays descend steeply enough to meet the table nearby."""
    a, b, c = -views.rays[2]
    return np.asarray(
        np.add.outer(b * np.arange(pinhole.size.height), a * np.arange(pinhole.size.width) + c)
        > MIN_DESCENT
    )


def _match(
    aligned: AlignedPictures,
    reference: int,
    edges: Edges,
    views: PosedViews,
    plane: float,
    limits: tuple[float, float],
    gradient_noise: float,
    is_inside: Array,
) -> tuple[Array, Array, Array, Array, RefinedMatches, Matches]:
    """Matches the edges, and returns the fields of `Measurement` from `heights` to `matches`.

    The pictures are aligned on the height `plane`, and `limits` are as for `sweep`.
    """
    parallax, drop_m = Parallax.of(edges, views, plane), 1 / (TUNING.furthest_share * limits[0])
    matches = sweep(aligned, reference, edges, parallax, limits, gradient_noise)
    refined = refine(aligned, reference, edges, parallax, matches.inverse_drops, gradient_noise)
    drops_m = 1 / refined.inverse_drops.clip(*limits)
    heights, sigmas = views.origin[2] - drops_m, refined.sigmas * drops_m**2
    is_measured = matches.is_sure & (sigmas < TUNING.max_sigma_share * drop_m)

    # Beside a much stronger edge, a weak one is matched at the strong one's height. That does no
    # harm if the weak one is inside a mask.
    strongest = cv2.dilate(edges.on_grid(edges.strengths), np.ones((5, 5), np.uint8))[edges.cells]
    is_measured &= (edges.strengths * TUNING.max_strength_ratio > strongest) | is_inside

    grid = np.pad(edges.on_grid(np.where(is_measured, heights, np.inf), np.inf), 2, "edge")
    neighbour_heights = grid[
        edges.cells[0] + 2 + _NEIGHBOURS[0], edges.cells[1] + 2 + _NEIGHBOURS[1]
    ]
    agreeing = (np.abs(neighbour_heights - heights) < TUNING.same_height_m + 2 * sigmas).sum(axis=0)
    is_measured &= agreeing >= TUNING.min_neighbours
    normal_parallax, whole_parallax = (
        np.ptp(refined.sensitivities, axis=0),
        np.hypot(*np.ptp(parallax.shifts, axis=0)),
    )
    is_along_motion = normal_parallax < TUNING.min_normal_share * whole_parallax
    # Two edges that lie close together, at different heights, bias each other's matches.
    steps_m = np.where(np.isfinite(neighbour_heights), np.abs(neighbour_heights - heights), 0).max(
        axis=0
    )
    biases_m = np.minimum(
        TUNING.neighbour_bias_share * steps_m,
        TUNING.max_neighbour_bias_px * drops_m**2 / (normal_parallax + 1e-6),
    )
    return (
        heights,
        np.hypot(sigmas, biases_m),
        is_measured & ~is_along_motion,
        is_along_motion,
        refined,
        matches,
    )
