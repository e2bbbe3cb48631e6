"""Chooses where to scan next while nothing can be taken, and remembers where that was tried."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from evseg_ros.arrays import Array
from evseg_ros.mapping.scene_map import SceneMap


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated bins."""

    # One scan serves everything that lies this near to its target.
    scan_radius_m: float = 0.07


TUNING = Tuning()


class Refused(NamedTuple):
    """A thing without a grasp, at a `place` in the map's frame.

    It `needs_scan` if its `reason` is a fault of the scan, and not a fact about the thing.
    """

    place: Array
    reason: str
    needs_scan: bool


class Rescan(NamedTuple):
    target: Refused
    is_close_up: bool


class Rescans:
    """The scans that were advised since a grasp was last offered.

    With `has_close_ups`, each thing gets a close-up, and then a scan from the usual height, as the
    masks of the two differ.
    """

    def __init__(self, *, has_close_ups: bool) -> None:
        self._rounds = (True, False) if has_close_ups else (False,)
        self.clear()

    def clear(self) -> None:
        self._made: list[Rescan] = []
        self._advised: tuple[SceneMap, Rescan] | None = None
        self._refused: list[Refused] = []

    def with_those_out_of_view(self, scene: SceneMap, refused: list[Refused]) -> list[Refused]:
        """Adds the things of earlier maps that this one does not show, as a close-up shows few."""
        places = [thing.place for thing in refused]
        earlier = [
            old
            for old in self._refused
            if not (scene.was_seen(old.place[:, None])[0] or _is_near(old, places))
        ]
        self._refused = refused + earlier
        return self._refused

    def choose(self, scene: SceneMap, refused: list[Refused]) -> Rescan | None:
        """Returns the scan to advise, or None if all have been made."""
        if self._advised and self._advised[0] is not scene:
            self._made.append(self._advised[1])
        self._advised = None
        for is_close_up in self._rounds:
            done = [made.target.place for made in self._made if made.is_close_up == is_close_up]
            if waiting := [thing for thing in refused if not _is_near(thing, done)]:
                target = max(waiting, key=lambda thing: (thing.needs_scan, thing.place[2]))
                self._advised = scene, Rescan(target, is_close_up)
                return self._advised[1]
        return None


def _is_near(thing: Refused, places: list[Array]) -> bool:
    return any(math.dist(thing.place[:2], place[:2]) <= TUNING.scan_radius_m for place in places)
