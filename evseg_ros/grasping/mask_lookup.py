"""Looks up which mask shows a point of the world."""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cameras import FOCAL, true_poses
from evseg_ros.mapping.keyframes import Exposure, Trajectory
from evseg_ros.mapping.lens import Lens


class MaskLookup(NamedTuple):
    """One window's masks, and the camera that saw them."""

    labels: Array
    lens: Lens
    pose: Array
    focal_scale: float

    @classmethod
    def of(
        cls, labels: Exposure, lens: Lens, trajectory: Trajectory, errors: Array
    ) -> "MaskLookup":
        """Corrects the camera by the rig's `errors`, as a map has fitted them."""
        pose = true_poses(trajectory, np.array([labels.stamp_ns]), errors)[0]
        return cls(labels.image, lens, pose, 1 + errors[FOCAL].item())

    def in_camera(self, points: Array) -> Array:
        """Converts (3, A, B) float32 points of the world to the form that `Lens.pixels` takes."""
        to_camera = self.pose[:3, :3].T * [[self.focal_scale], [self.focal_scale], [1]]
        offsets = points.reshape(3, -1) - self.pose[:3, 3:].astype(np.float32)
        return np.asarray(to_camera.astype(np.float32) @ offsets).reshape(points.shape)

    def pixels(self, points: Array) -> Array:
        """Returns (A, B, 2) pixels for (3, A, B) float32 points of the world."""
        return self.lens.pixels(self.in_camera(points))

    def read(self, pixels: Array) -> tuple[Array, Array]:
        """Returns the ids at (A, B, 2) pixels, and which of the pixels lie in the picture."""
        # Negative pixels wrap around, and so fail the same comparison as those past the far border.
        places = np.rint(pixels).astype(np.int32).view(np.uint32)
        u, v, (height, width) = places[..., 0], places[..., 1], self.labels.shape
        is_inside = (u < width) & (v < height)
        return self.labels.take(v * np.uint32(width) + u, mode="clip") * is_inside, is_inside
