"""Compares grasps and maps with a simulated scene's true shapes."""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.evaluation.picks.recordings import DEPTH_STAMP_US, Recording
from evseg_ros.evaluation.vos import matching_id
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.pipeline import Result
from evseg_ros.settings import GraspSettings
from evseg_ros.simulation.cell import corners
from evseg_ros.simulation.footprints import true_footprint
from evseg_ros.simulation.scans import true_lens
from evseg_ros.simulation.scene import Scene

_ROUND_BELOW = 1.15


class Errors(NamedTuple):
    """Metres and degrees. `yaw` is NaN for round things. `mahalanobis` is squared, in 3D."""

    sideways: float
    height: float
    width: float
    yaw: float
    mahalanobis: float


def closing_yaw(grasp: Grasp) -> float:
    return float(np.arctan2(grasp.pose[1, 1], grasp.pose[0, 1]))


def grasp_errors(scene: Scene, result: Result, truth: Array) -> list[Errors | None]:
    """For each object in view. None if no mask matches it, or that has no grasp."""
    grasps = {each.id: each for each in result.grasps}
    return [
        _errors(grasp, corners(scene, number))
        if (grasp := grasps.get(matching_id(truth == number, result.masks)))
        else None
        for number in np.unique(truth)[1:].tolist()
    ]


def map_errors(recording: Recording, points: Array) -> float:
    """The median error in depth of the (N, 3) points, seen from the middle of the scan, or NaN."""
    pose, depth_m = recording.scan.camera_pose(DEPTH_STAMP_US), recording.depth_m
    seen = ((points - pose[:3, 3]) @ pose[:3, :3]).T
    if not len(points):
        return np.nan
    u, v = np.rint(true_lens().pixels(seen[:, None].astype(np.float32))[0]).astype(int).T
    is_inside = (u >= 0) & (u < depth_m.shape[1]) & (v >= 0) & (v < depth_m.shape[0])
    return float(np.median(np.abs(seen[2, is_inside] - depth_m[v[is_inside], u[is_inside]])))


def _errors(grasp: Grasp, triangles: Array) -> Errors:
    """Against its shadow from straight above: the centroid, and the extent under the fingers."""
    true = true_footprint(triangles)
    miss = np.append(grasp.pose[:2, 3] - true.centroid, grasp.top - true.top)
    places = (true.points[::3] - grasp.pose[:2, 3]) @ (1, 1j)
    turned = places * np.exp(-1j * closing_yaw(grasp))
    under = turned.real[
        np.abs(turned.imag) <= max(GraspSettings().finger_width / 2, np.abs(turned.imag).min())
    ]
    spans = np.ptp((places[::7, None] * np.exp(1j * np.linspace(0, np.pi, 36))).real, axis=0)
    # Either axis of the smallest rectangle around it will do.
    yaw = abs((np.degrees(closing_yaw(grasp) - true.yaw) + 45) % 90 - 45)
    return Errors(
        float(np.hypot(*miss[:2])),
        float(miss[2]),
        float(grasp.width - np.ptp(under)),
        float(yaw) if spans.max() > _ROUND_BELOW * spans.min() else np.nan,
        float(miss @ np.linalg.solve(grasp.covariance[:3, :3], miss)),
    )
