"""Defines the result that the pipeline gives for each window."""

from dataclasses import dataclass, field

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.grasping.pixels import Outline, outlines
from evseg_ros.grasping.situation import Situation
from evseg_ros.mapping.cloud import PointMap
from evseg_ros.windows.window import Window


@dataclass(frozen=True)
class SceneObject:
    """One object in a window. `id` is its value in the masks, and `outline` is in pixels."""

    id: int
    score: float
    class_name: str
    outline: Outline


@dataclass(frozen=True)
class Result:
    """The scene at the end of one window.

    `masks` is an (H, W) uint16 image of ids, and `objects` lists the objects, the best first. A
    `stale` result repeats the earlier masks, because the window showed nothing. `refusals` says why
    prompts for this window were not carried out.

    `grasps` are in metres, the best first, and include those held for objects that are out of
    sight. `best_grasp` is the first of them if that is safe to act on. Otherwise it is None, and
    `missing` says why. `reasons` maps each object's id to the reason why its grasp cannot be used,
    or to an empty string.

    `is_map_news` is true when `map` has changed, and otherwise once a second. `situation` is the
    state from which a `Picker` answers a planner.
    """

    window: Window
    masks: Array
    objects: tuple[SceneObject, ...]
    stale: bool = False
    latency_ms: float = 0.0
    refusals: tuple[str, ...] = ()
    grasps: tuple[Grasp, ...] = ()
    best_grasp: Grasp | None = None
    missing: str = ""
    reasons: dict[int, str] = field(default_factory=dict)
    map: PointMap = field(default_factory=PointMap.empty)
    is_map_news: bool = False
    situation: Situation = field(default_factory=Situation)

    @classmethod
    def empty(cls, window: Window) -> "Result":
        return cls(window, np.zeros(window.size.shape, np.uint16), ())

    @classmethod
    def of_masks(cls, window: Window, masks: Array, score: float = 1.0) -> "Result":
        """Makes a result from masks that did not come from the pipeline, such as true masks."""
        ids = (np.flatnonzero(np.bincount(masks.ravel())[1:]) + 1).tolist()
        measured = outlines([(masks == object_id, (0, 0)) for object_id in ids])
        objects = (
            SceneObject(object_id, score, "", outline)
            for object_id, outline in zip(ids, measured, strict=True)
        )
        return cls(window, masks, tuple(objects))

    @property
    def stamp_us(self) -> int:
        return self.window.end_us
