"""Reads a true grasp, as a truth folder's `objects.jsonl` gives it."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel, Field, model_validator
from transforms3d.quaternions import quat2mat

from evseg_ros.offline.evaluation.grasp_errors import GraspTarget
from evseg_ros.offline.simulation.scenes.footprints import points_within

_FOOTPRINT_SIDES_M = 0.001, 1.0


class TrueGrasp(BaseModel, allow_inf_nan=False):
    """An object's true grasp. `footprint` has the x and y corners of its outline from above."""

    frame: str
    position: tuple[float, float, float]
    orientation: tuple[float, float, float, float]
    width: float
    top: float
    footprint: list[tuple[float, float]] | None = Field(default=None, min_length=3)

    @model_validator(mode="after")
    def _check_footprint(self) -> "TrueGrasp":
        if self.footprint:
            low, high = np.min(self.footprint, axis=0), np.max(self.footprint, axis=0)
            shortest, longest = _FOOTPRINT_SIDES_M
            if not shortest <= (high - low).min() <= (high - low).max() <= longest:
                raise ValueError(f"footprint must be in metres, and {shortest} to {longest} across")
            if (self.position[:2] < low).any() or (self.position[:2] > high).any():
                raise ValueError(f"footprint must lie around position, in the frame {self.frame}")
        return self

    @cached_property
    def target(self) -> GraspTarget:
        x, y, z, w = self.orientation
        points = points_within(np.array(self.footprint)) if self.footprint else None
        closing = quat2mat((w, x, y, z))[:, 1]
        return GraspTarget(np.array(self.position[:2]), self.top, self.width, closing, points)
