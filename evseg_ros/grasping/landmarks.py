"""What is known in metres about one object, and whether each new sighting bears that out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, starmap
from math import dist
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.jaws import Jaws
from evseg_ros.grasping.prisms import Prism, slopes_of
from evseg_ros.grasping.solids import MIN_VIEWS, Solid, needed_baseline_m, sightlines
from evseg_ros.grasping.stereo import unit_patches
from evseg_ros.grasping.views import DIRECTIONS, Shot, Sight, Silhouette, View, middle_of, sample

_MOST_VIEWS = 14
_VIEW_EVERY_M, _VIEW_EVERY_WINDOWS = 0.011, 20
_MOVED_WINDOWS = 4
# A mask that outlasts so many frames without its object is of some new thing.
_EMPTY_WINDOWS = 100
# Correlations between frames.
_GONE, _UNCHANGED = 0.3, 0.85
_THUMBNAIL_CHANGE = 0.12
# Well above a frame's noise.
_PLAIN_CONTRAST = 12 * 256
# How far an outline may stray: in metres, and as a slope.
_TOLERANCE_M, _TOLERANCE_SLOPE = 0.005, 0.007
_RINGS = np.array([0.3, 0.6, 0.85, 1.15, 1.4])[:, None]


class Strays(NamedTuple):
    """Whether an outline reaches beyond its solid's, and whether it falls short of it."""

    is_beyond: bool = False
    is_short: bool = False


def compare(pairs: Sequence[tuple[Solid, Silhouette]]) -> list[Strays]:
    """For silhouettes of one window."""
    if not pairs:
        return []
    camera, prisms = pairs[0][1].camera, [solid.prism for solid, _ in pairs]
    high, low, sigma = np.array(
        [[(s.prism.high, s.prism.low, s.top_sigma)] for s, _ in pairs]
    ).transpose(2, 0, 1)
    expected = slopes_of(np.array([each.reach for each in prisms]), high, low, camera)
    drops_m = camera[2] - high
    misses_m = (np.array([each.slopes for _, each in pairs]) - expected) * drops_m
    new_parallax = np.hypot(*(middle_of(expected.T) - np.array([s.ray for s, _ in pairs]).T))
    tolerances_m = _TOLERANCE_M + _TOLERANCE_SLOPE * drops_m + 2 * sigma * new_parallax[:, None]
    is_beyond = (misses_m > tolerances_m) & [each.is_known for each in prisms]
    is_short = (misses_m < -tolerances_m) & [each.is_seen for _, each in pairs]
    return list(map(Strays, is_beyond.any(axis=1).tolist(), is_short.any(axis=1).tolist()))


class _Look(NamedTuple):
    """What a frame shows at rings of points, on and around the top of a prism."""

    prism: Prism
    frame: Shot
    points: Array
    greys: Array

    @classmethod
    def of(cls, prism: Prism, frame: Shot) -> "_Look":
        points, centre = np.ones((4, len(_RINGS), len(prism.reach)), np.float32), prism.centre
        radii = _RINGS * (prism.reach - centre @ DIRECTIONS)
        points[:2] = centre[:, None, None] + DIRECTIONS[:, None] * radii
        points[2] = prism.high
        return cls(prism, frame, points, sample(frame.smooth, frame.places(points)))


@dataclass
class Landmark:
    """`rivals` are recent views that its solid does not explain. Times count windows."""

    id: int
    seen_at: int
    seen_ns: int
    score: float = 0.0
    views: list[View] = field(default_factory=list)
    rivals: list[View] = field(default_factory=list)
    solid: Solid | None = None
    jaws: Jaws | None = None
    # Since when it has had views that are not yet worked in.
    due_since: int | None = None
    # When it was last measured, if further views could then tell no more about its height.
    settled_at: int | None = None
    absence: float = 0.0
    # Rises when its views stop describing it, which voids any work under way.
    generation: int = 0
    _viewed_at: int = 0
    _moved_windows: int = 0
    _empty_windows: int = 0
    _thumbnail: Array | None = None
    _look: _Look | None = None

    def take_in(self, sight: Sight, silhouette: Silhouette, strays: Strays, now: int) -> bool:
        """For a window that has its mask. Whether it is where it was thought to be."""
        self.seen_at, self.absence = now, 0
        is_beyond, is_short = strays
        # A hidden part only takes from an outline, and a merged neighbour only adds to it.
        self._moved_windows = self._moved_windows + 1 if is_beyond and is_short else 0
        fits = not (is_beyond or is_short)
        thumbnail = sight.thumbnail(self.id) if fits else None
        is_empty = thumbnail is not None and self._is_empty(sight, thumbnail)
        self._empty_windows = self._empty_windows + 1 if is_empty else 0
        if self._moved_windows >= _MOVED_WINDOWS or self._empty_windows > _EMPTY_WINDOWS:
            self._start_over([sight.view(self.id, silhouette)], now)
        elif self._empty_windows:
            if self._empty_windows >= _MOVED_WINDOWS:
                self.jaws = self.due_since = self.settled_at = None
                self.generation += 1
        elif fits:
            self.rivals = []
            if self._add(self.views, sight, silhouette, now):
                self._thumbnail = thumbnail
                self.due_since = self.due_since or now
            return True
        elif self._add(self.rivals, sight, silhouette, now) and self._can_replace():
            self._start_over(self.rivals, now)
        elif not self._moved_windows:
            # A mask that has taken in a shadow does not fit, though nothing has changed.
            return self.likeness(sight.frame_around(sight.objects[self.id][0])) > _UNCHANGED
        return False

    def likeness(self, frame: Shot | None) -> float:
        """Of a frame, where it should be, to the last that showed it. NaN if too little shows."""
        assert self.solid
        prism, before = self.solid.prism, self.views[-1].frame
        if before is None or frame is None:
            return 0.0
        if not (self._look and self._look.prism is prism and self._look.frame is before):
            self._look = _Look.of(prism, before)
        then, now = self._look.greys, sample(frame.smooth, frame.places(self._look.points))
        is_known = np.isfinite(then + now)
        if 2 * np.count_nonzero(is_known) < is_known.size:
            return np.nan
        return float(unit_patches(then[is_known]) @ unit_patches(now[is_known]))

    def _is_empty(self, sight: Sight, now: Array) -> bool:
        """Whether the frame plainly lacks it. The tracker's mask can outlast an object."""
        then = self._thumbnail
        if not self.solid or then is None:
            return False
        if cv2.norm(now, then, cv2.NORM_L1 | cv2.NORM_RELATIVE) < _THUMBNAIL_CHANGE:
            return False
        is_plain = np.ptp(then) > _PLAIN_CONTRAST and now.max() > _PLAIN_CONTRAST
        return (
            bool(is_plain) and self.likeness(sight.frame_around(sight.objects[self.id][0])) < _GONE
        )

    def _can_replace(self) -> bool:
        solid = self.solid
        assert solid
        return len(self.rivals) >= MIN_VIEWS and (
            solid.method == "support_plane"
            or sightlines(self.rivals).baseline_m > needed_baseline_m(solid.drop_m)
        )

    def _start_over(self, views: list[View], now: int) -> None:
        self.views, self.rivals, self.due_since = views, [], now
        self.solid = self.jaws = self.settled_at = None
        self.generation += 1
        self._moved_windows = self._empty_windows = 0
        self._thumbnail = None

    def _add(self, views: list[View], sight: Sight, silhouette: Silhouette, now: int) -> bool:
        if (
            len(views) >= (MIN_VIEWS if views is self.views else 1)
            and now - self._viewed_at < _VIEW_EVERY_WINDOWS
            and dist(silhouette.place, views[-1].silhouette.place) < _VIEW_EVERY_M
        ):
            return False
        views.append(sight.view(self.id, silhouette))
        self._viewed_at = now
        if len(views) > _MOST_VIEWS:
            del views[_least_needed([each.silhouette.place for each in views])]
        return True


def _least_needed(places: list[list[float]]) -> int:
    """The older of the two that are closest together, to the millimetre."""
    apart = list(starmap(dist, combinations(places, 2)))
    closest = round(min(apart), 3) + 0.0005
    pairs = zip(combinations(range(len(places)), 2), apart, strict=True)
    return next(older for (older, _), distance in pairs if distance <= closest)
