"""What the pipeline gives for each window."""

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
    id: int
    score: float
    class_name: str
    outline: Outline


@dataclass(frozen=True)
class Result:
    """The scene at the window's end. `masks` is (H, W) uint16 ids; `objects` are best first.

    A `stale` result holds the masks from before, because the window showed nothing. `refusals` says
    why prompts for this window were not carried out.

    `grasps` are in metres, best first, and include those held for objects out of sight.
    `best_grasp` is the first of them if it is safe to act on, and otherwise `missing` says why not.
    `reasons` says for each object's id why its grasp cannot be used, or has an empty string.
    `is_map_news` is true when `map` has changed, and once a second besides.
    `situation` is what a `Picker` answers from.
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
        """For masks that come from elsewhere."""
        ids = (np.flatnonzero(np.bincount(masks.ravel())[1:]) + 1).tolist()
        measured = outlines([(masks == each, (0, 0)) for each in ids])
        objects = (SceneObject(n, score, "", each) for n, each in zip(ids, measured, strict=True))
        return cls(window, masks, tuple(objects))

    @property
    def stamp_us(self) -> int:
        return self.window.end_us
