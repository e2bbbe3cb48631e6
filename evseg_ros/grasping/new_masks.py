"""Notices masks in the gripper's way that the map does not know of.

The segmenter may find a dark wall or a faint neighbour only late in a scan. A map that was built
without its mask can have missed it, or have given its edges to the object beside it.
"""

from collections.abc import Collection
from functools import lru_cache

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.collision import Envelope
from evseg_ros.grasping.mask_lookup import MaskLookup
from evseg_ros.grasping.plan import Plan
from evseg_ros.settings import GraspSettings

_MARGIN_M = 0.005
# The probes fill the space of the open fingers: across them, along them, and up to the palm.
_PROBES = np.mgrid[-1:1:11j, -1:1:3j, 0:1:3j].reshape(3, -1)


def meets_mask(
    plan: Plan, view: MaskLookup, mask_ids: Collection[int], gripper: GraspSettings
) -> bool:
    """Says whether the view shows one of these masks where the open gripper would be."""
    probes = _probes(tuple(plan.position.tolist()), plan.yaw, plan.envelope(gripper))
    found, _ = view.read(view.pixels(probes))
    return not set(mask_ids).isdisjoint(found.ravel().tolist())


@lru_cache(maxsize=256)
def _probes(position: tuple[float, ...], yaw: float, size: Envelope) -> Array:
    """Returns (3, 1, N) points of the world. They are cached, as every window asks for them."""
    across_m = size.opening / 2 + size.finger_thickness + _MARGIN_M
    along_m = size.finger_width / 2 + _MARGIN_M
    offsets = (across_m * _PROBES[0] + 1j * along_m * _PROBES[1]) * np.exp(1j * yaw)
    probes = np.array([offsets.real, offsets.imag, size.finger_length * _PROBES[2]])
    return np.asarray((probes.T + position).T[:, None], np.float32, order="C")
