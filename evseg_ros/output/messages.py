"""Builds the ROS messages of a result, for the nodes and for bags."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from evseg_ros.grasping.grasp import Grasp
from evseg_ros.mapping.cloud import PointMap
from evseg_ros.output.markers import NO_POSE, grasp_pose, markers
from evseg_ros.output.overlay import draw_overlay
from evseg_ros.pipeline import Result, SceneObject
from evseg_ros.sensor.definitions import Fields, header, image
from evseg_ros.settings import GraspSettings

# A message is a topic and a function that builds its fields, so that a message that nobody
# subscribes to costs nothing.
Message = tuple[str, Callable[[], Fields]]

# This constant is from sensor_msgs/PointField.
_FLOAT32 = 7
_POINT_FIELDS = "x", "y", "z", "sigma"


def pixel_messages(result: Result, stamp_ns: int) -> Iterator[Message]:
    """Yields the messages that are in pixels, which need no calibration or TF."""
    head = header(stamp_ns, result.window.frame_id)
    yield "masks", lambda: image(head, result.masks, "mono16")
    for topic, box in (("centroids", _grasp_box), ("detections", _upright_box)):
        yield topic, partial(_detections, head, result, box)


def overlay_message(result: Result, stamp_ns: int) -> Message:
    head = header(stamp_ns, result.window.frame_id)
    return "overlay", lambda: image(head, draw_overlay(result), "bgr8")


def grasp_messages(result: Result, stamp_ns: int, settings: GraspSettings) -> Iterator[Message]:
    """Yields the messages that are in metres, in `target_frame`."""
    head, grasps = header(stamp_ns, settings.target_frame), result.grasps
    detections = (_grasp(grasp, stamp_ns, settings) for grasp in grasps)
    yield "grasps", lambda: {"header": head, "detections": detections}
    if result.best_grasp:
        yield (
            "best_grasp",
            lambda: {"header": head, "pose": _link_pose(grasps[0], settings)},
        )
    yield "markers", lambda: {"markers": list(markers(head, result, settings.finger_length))}
    if result.is_map_news:
        yield "points", partial(_cloud, head, result.map)


def _detections(head: Fields, result: Result, box: Callable[[SceneObject], Fields]) -> Fields:
    detections = [
        {
            "header": head,
            "id": str(scene_object.id),
            "bbox": box(scene_object),
            "results": [
                {
                    "hypothesis": {
                        "class_id": scene_object.class_name,
                        "score": scene_object.score,
                    },
                    "pose": {"pose": NO_POSE},
                }
            ],
        }
        for scene_object in result.objects
    ]
    return {"header": head, "detections": detections}


def _box(x: float, y: float, size_x: float, size_y: float, angle: float = 0.0) -> Fields:
    centre = {"position": {"x": x, "y": y}, "theta": angle}
    return {"center": centre, "size_x": size_x, "size_y": size_y}


def _grasp_box(scene_object: SceneObject) -> Fields:
    grasp = scene_object.outline.grasp
    # A grasp has no extent along its fingers, but a box needs one to be drawn.
    return _box(*grasp.point, grasp.width, 1, grasp.angle)


def _upright_box(scene_object: SceneObject) -> Fields:
    left, top, width, height = scene_object.outline.box
    return _box(left + (width - 1) / 2, top + (height - 1) / 2, width, height)


def _link_pose(grasp: Grasp, settings: GraspSettings) -> Fields:
    """Returns the pose of the tool's link, which lies behind the fingertips or the cup's lip."""
    return grasp_pose(grasp, settings.offset_of(grasp.tool))


def _grasp(grasp: Grasp, stamp_ns: int, settings: GraspSettings) -> Fields:
    link = {"pose": _link_pose(grasp, settings), "covariance": grasp.covariance.ravel()}
    size = {"x": grasp.opening, "y": grasp.width, "z": 2 * grasp.depth}
    return {
        "header": header(stamp_ns - grasp.age_ns, settings.target_frame),
        "id": str(grasp.id),
        "results": [{"hypothesis": {"class_id": grasp.method, "score": grasp.score}, "pose": link}],
        "bbox": {"center": grasp_pose(grasp), "size": size},
    }


def _cloud(head: Fields, point_map: PointMap) -> Fields:
    rows = np.column_stack([point_map.points, point_map.sigmas]).astype("<f4")
    fields = [
        {"name": name, "offset": rows.itemsize * index, "datatype": _FLOAT32, "count": 1}
        for index, name in enumerate(_POINT_FIELDS)
    ]
    return {
        "header": head,
        "height": 1,
        "width": len(rows),
        "fields": fields,
        "point_step": rows.itemsize * len(fields),
        "row_step": rows.nbytes,
        "data": rows.ravel().view(np.uint8),
        "is_dense": True,
    }
