"""Compares grasps and maps with a simulated scene's true shapes."""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.offline.evaluation.grasp_errors import GraspTarget, grasp_error
from evseg_ros.offline.simulation.robot.camera import true_lens
from evseg_ros.offline.simulation.robot.parts import corners
from evseg_ros.offline.simulation.scenes.footprints import true_footprint
from evseg_ros.offline.simulation.scenes.scene import Scene
from evseg_ros.pipeline import Result
from matching import matching_id
from picks.recordings import DEPTH_STAMP_US, ScanRecording


class PickErrors(NamedTuple):
    """The errors of one grasp, in metres and degrees.

    `yaw` is NaN for a round object. `mahalanobis` is the squared distance of the position in 3D.
    """

    sideways: float
    height: float
    width: float
    yaw: float
    mahalanobis: float


def grasp_errors(scene: Scene, result: Result, truth: Array) -> list[PickErrors | None]:
    """Returns each visible object's errors, or None if it has no matching mask or no grasp."""
    grasps = {grasp.id: grasp for grasp in result.grasps}
    return [
        _errors(grasp, corners(scene, number))
        if (grasp := grasps.get(matching_id(truth == number, result.masks)))
        else None
        for number in np.unique(truth)[1:].tolist()
    ]


def map_errors(recording: ScanRecording, points: Array) -> float:
    """Returns the median depth error of (N, 3) points as seen from mid-scan, or NaN if none."""
    pose, depth_m = recording.scan.camera_pose(DEPTH_STAMP_US), recording.depth_m
    seen = ((points - pose[:3, 3]) @ pose[:3, :3]).T
    if not len(points):
        return np.nan
    u, v = np.rint(true_lens().pixels(seen[:, None].astype(np.float32))[0]).astype(int).T
    is_inside = (u >= 0) & (u < depth_m.shape[1]) & (v >= 0) & (v < depth_m.shape[0])
    return float(np.median(np.abs(seen[2, is_inside] - depth_m[v[is_inside], u[is_inside]])))


def _errors(grasp: Grasp, triangles: Array) -> PickErrors:
    """Compares a grasp with the footprint of a mesh, by the rules of `evseg evaluate`."""
    true = true_footprint(triangles)
    miss = np.append(grasp.pose[:2, 3] - true.centroid, grasp.top - true.top)
    closing = np.array([np.cos(true.yaw), np.sin(true.yaw), 0])
    target = GraspTarget(true.centroid, true.top, true.width, closing, true.points)
    mahalanobis = float(miss @ np.linalg.solve(grasp.covariance[:3, :3], miss))
    return PickErrors(*grasp_error(grasp, target), mahalanobis)
