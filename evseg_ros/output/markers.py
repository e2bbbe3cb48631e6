"""Draws the table, the objects' shapes and their grasps as markers for rviz2."""

from collections.abc import Iterator

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.pipeline import Result
from evseg_ros.sensor.definitions import Fields, pose_fields

NO_POSE = {"orientation": {"w": 1.0}}

_BEST, _OTHER, _HELD, _IMPOSSIBLE = (0, 1, 0.2), (0.2, 0.6, 1), (0.6, 0.6, 0.6), (1, 0.2, 0.2)
_TABLE = (0.8, 0.7, 0.5)
_FINGER_LINE_M, _SHAPE_LINE_M, _TEXT_M = 0.004, 0.001, 0.02
# More corners would not show, and each one takes time to serialise in every window.
_MAX_CORNERS = 8
# A grasp turns grey only at this age, so that one missed window does not make it flicker.
_HELD_AFTER_NS = 10**8
_LIFETIME = {"sec": 1}
# These constants are from visualization_msgs/Marker.
_DELETE_ALL, _LINE_STRIP, _TEXT_VIEW_FACING, _TRIANGLE_LIST = 3, 4, 9, 11


def markers(head: Fields, result: Result, finger_m: float) -> Iterator[Fields]:
    yield {"header": head, "action": _DELETE_ALL, "pose": NO_POSE}
    for grasp in result.grasps:
        colour = _colour(_grasp_rgb(grasp, result), 1)
        common = {"header": head, "id": grasp.id, "color": colour, "lifetime": _LIFETIME}
        side, palm = grasp.opening / 2, -finger_m
        corners = [(-side, 0), (-side, palm), (0, palm), (0, 1.6 * palm)]
        corners += [(0, palm), (side, palm), (side, 0)]
        yield common | {
            "ns": "fingers",
            "type": _LINE_STRIP,
            "pose": grasp_pose(grasp),
            "scale": {"x": _FINGER_LINE_M},
            "points": [{"y": y, "z": z} for y, z in corners],
        }
        yield common | {
            "ns": "labels",
            "type": _TEXT_VIEW_FACING,
            "pose": grasp_pose(grasp, 2 * finger_m),
            "scale": {"z": _TEXT_M},
            "text": f"{grasp.id}:{grasp.score:.2f}",
        }
        yield common | {
            "ns": "shapes",
            "type": _LINE_STRIP,
            "pose": NO_POSE,
            "scale": {"x": _SHAPE_LINE_M},
            "points": _points(_wireframe(grasp.prism)),
        }
    if result.map.table is not None:
        yield {
            "header": head,
            "ns": "table",
            "type": _TRIANGLE_LIST,
            "pose": NO_POSE,
            "scale": dict.fromkeys("xyz", 1.0),
            "color": _colour(_TABLE, 0.3),
            "lifetime": _LIFETIME,
            "points": _points(result.map.table[[0, 2, 1, 0, 3, 2]]),
        }


def grasp_pose(grasp: Grasp, back_m: float = 0.0) -> Fields:
    """Returns the grasp's pose as message fields, moved back by `back_m` along its approach."""
    position = (grasp.pose[:3, 3] - back_m * grasp.pose[:3, 2]).tolist()
    return pose_fields(position, grasp.orientation)


def _grasp_rgb(grasp: Grasp, result: Result) -> tuple[float, ...]:
    if not grasp.score:
        return _IMPOSSIBLE
    if grasp.age_ns > _HELD_AFTER_NS:
        return _HELD
    return _BEST if grasp is result.best_grasp else _OTHER


def _colour(rgb: tuple[float, ...], alpha: float) -> Fields:
    return dict(zip("rgba", (*rgb, alpha), strict=True))


def _wireframe(prism: Array) -> Array:
    """Returns one line that goes around a prism's bottom, up one edge, and around its top."""
    count = min(prism.shape[1], _MAX_CORNERS)
    ring = np.arange(count + 1) % count * prism.shape[1] // count
    return prism[:, ring].reshape(-1, 3)


def _points(points: Array) -> list[Fields]:
    return [{"x": x, "y": y, "z": z} for x, y, z in points.tolist()]
