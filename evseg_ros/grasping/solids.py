"""Works out where an object stands, and how tall it is, from its views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import dist
from typing import Literal

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.prisms import USUAL_HEIGHT_M, USUAL_HEIGHT_SIGMA_M, Prism, Sightlines
from evseg_ros.grasping.stereo import WIDEST_BASELINE, Edges, match_edges
from evseg_ros.grasping.views import View

MIN_VIEWS = 3
MAX_DROP_M = 3.0
# As a share of the camera's height above the object: 5 cm from 0.6 m.
_BASELINE_SHARE = 1 / 12
_MIN_BASELINE_M = 0.025
_MAX_MISS = 0.014
# Among the heights of its edges: those of its top, its shoulder and its foot.
_QUANTILES = (0.87, 0.55, 0.15)
_ENOUGH_WEIGHT = 2.0
# Silhouettes end at the widest part, which for most things lies between the top and the foot.
_ROUNDING_M = 0.008
_MIN_HEIGHT_M = 0.012
_REMATCH_GROWTH = 1.2
_DISPUTED_SIGMAS = 2.5


@dataclass(frozen=True)
class Solid:
    """`floor` is the height of what it stands on, if that was seen.

    `ray` is the line of sight, as x and y for each metre down, from `drop_m` above its top.
    """

    method: Literal["triangulation", "support_plane"]
    prism: Prism
    top: float
    top_sigma: float
    floor: float | None
    ray: Array
    drop_m: float
    baseline_m: float
    # Its widest part's top and bottom, where frames show those better than masks.
    sides: tuple[float, float] | None = None

    @property
    def has_full_baseline(self) -> bool:
        return _REMATCH_GROWTH * self.baseline_m > WIDEST_BASELINE * self.drop_m

    def is_as_good_as(self, newer: "Solid") -> bool:
        """Whether matching frames anew would tell nothing more about its height."""
        return (
            min(newer.baseline_m, WIDEST_BASELINE * self.drop_m) < _REMATCH_GROWTH * self.baseline_m
            and abs(newer.prism.high - self.prism.high) < self.top_sigma
        )

    def foot(self, usual_floor: float | None) -> float:
        """The fingers must stay above this. `usual_floor` is what other objects stand on."""
        low, half_width = self.prism.low, self.prism.width / 2
        fitting = (
            each
            for each in (self.floor, usual_floor)
            if each is not None and low - half_width - 2 * _ROUNDING_M < each < low + _ROUNDING_M
        )
        return min(min(fitting, default=low - _ROUNDING_M), self.top - _MIN_HEIGHT_M)


def sightlines(views: Sequence[View]) -> Sightlines:
    return Sightlines([each.silhouette for each in views])


def needed_baseline_m(drop_m: float) -> float:
    return max(_MIN_BASELINE_M, _BASELINE_SHARE * drop_m)


def triangulate(views: Sequence[View]) -> tuple[Solid | None, Sequence[View]]:
    """From masks alone. Also gives the views that agree with it."""
    for _ in range(2):
        places = [each.silhouette.place for each in views]
        if (
            len(views) < MIN_VIEWS
            or max(dist(places[0], each) for each in places) < _MIN_BASELINE_M
        ):
            break
        lines = sightlines(views)
        baseline_m = lines.baseline_m
        prism = lines.fit() if baseline_m >= needed_baseline_m(lines.rough_drop_m) else None
        if prism is None:
            break
        drop_m = float(lines.cameras[:, 2].mean() - prism.high)
        if drop_m > MAX_DROP_M:
            break
        agrees = lines.misses(prism) < _MAX_MISS
        if agrees.all():
            sigma = float(np.hypot(0.012, 0.004 * drop_m**2 / baseline_m))
            top = prism.high + _ROUNDING_M / 2
            return Solid(
                "triangulation", prism, top, sigma, None, lines.ray, drop_m, baseline_m
            ), views
        views = [view for view, is_kept in zip(views, agrees, strict=True) if is_kept]
    return None, views


def refine(solid: Solid, views: Sequence[View]) -> Solid:
    """With the frames, if they show enough."""
    framed = [each for each in views if each.frame]
    if len(framed) < MIN_VIEWS:
        return solid
    lines = sightlines(framed)
    baseline_m = min(lines.baseline_m, WIDEST_BASELINE * solid.drop_m)
    if baseline_m < needed_baseline_m(solid.drop_m):
        return solid
    own, around = match_edges(framed, lines, solid.prism)
    floor, high, low = _quantile(around, 0.4), solid.prism.high, solid.prism.low
    top, middle, bottom = (_quantile(own, share) for share in _QUANTILES)
    if floor is not None and floor > min(low, high if bottom is None else bottom) + _ROUNDING_M:
        floor = None
    if top is None or middle is None or bottom is None or not _can_be_top(top, solid, floor):
        return replace(solid, floor=floor)
    dispute_m = high - top if high - top > _ROUNDING_M else 0
    high = min(max(high, middle), top)
    low = min(max(low, -np.inf if floor is None else floor), high, bottom)
    # What curves in towards its foot mostly does so towards its top too, where it has no edges.
    curve_m = _ROUNDING_M if floor is None else max(0, high + (low - floor) - top)
    match_m = 0.0012 * solid.drop_m**2 / baseline_m
    sigma = np.linalg.norm([0.006, match_m, 0.6 * (top - middle), 0.7 * curve_m, 0.5 * dispute_m])
    return replace(solid, top=top, top_sigma=float(sigma), floor=floor, sides=(high, low))


def _can_be_top(edges_top: float, solid: Solid, floor: float | None) -> bool:
    """Edges below the masks' height may be only a foot or a shadow. But masks that drift by a
    pixel, as a tracker's do, also raise that height by centimetres.
    """
    shortfall_m = solid.prism.high - edges_top
    is_off_the_floor = floor is None or edges_top >= floor + _MIN_HEIGHT_M
    return shortfall_m <= _ROUNDING_M or (
        is_off_the_floor and shortfall_m <= _DISPUTED_SIGMAS * solid.top_sigma
    )


def on_plane(views: Sequence[View], floor: float) -> Solid | None:
    """Of unknown height. None unless the camera is above the plane."""
    lines, top = sightlines(views), floor + USUAL_HEIGHT_M
    drop_m = float(lines.cameras[:, 2].min() - top)
    if len(views) < MIN_VIEWS or not USUAL_HEIGHT_M < drop_m < MAX_DROP_M:
        return None
    prism = lines.at_heights(top, floor)
    return Solid("support_plane", prism, top, USUAL_HEIGHT_SIGMA_M, floor, lines.ray, drop_m, 0.0)


def _quantile(edges: Edges, share: float) -> float | None:
    total = edges.weights.sum()
    if total < _ENOUGH_WEIGHT:
        return None
    order = np.argsort(edges.heights)
    weights = edges.weights[order]
    is_used = weights > 0
    middles = (np.cumsum(weights) - weights / 2)[is_used]
    return float(np.interp(share * total, middles, edges.heights[order][is_used]))
