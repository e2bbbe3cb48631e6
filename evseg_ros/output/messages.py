"""A result as ROS messages, for the nodes and for bags."""

from collections.abc import Callable, Iterator
from functools import partial

from evseg_ros.grasping.locator import Grasp
from evseg_ros.output.overlay import draw_overlay
from evseg_ros.pipeline import Result, SceneObject
from evseg_ros.sensor.definitions import Fields, header, image, pose
from evseg_ros.settings import GraspSettings

# A topic, and how to build its message should anyone want it.
Message = tuple[str, Callable[[], Fields]]

_BEST, _OTHER, _HELD, _IMPOSSIBLE = (0, 1, 0.2), (0.2, 0.6, 1), (0.6, 0.6, 0.6), (1, 0.2, 0.2)
_LINE_M, _TEXT_M = 0.004, 0.02
_FLICKER_NS = 10**8
_LIFETIME_S = 1
# From visualization_msgs/Marker.
_DELETE_ALL, _LINE_STRIP, _TEXT_VIEW_FACING = 3, 4, 9
_NO_POSE = {"orientation": {"w": 1.0}}


def pixel_messages(result: Result, stamp_ns: int) -> Iterator[Message]:
    """The overlay comes last."""
    head = header(stamp_ns, result.window.frame_id)
    yield "masks", lambda: image(head, result.masks, "mono16")
    for topic, box in (("centroids", _grasp_box), ("detections", _upright_box)):
        yield topic, partial(_detections, head, result, box)
    yield "overlay", lambda: image(head, draw_overlay(result), "bgr8")


def grasp_messages(result: Result, stamp_ns: int, settings: GraspSettings) -> Iterator[Message]:
    head, grasps = header(stamp_ns, settings.target_frame), result.grasps
    detections = (_grasp(each, stamp_ns, settings) for each in grasps)
    yield "grasps", lambda: {"header": head, "detections": detections}
    if result.best_grasp:
        yield "best_grasp", lambda: {"header": head, "pose": _pose(grasps[0], settings.tool_offset)}
    yield "markers", lambda: {"markers": list(_markers(head, grasps, settings.finger_length))}


def _detections(head: Fields, result: Result, box: Callable[[SceneObject], Fields]) -> Fields:
    detections = [
        {
            "header": head,
            "id": str(each.id),
            "bbox": box(each),
            "results": [
                {
                    "hypothesis": {"class_id": each.class_name, "score": each.score},
                    "pose": {"pose": _NO_POSE},
                }
            ],
        }
        for each in result.objects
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


def _grasp(grasp: Grasp, stamp_ns: int, settings: GraspSettings) -> Fields:
    link = {"pose": _pose(grasp, settings.tool_offset), "covariance": grasp.covariance.ravel()}
    size = {"x": grasp.opening, "y": grasp.width, "z": 2 * grasp.depth}
    return {
        "header": header(stamp_ns - grasp.age_ns, settings.target_frame),
        "id": str(grasp.id),
        "results": [{"hypothesis": {"class_id": grasp.method, "score": grasp.score}, "pose": link}],
        "bbox": {"center": _pose(grasp), "size": size},
    }


def _markers(head: Fields, grasps: tuple[Grasp, ...], finger_m: float) -> Iterator[Fields]:
    yield {"header": head, "action": _DELETE_ALL, "pose": _NO_POSE}
    for rank, grasp in enumerate(grasps):
        shade = _HELD if grasp.age_ns > _FLICKER_NS else _OTHER if rank else _BEST
        colour = dict(zip("rgba", (*(shade if grasp.score else _IMPOSSIBLE), 1), strict=True))
        common = {"header": head, "id": grasp.id, "color": colour, "lifetime": {"sec": _LIFETIME_S}}
        side, palm = grasp.opening / 2, -finger_m
        corners = [(-side, 0), (-side, palm), (0, palm), (0, 1.6 * palm)]
        corners += [(0, palm), (side, palm), (side, 0)]
        yield common | {
            "ns": "fingers",
            "type": _LINE_STRIP,
            "pose": _pose(grasp),
            "scale": {"x": _LINE_M},
            "points": [{"y": y, "z": z} for y, z in corners],
        }
        yield common | {
            "ns": "labels",
            "type": _TEXT_VIEW_FACING,
            "pose": _pose(grasp, 2 * finger_m),
            "scale": {"z": _TEXT_M},
            "text": f"{grasp.id}:{grasp.score:.2f}",
        }


def _pose(grasp: Grasp, back_m: float = 0.0) -> Fields:
    place = (grasp.pose[:3, 3] - back_m * grasp.pose[:3, 2]).tolist()
    return dict(zip(("position", "orientation"), pose(place, grasp.orientation), strict=True))
