"""Each object's lasting shape, and where that should be in the next window.

A mask that is redrawn from the last one, 40 times a second, slowly loses its form. So each object
also has a template that changes slowly and moves as one piece. The network is shown it, and
decides how far to trust it. It is also where a hidden object is looked for.
"""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Size
from evseg_ros.tracking.flow_fits import (
    fit_steps,
    flow_points,
    inverses,
    move,
    rigid_part,
    scene_steps,
    shift,
)

# Lengths are in cells of a mask, which are 4 pixels wide.
_MIN_OWN_SPEED = 0.15
_SPEED_WINDOWS = 15
_EDGE_GAIN = 0.7
_LEARN_EVERY_WINDOWS = 3
_LEARNING_RATE = 0.08
# A partly covered shape learns at this share of the rate, as it may really have become smaller.
_HIDDEN_RATE_SHARE = 0.15
WHOLE_SHARE = 0.8
_PER_OBJECT = (
    *("expected", "visible", "blind_travel"),
    *("_templates", "_poses", "_expected_poses", "_own_velocities"),
)


class ShapePriors:
    """The shapes of K objects. `expected` has them at their next places, as (K, h, w).

    `visible` is the share of each that the last masks covered. `blind_travel` is how far each has
    been moved by prediction alone since it was last seen whole.
    """

    def __init__(self, size: Size) -> None:
        self.expected = np.zeros((0, *size.shape), np.float32)
        self.visible, self.blind_travel = np.zeros((2, 0))
        self._size, self._windows = size, 0
        self._scene_steps = np.zeros((3, 3))
        self._templates = self.expected.copy()
        # These take a template into the picture: now, and as `expected` has it.
        self._poses, self._expected_poses = np.zeros((2, 0, 3, 3))
        # These are relative to the scene, and from the last windows that showed the whole object.
        self._own_velocities = np.zeros((0, _SPEED_WINDOWS, 2))

    def append(self) -> None:
        """Adds an empty shape, for `draw` to fill."""
        for name in _PER_OBJECT:
            setattr(self, name, one_more(getattr(self, name)))
        self._poses[-1] = self._expected_poses[-1] = np.eye(3)

    def delete(self, index: int) -> None:
        for name in _PER_OBJECT:
            setattr(self, name, np.delete(getattr(self, name), index, 0))

    def draw(self, index: int, mask: Array) -> None:
        """Starts anew from this mask, which is for the window just seen."""
        step = self._expected_poses[index] @ np.linalg.inv(self._poses[index])
        x, y, width, height = cv2.boundingRect((mask > 0.3).view(np.uint8))
        # In the middle of its template, an object that is entering the view has room to grow.
        pose = shift((np.array([2 * x + width, 2 * y + height]) - self._size) // 2)
        self._templates[index] = move(mask, np.linalg.inv(pose))
        self._poses[index], self._expected_poses[index] = pose, step @ pose
        self.expected[index], self.visible[index] = move(mask, step), 1
        self.blind_travel[index] = 0

    def update(self, masks: Array, flow: Array) -> None:
        """Takes in a window's (K, h, w) masks, and its flow in the cells of those masks."""
        if len(masks) == 0:
            return
        shared = _areas(np.minimum(masks, self.expected))
        areas, expected_areas = _areas(masks), _areas(self.expected) + 0.1
        self.visible = shared / expected_areas
        unexpected = (areas - shared) / (np.maximum(areas, expected_areas) + 1)
        steps = self._steps(masks, flow, trust=((self.visible + unexpected - 0.5) / 0.3).clip(0, 1))
        poses = steps @ self._poses
        self._poses = self._align_edges(masks, poses @ inverses(self._expected_poses)) @ poses
        self._windows += 1
        if self._windows % _LEARN_EVERY_WINDOWS == 0:
            self._learn(masks, unexpected)
        self._expected_poses = steps @ self._poses
        for template, pose, out in zip(
            self._templates, self._expected_poses, self.expected, strict=True
        ):
            cv2.warpAffine(template, pose[:2], self._size, out)

    def _steps(self, masks: Array, flow: Array, trust: Array) -> Array:
        """Returns (K, 3, 3) motions. The flow near an occluder is not trusted to be an object's."""
        weights = (masks[:, ::2, ::2] * masks[:, 1::2, 1::2]).reshape(len(masks), -1)
        scene = self._scene_steps = scene_steps(flow, trust @ weights, self._scene_steps)
        points = flow_points(flow)
        beyond_scene = -flow.reshape(-1, 2) - points @ scene[:2, :2].T - scene[:2, 2]
        own, velocities = fit_steps(points, beyond_scene, weights)
        is_trusted = trust == 1
        self._own_velocities[is_trusted, self._windows % _SPEED_WINDOWS] = velocities[is_trusted]
        self.blind_travel[is_trusted] = 0
        steps = own + scene
        if not is_trusted.all():
            velocities = np.median(self._own_velocities, axis=1)
            velocities *= np.linalg.norm(velocities, axis=1, keepdims=True) > _MIN_OWN_SPEED
            centres = self._poses @ (self._size.width / 2, self._size.height / 2, 1)
            guesses = rigid_part(scene, centres[:, :2])
            guesses[:, :2, 2] += velocities
            self.blind_travel += (1 - trust) * np.linalg.norm(
                guesses @ centres[..., None], axis=(1, 2)
            )
            steps += (1 - trust[:, None, None]) * (guesses - steps)
        # The steps are given where they end.
        return inverses(np.eye(3) - steps)

    def _align_edges(self, masks: Array, already: Array) -> Array:
        """Returns (K, 3, 3) motions that fit each shape to its mask, after how it `already` moved.

        Only edges that the two have in common count, so a missing part does not drag it along.
        """
        width, area = self._size.width, self._size.width * self._size.height
        is_edge = np.abs(self.expected - np.float32(0.5)) < 0.42
        is_edge[:, [0, -1]] = is_edge[:, :, [0, -1]] = False
        cells = np.flatnonzero(is_edge)
        owners, points = cells // area, np.column_stack([cells % width, cells % area // width])
        wanted, seen = (
            np.column_stack(
                [plane.take(cells + step) - plane.take(cells - step) for step in (1, width)]
            )
            / 2
            for plane in (self.expected, masks)
        )
        slopes, agreement = (wanted + seen) / 2, (4 * (wanted * seen).sum(axis=1)).clip(0, 1)
        moved = (already[owners, :2, :2] @ points[..., None])[..., 0] + already[owners, :2, 2]
        errors = self.expected.take(cells) - masks.take(cells) - (slopes * (moved - points)).sum(1)
        votes = slopes * (errors / ((slopes**2).sum(axis=1) + 0.03))[:, None]
        weights = (owners == np.arange(len(masks))[:, None]) * agreement
        gains = _EDGE_GAIN * ((self.visible - 0.25) / 0.4).clip(0, 1)[:, None, None]
        return np.asarray(gains * fit_steps(points, votes.clip(-1, 1), weights)[0] + np.eye(3))

    def _learn(self, masks: Array, unexpected: Array) -> None:
        """Blends the masks into the shapes, and quickly where a bending object has outgrown one."""
        shares = np.where(self.visible > WHOLE_SHARE, 1, _HIDDEN_RATE_SHARE * (self.visible > 0.2))
        rates = (_LEARNING_RATE * shares + _LEARN_EVERY_WINDOWS * unexpected**2).clip(0, 1)
        for template, pose, mask, rate in zip(
            self._templates, self._poses, masks, rates, strict=True
        ):
            # What is outside the picture stays as it was.
            seen = cv2.warpAffine(
                mask,
                pose[:2],
                self._size,
                template.copy(),
                cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                cv2.BORDER_TRANSPARENT,
            )
            cv2.accumulateWeighted(seen, template, rate)
        # A pose that has crept far from a rigid one starts anew, before it can collapse.
        stretches = np.linalg.svd(self._poses[:, :2, :2], compute_uv=False)
        for index in np.flatnonzero(np.abs(np.log(stretches)).max(axis=1) > 0.6):
            self.draw(int(index), move(self._templates[index], self._poses[index]))


def one_more(planes: Array) -> Array:
    """Returns the planes with a plane of zeros appended."""
    return np.concatenate([planes, np.zeros((1, *planes.shape[1:]), planes.dtype)])


def _areas(masks: Array) -> Array:
    return np.asarray(masks.reshape(len(masks), -1).sum(axis=1))
