"""Keeps a landmark for each object, and measures one at a time so that no window is late."""

from collections.abc import Iterator
from dataclasses import replace
from math import dist
from statistics import median

import numpy as np

from evseg_ros.grasping import solids
from evseg_ros.grasping.jaws import place_jaws
from evseg_ros.grasping.landmarks import Landmark, Strays, compare
from evseg_ros.grasping.solids import Solid
from evseg_ros.grasping.views import DIRECTIONS, Sight, Silhouette, silhouettes
from evseg_ros.settings import GraspSettings

MAX_LANDMARKS = 200

_PATIENCE_WINDOWS = 20
# How long a place may look wrong before its object counts as taken: if bare, and if covered.
_BARE_WINDOWS, _COVERED_WINDOWS = 6, 60
# From much nearer than it was measured, the segmenter may well miss an object.
_NEAREST_SHARE = 0.5
# Once its height is settled, only changes around an object call for measuring it again.
_BEST_REST_WINDOWS, _REST_WINDOWS = 10, 40
_PLANE_VIEWS = 6
_CHANGED_LIKENESS = 0.5


class Survey:
    """`looks_down` is false if the last sight had objects, but none below the camera."""

    def __init__(self, settings: GraspSettings) -> None:
        self._settings = settings
        self._floor = settings.support_height if settings.support_frame else None
        self.landmarks: dict[int, Landmark] = {}
        self.looks_down = True
        self._now = 0
        self._work: Iterator[bool] = iter(())
        self._last_camera = np.zeros(3)

    def take_in(self, sight: Sight) -> None:
        self._now += 1
        boxes = {each: box for each, (box, _) in sight.objects.items()}
        seen = silhouettes(sight.labels, boxes, sight.pose, sight.lens, sight.is_near_blind)
        self.looks_down = bool(seen) or not boxes
        marks = {n: self._landmark_for(n, each, seen, sight.stamp_ns) for n, each in seen.items()}
        pairs = {n: (each.solid, seen[n]) for n, each in marks.items() if each.solid}
        strays = dict(zip(pairs, compare(list(pairs.values())), strict=True))
        for object_id, landmark in marks.items():
            if landmark.take_in(sight, seen[object_id], strays.get(object_id, Strays()), self._now):
                landmark.seen_ns, score = sight.stamp_ns, sight.objects[object_id][1]
                landmark.score += (score - landmark.score) * (0.2 if landmark.score else 1)
        for landmark in [each for each in self.landmarks.values() if each.id not in seen]:
            if self._is_gone(landmark, sight):
                del self.landmarks[landmark.id]
        self._last_camera = sight.pose[:3, 3]

    def work(self, best_id: int) -> None:
        """One step, for the landmark that has waited longest."""
        if next(self._work, False):
            return
        due = [each for each in self.landmarks.values() if self._is_due(each, best_id)]
        for landmark in sorted(due, key=lambda each: each.due_since or 0):
            self._work = self._measure(landmark)
            if next(self._work, False):
                return

    def _is_due(self, landmark: Landmark, best_id: int) -> bool:
        rest = _BEST_REST_WINDOWS if landmark.id == best_id else _REST_WINDOWS
        is_resting = landmark.settled_at is not None and self._now < landmark.settled_at + rest
        return landmark.due_since is not None and not is_resting

    def _landmark_for(
        self, object_id: int, silhouette: Silhouette, seen: dict[int, Silhouette], stamp_ns: int
    ) -> Landmark:
        """An object that comes back under a new id takes over its old landmark."""
        known = self.landmarks.get(object_id)
        if known and known.solid:
            return known
        free = {
            old.id: (old.solid, silhouette)
            for old in self.landmarks.values()
            if old.solid and old.id not in seen
        }
        if free and silhouette.is_seen.mean() > 0.7:
            verdicts = zip(free, compare(list(free.values())), strict=True)
            if old_id := next((each for each, strays in verdicts if not any(strays)), 0):
                known = self.landmarks.pop(old_id)
        if known is None and len(self.landmarks) >= MAX_LANDMARKS:
            del self.landmarks[min(self.landmarks.values(), key=lambda each: each.seen_at).id]
        landmark = self.landmarks[object_id] = known or Landmark(object_id, self._now, stamp_ns)
        landmark.id = object_id
        return landmark

    def _is_gone(self, landmark: Landmark, sight: Sight) -> bool:
        """For one that has no mask in this window."""
        solid, camera = landmark.solid, sight.pose[:3, 3]
        if solid is None:
            return self._now - landmark.seen_at > _PATIENCE_WINDOWS
        if camera[2] - solid.top < _NEAREST_SHARE * solid.drop_m:
            return False
        centre = np.array([*solid.prism.centre, solid.prism.high]) - camera
        ray = (centre @ sight.pose[:3, :3]).astype(np.float32)
        u, v = sight.lens.pixels(ray[:, None, None])[0, 0].round().astype(int).tolist()
        height, width = sight.labels.shape
        if not (0 <= u < width and 0 <= v < height) or sight.is_near_blind[v, u]:
            return False
        if sight.frame:
            before = landmark.views[-1].labels.image.shape
            box = u - before[1] // 2, v - before[0] // 2, before[1], before[0]
            if not landmark.likeness(sight.frame_around(box)) < _CHANGED_LIKENESS:
                landmark.absence = 0
                return False
        elif dist(camera, self._last_camera) < 5e-4:
            # Events alone show nothing that stands still.
            return False
        landmark.absence += 1 / (_COVERED_WINDOWS if sight.labels[v, u] else _BARE_WINDOWS)
        return landmark.absence > 1

    def _measure(self, landmark: Landmark) -> Iterator[bool]:
        """Yields after each step that takes time."""
        landmark.due_since, generation, old = None, landmark.generation, landmark.solid
        solid, views = solids.triangulate(list(landmark.views))
        if solid and old and old.is_as_good_as(solid):
            solid = replace(old, prism=solid.prism)
        elif solid:
            solid = solids.refine(solid, views)
            yield True
        elif self._floor is not None and not (old and old.method == "triangulation"):
            views = landmark.views[-_PLANE_VIEWS:]
            solid = solids.on_plane(views, self._floor)
        is_current = generation == landmark.generation and landmark.id in self.landmarks
        if solid and is_current:
            self._drop_duplicates(landmark, solid)
            others = [
                each.solid
                for each in self.landmarks.values()
                if each.solid and each is not landmark
            ]
            floor = self._floor_of(solid, others)
            landmark.jaws = place_jaws(solid, views, floor, others, landmark.jaws, self._settings)
            landmark.solid = solid
            landmark.settled_at = self._now if landmark.jaws and solid.has_full_baseline else None
            yield True

    def _floor_of(self, solid: Solid, others: list[Solid]) -> float:
        floors = [each.floor for each in others if each.floor is not None]
        if self._floor is None:
            return solid.foot(median(floors) if floors else None)
        return max(solid.foot(self._floor), self._floor)

    def _drop_duplicates(self, landmark: Landmark, solid: Solid) -> None:
        """Two things cannot stand in one place. The one that is no longer seen goes."""
        for other in list(self.landmarks.values()):
            if other.solid and other.seen_at < landmark.seen_at - _PATIENCE_WINDOWS:
                is_within = (other.solid.prism.centre @ DIRECTIONS < solid.prism.reach).all()
                if is_within:
                    del self.landmarks[other.id]
