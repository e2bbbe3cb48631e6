"""Decides whether a suction cup seals and holds, from the true surface under its lip."""

from typing import NamedTuple

import mujoco
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.robot.gripper import CUP_TRAVEL_M, UNDRAWN
from evseg_ros.offline.simulation.scenes.scene import Scene

_LIP_POINTS = 16
# The vacuum pulls the lip across a gap of this size.
_GAP_M = 0.002
# The lip tilts by up to this angle, and bends by this share of its diameter either way.
_TILT_RAD, _BEND_SHARE = np.radians(20), 0.06
_VACUUM_PA = 60_000
# The hold must exceed the object's weight by this factor, for the arm's acceleration.
_SAFETY_FACTOR = 1.5
_RAYS_FROM_M = 0.05


class Lip(NamedTuple):
    """What lies under points around the cup's lip.

    For each point, `bodies` has the body beneath it, or -1, and `gaps_m` the distance to that body.
    """

    bodies: Array
    gaps_m: Array

    @property
    def touched(self) -> set[int]:
        return set(self.bodies[self.gaps_m < 0].tolist())


def probe_lip(scene: Scene, pose: Array, diameter_m: float) -> Lip:
    """Casts rays from around the lip, whose `pose` has z along the approach.

    The rays meet the meshes themselves, and not their convex hulls.
    """
    groups, geom = (np.arange(6) < UNDRAWN).astype(np.uint8), np.zeros(1, np.int32)
    hand, bodies, gaps_m = scene.model.body("hand").id, [], []
    for x, y in diameter_m / 2 * _circle():
        start, direction = pose[:3] @ (x, y, -_RAYS_FROM_M, 1), pose[:3, 2].copy()
        length_m = mujoco.mj_ray(scene.model, scene.data, start, direction, groups, 1, hand, geom)
        bodies.append(scene.model.geom_bodyid[geom[0]] if length_m >= 0 else -1)
        gaps_m.append(length_m - _RAYS_FROM_M if length_m >= 0 else np.inf)
    return Lip(np.array(bodies), np.array(gaps_m))


def held_object(scene: Scene, pose: Array, diameter_m: float) -> int:
    """Returns the number of the object that the cup can lift from there, or 0."""
    bodies, gaps_m = probe_lip(scene, pose, diameter_m)
    number, radius_m = int(bodies[0]), diameter_m / 2
    if not (number > 0 and number in scene.object_of_geom and (bodies == number).all()):
        return 0
    design = np.insert(radius_m * _circle(), 2, 1, axis=1)
    *slopes, gap_m = plane = np.linalg.lstsq(design, gaps_m, rcond=None)[0]
    is_flat = np.abs(gaps_m - design @ plane).max() <= _BEND_SHARE * diameter_m
    is_sealed = is_flat and np.hypot(*slopes) < np.tan(_TILT_RAD) and -CUP_TRAVEL_M < gap_m < _GAP_M
    # An object whose weight acts beside the cup peels the lip off about its edge.
    lever_m = np.hypot(*(scene.data.xipos[number] - pose[:3, 3])[:2])
    load_n = _SAFETY_FACTOR * 9.81 * scene.model.body_mass[number] * (1 + lever_m / radius_m)
    return number if is_sealed and load_n < _VACUUM_PA * np.pi * radius_m**2 else 0


def _circle() -> Array:
    angles = np.linspace(0, 2 * np.pi, _LIP_POINTS, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])
