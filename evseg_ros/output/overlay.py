"""Draws a result over what the camera saw."""

import colorsys

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.inputs import display_frame
from evseg_ros.pipeline import Result, SceneObject
from evseg_ros.windows.window import Window

_OFF_BGR, _ON_BGR = (255, 140, 60), (90, 130, 255)
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)
_BEST_BGR, _IMPOSSIBLE_BGR = (50, 255, 0), (40, 40, 255)
_GOLDEN_RATIO = 0.618034
_FINGER_PX = 4
# The map's points are shaded from blue at the table to red at the first of these heights. Points
# below the second are not drawn.
_RED_HEIGHT_M, _MIN_DRAWN_HEIGHT_M = 0.15, 0.008
_MAX_POINTS = 5000


def draw_overlay(result: Result, scale: int = 1, *, with_grasps: bool = True) -> Array:
    """Returns the overlay as a BGR uint8 picture, at `scale` times the sensor's size."""
    canvas = cv2.resize(_background(result.window), None, fx=scale, fy=scale)
    for scene_object in result.objects:
        left, top, width, height = scene_object.outline.box
        mask = (result.masks[top : top + height, left : left + width] == scene_object.id).view(
            np.uint8
        )
        mask = cv2.resize(mask, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
        patch = canvas[top * scale :, left * scale :][: len(mask), : mask.shape[1]]
        colour = colour_of(scene_object.id)
        cv2.copyTo(cv2.add(patch // 2, (*(part / 2 for part in colour), 0)), mask, patch)
        contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(patch, contours, -1, colour)
    if with_grasps:
        _draw_map(canvas, result, scale)
    grasps = {grasp.id: grasp for grasp in result.grasps} if with_grasps else {}
    for scene_object in result.objects:
        middle = _scaled(np.array(scene_object.outline.grasp.point), scale)
        x, y = np.rint(middle).astype(int).tolist()
        grasp = grasps.get(scene_object.id)
        label = f"{scene_object.id} {scene_object.class_name}".strip()
        if grasp and not grasp.score:
            cv2.drawMarker(canvas, (x, y), _IMPOSSIBLE_BGR, cv2.MARKER_TILTED_CROSS, 9 * scale, 2)
        elif grasp and grasp.fingers_px is not None:
            is_best = result.best_grasp is not None and result.best_grasp.id == scene_object.id
            label += " best" * is_best
            fingers = _scaled(grasp.fingers_px, scale)
            _draw_fingers(canvas, fingers, scale, _BEST_BGR if is_best else _WHITE, 1 + is_best)
        elif with_grasps:
            _draw_fingers(canvas, _scaled(_fingers_on_mask(scene_object), scale), scale, _WHITE, 1)
            cv2.circle(canvas, (x, y), 1 + scale, _WHITE, -1, cv2.LINE_AA)
        write_on(canvas, label, (x + 5 * with_grasps, y - 5 * with_grasps))
    if result.stale:
        write_on(canvas, "stale: no frames and no motion", (6, 16))
    if with_grasps and (best := result.best_grasp):
        x_m, y_m, z_m = best.pose[:3, 3]
        text = f"best: {x_m:.3f} {y_m:.3f} {z_m:.3f} m, {1000 * best.width:.0f} mm wide"
        write_on(canvas, text, (6, len(canvas) - 8))
    return canvas


def _draw_map(canvas: Array, result: Result, scale: int) -> None:
    """Draws the map's points that stand above the table.

    Nothing is drawn until the camera rests, because only then does a result have the camera's view.
    """
    checks, table = result.situation.checks, result.map.table
    if not checks or table is None:
        return
    to_target = result.situation.to_target
    points, corners = (
        (p - to_target[:3, 3]) @ to_target[:3, :3] for p in (result.map.points, table)
    )
    heights_m = points[:, 2] - corners[:, 2].mean()
    raised = np.flatnonzero(heights_m > _MIN_DRAWN_HEIGHT_M)
    raised = raised[:: len(raised) // _MAX_POINTS + 1]
    if not len(raised):
        return
    pixels = checks.view.pixels(points[raised].T[:, None].astype(np.float32))[0]
    x, y = np.rint(_scaled(pixels, scale) - (scale - 1) / 2).astype(int).T
    shades = (255 * heights_m[raised] / _RED_HEIGHT_M).clip(0, 255).astype(np.uint8)
    colours = cv2.applyColorMap(shades[None], cv2.COLORMAP_TURBO)[0]
    height, width = canvas.shape[:2]
    is_inside = (x >= 0) & (x <= width - scale) & (y >= 0) & (y <= height - scale)
    for down, right in np.ndindex(scale, scale):
        canvas[y[is_inside] + down, x[is_inside] + right] = colours[is_inside]


def _background(window: Window) -> Array:
    """Returns the window's frame as BGR, tinted wherever the window has events."""
    if window.frame is None:
        canvas: Array = np.full((*window.size.shape, 3), 40, np.uint8)
    else:
        # A dim frame stays somewhat dim, so that darkness shows.
        brightness = min(1.0, 0.3 + 5 * float(window.frame.image[::8, ::8].mean()) / 65_535)
        image = cv2.convertScaleAbs(display_frame(window.frame), alpha=220 * brightness)
        canvas = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_RGB2BGR)
    dimmed = cv2.convertScaleAbs(canvas, alpha=0.6)
    for counts, colour in zip(window.event_frame, (_OFF_BGR, _ON_BGR), strict=True):
        tinted = cv2.add(dimmed, (*(0.4 * part for part in colour), 0))
        cv2.copyTo(tinted, (counts > 0).view(np.uint8), canvas)
    return canvas


def colour_of(object_id: int) -> tuple[float, ...]:
    """Returns a BGR colour for an id. Consecutive ids get very different hues."""
    return tuple(255 * part for part in colorsys.hsv_to_rgb(object_id * _GOLDEN_RATIO % 1, 0.8, 1))


def _scaled(pixels: Array, scale: int) -> Array:
    return (pixels + 0.5) * scale - 0.5


def _fingers_on_mask(scene_object: SceneObject) -> Array:
    grasp = scene_object.outline.grasp
    outwards = grasp.width / 2 * np.array([np.cos(grasp.angle), np.sin(grasp.angle)])
    return np.asarray(grasp.point + np.array([-outwards, outwards]))


def _draw_fingers(
    canvas: Array, tips: Array, scale: int, colour: tuple[int, ...], thickness: int
) -> None:
    closing = tips[1] - tips[0]
    finger = np.array([-closing[1], closing[0]]) * _FINGER_PX * scale / (np.hypot(*closing) + 1e-9)
    across = np.stack([tips - finger, tips + finger], axis=1)
    lines = np.rint(np.vstack([tips[None], across])).astype(np.int32)
    cv2.polylines(canvas, list(lines), False, colour, thickness, cv2.LINE_AA)


def write_on(canvas: Array, text: str, origin: tuple[int, int]) -> None:
    """Draws white text with a black shadow, which can be read on any background."""
    for (x, y), colour in (((origin[0] + 1, origin[1] + 1), _BLACK), (origin, _WHITE)):
        cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)
