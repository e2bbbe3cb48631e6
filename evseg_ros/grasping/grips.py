"""Defines jaw grasps whose two fingers may stand at different distances from the object."""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.candidates import GraspCandidates


class Grips(NamedTuple):
    """C candidates, each with an opening and a depth.

    `gaps` (2, C) has each open finger's distance from the object, in the order of the closing
    direction. `tips` is the z of the fingertips, and `lowest` is its value without obstacles.
    """

    candidates: GraspCandidates
    gaps: Array
    tips: Array
    lowest: Array

    @property
    def openings(self) -> Array:
        return np.asarray(self.candidates.widths + self.gaps.sum(axis=0))

    @property
    def pushes(self) -> Array:
        """How far the closing jaws push the object along their closing direction."""
        return np.asarray((self.gaps[1] - self.gaps[0]) / 2)

    @property
    def middles(self) -> Array:
        """The points between the open fingers, as x + iy."""
        return np.asarray(self.candidates.middles + self.pushes * self.candidates.closings)

    def where(self, chosen: Array) -> "Grips":
        return Grips(
            self.candidates.where(chosen),
            *(array[..., chosen] for array in (self.gaps, self.tips, self.lowest)),
        )
