"""Objects as one window saw them. Lengths are metres, in a frame whose z points up."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.lens import Lens

_ANGLES = np.pi / 8 * np.arange(16)
# Level directions. The second half is opposite to the first.
DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])

# Around an object: for the fingers, the table, and the sweep through heights.
_MARGIN_FOCAL_LENGTHS = 0.14
# The cosine of the flattest ray that is of use.
_MIN_DESCENT = 0.3
_BLUR_FOCAL_LENGTHS = 0.003
_NAN = (float("nan"),) * 4

# Left, top, width and height.
Box = tuple[int, int, int, int]


def middle_of(reaches: Array) -> Array:
    """The x and y of a shape that goes so far in each of `DIRECTIONS`."""
    return np.asarray(DIRECTIONS @ reaches * (2 / len(reaches)))


@dataclass(frozen=True)
class Silhouette:
    """For each of `DIRECTIONS`, the plane through the camera that touches the object.

    Its slope is how far it goes that way for each metre down. It `is_seen` unless the edge of
    the picture, or the gripper, cuts the object there.
    """

    camera: Array
    slopes: Array
    is_seen: Array

    @cached_property
    def place(self) -> list[float]:
        """The camera's, for sums that are too small for numpy."""
        return list(self.camera.tolist())

    @cached_property
    def awkwardness(self) -> float:
        """Least for a whole view from straight above."""
        return float(self.slopes.max() + 1 - self.is_seen.mean())


class Shot:
    """A part of a picture, and the camera's 4x4 pose when it was taken."""

    def __init__(self, image: Array, pose: Array, box: Box, lens: Lens) -> None:
        margin = round(_MARGIN_FOCAL_LENGTHS * lens.focal_px)
        x, y, width, height = box
        left, top = max(x - margin, 0), max(y - margin, 0)
        self.region = np.s_[top : y + height + margin, left : x + width + margin]
        self.image = image[self.region].copy()
        self.pose, self.lens, self._corner = pose, lens, complex(left, top)

    @cached_property
    def _projection(self) -> Array:
        return cv2.invert(self.pose)[1][:3].astype(np.float32)

    @cached_property
    def smooth(self) -> Array:
        """Float32 grey."""
        grey: Array = self.image.astype(np.float32)
        grey = cv2.cvtColor(grey, cv2.COLOR_RGB2GRAY) if grey.ndim == 3 else grey
        return cv2.GaussianBlur(grey, (0, 0), _BLUR_FOCAL_LENGTHS * self.lens.focal_px)

    def places(self, points: Array) -> Array:
        """(A, B, 2): where (4, A, B) float32 points, as x, y, z and 1, lie in `image`."""
        seen = (self._projection @ points.reshape(4, -1)).reshape(3, *points.shape[1:])
        # As complex numbers, since numpy is slow along an axis of two.
        return np.asarray(
            (self.lens.pixels(seen).view(np.complex64) - self._corner).view(np.float32)
        )


def sample(image: Array, places: Array) -> Array:
    """Of a float32 image. NaN where a place is off it."""
    return cv2.remap(image, places, None, cv2.INTER_LINEAR, borderValue=_NAN)


@dataclass(frozen=True)
class View:
    """`labels` has every object's id, and this one's is `id`. `frame` is from the APS."""

    silhouette: Silhouette
    id: int
    labels: Shot
    frame: Shot | None
    # Of the whole sensor: where nothing can be seen.
    is_blind: Array

    @cached_property
    def own(self) -> Array:
        """Float32: 1 on the object, 0 off it and NaN where that is not known."""
        own: Array = (self.labels.image == self.id).astype(np.float32)
        own[self.is_blind[self.labels.region]] = np.nan
        return own

    @cached_property
    def others(self) -> Array:
        labels = self.labels.image
        return np.asarray(((labels != self.id) & (labels != 0)) * np.uint8(255))


@dataclass(frozen=True)
class Sight:
    """One window. `objects` has each id's box and score. `frame` is an APS image and its pose.

    `is_blind` marks pixels that show nothing of the scene, and `is_near_blind` adds their rim.
    """

    stamp_ns: int
    labels: Array
    objects: dict[int, tuple[Box, float]]
    pose: Array
    frame: tuple[Array, Array] | None
    lens: Lens
    is_blind: Array
    is_near_blind: Array

    def view(self, object_id: int, silhouette: Silhouette) -> View:
        box = self.objects[object_id][0]
        labels = Shot(self.labels, self.pose, box, self.lens)
        return View(silhouette, object_id, labels, self.frame_around(box), self.is_blind)

    def frame_around(self, box: Box) -> Shot | None:
        return Shot(*self.frame, box, self.lens) if self.frame else None

    def thumbnail(self, object_id: int) -> Array | None:
        """Of the frame in and just around the object's box."""
        if self.frame is None:
            return None
        x, y, width, height = self.objects[object_id][0]
        part = self.frame[0][max(y - 4, 0) : y + height + 4, max(x - 4, 0) : x + width + 4]
        return cv2.resize(cv2.resize(part, (20, 20)), (5, 5), interpolation=cv2.INTER_AREA)


def silhouettes(
    labels: Array, boxes: dict[int, Box], pose: Array, lens: Lens, is_near_blind: Array
) -> dict[int, Silhouette]:
    """Of the objects, by id, that the camera looks down on."""
    if not boxes:
        return {}
    outlines = []
    for each, (x, y, width, height) in boxes.items():
        mask = (labels[y : y + height, x : x + width] == each).view(np.uint8)
        parts, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(x, y))
        outlines.append(np.concatenate(parts))
    starts = np.cumsum([0, *map(len, outlines[:-1])])
    columns, rows = np.concatenate(outlines)[:, 0].T
    pixels = rows * labels.shape[1] + columns
    x, y, z = pose[:3, :3] @ lens.rays.reshape(-1, 3).take(pixels, axis=0).T
    descents = -z / np.sqrt(x * x + y * y + z * z)
    # An outline runs through its pixels' middles.
    slopes = DIRECTIONS.T @ (np.array([x, y]) / np.maximum(-z, 1e-3)) + 0.5 / lens.focal_px
    furthest = np.maximum.reduceat(slopes, starts, axis=1).T
    cut = np.maximum.reduceat(slopes - 99 * ~is_near_blind.take(pixels), starts, axis=1).T
    is_seen = furthest - cut > 2 / lens.focal_px
    looks_down = np.minimum.reduceat(descents, starts) > _MIN_DESCENT
    return {
        each: Silhouette(pose[:3, 3], furthest[index], is_seen[index])
        for index, each in enumerate(boxes)
        if looks_down.item(index)
    }
