"""Computes where each keyframe's camera was, given the errors of the rig.

The errors form one vector, which the slices below lay out. `Cameras.views` accepts any number of
leading axes on that vector, so that all derivatives come from a single call.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.keyframes import Trajectory

# The scene is taken to lie this far from the camera until it has been measured.
USUAL_DISTANCE_M = 0.6
# A ray is mapped only if it falls by this much for each unit along the optical axis.
MIN_DESCENT = 0.3

# The delay is how late the camera's stamps are, in seconds.
DELAY = slice(0, 1)
# These are the camera's rotation vector and position, in the frame that TF gives for it.
ROTATION, POSITION = slice(1, 4), slice(4, 7)
# The focal length is longer than calibrated by this share.
FOCAL = slice(7, 8)
# The whole scene moves with this velocity along x and y, in m/s.
VELOCITY = slice(8, 10)
# The arm's shaking shifts each keyframe's picture by two of these values, in pixels.
JITTER = slice(10, None)

# A product with this turns a vector into the matrix of its cross product.
_CROSS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)


class PosedViews(NamedTuple):
    """The geometry of K pictures, one of which is the reference.

    The reference's pixels are (3, N) columns u, v, 1. Its pixel p at inverse depth r lies at
    `origin + rays @ p / r` in the world. In picture k, that point lies at `homographies[k] @ p + r
    * epipoles[k]`.
    """

    origin: Array
    rays: Array
    homographies: Array
    epipoles: Array

    def points(self, pixels: Array, inverse_depths: Array) -> Array:
        """Returns (3, N) points in the world."""
        return np.asarray(self.origin[..., None] + self.rays @ (pixels / inverse_depths))

    def project(self, pixels: Array, inverse_depths: Array) -> Array:
        """Returns the (K, 2, N) pixels at which the K pictures show these points."""
        # One product of large matrices is quicker than a product for each picture.
        seen = (self.homographies.reshape(-1, 3) @ pixels).reshape(*self.epipoles.shape, -1)
        seen += self.epipoles[..., None] * inverse_depths
        return np.asarray(seen[..., :2, :] / seen[..., 2:, :])

    def inverse_depths(self, pixels: Array, heights: Array | float) -> Array:
        """Returns the inverse depths at which the pixels' rays reach these heights."""
        return np.asarray(self.rays[2] @ pixels / (heights - self.origin[2]))

    def at_height(self, pixels: Array, heights: Array | float) -> Array:
        """Returns the (3, N) points at which the pixels' rays reach these heights."""
        return self.points(pixels, self.inverse_depths(pixels, heights))

    @property
    def origins(self) -> Array:
        """The (K, 3) positions of the pictures' cameras."""
        moves = self.rays @ np.linalg.solve(self.homographies, self.epipoles[..., None])
        return np.asarray(self.origin - moves[..., 0])

    def shrunk(self, factor: int) -> "PosedViews":
        """Returns the same views for pictures that are smaller by this factor."""
        grow, shrink = (np.diag([scale, scale, 1.0]) for scale in (factor, 1 / factor))
        homographies = shrink @ self.homographies @ grow
        return PosedViews(self.origin, self.rays @ grow, homographies, self.epipoles @ shrink)

    def pixels_of(self, points: Array) -> Array:
        """Returns the reference's (2, ...) pixels for (3, ...) points in the world."""
        seen = np.linalg.inv(self.rays) @ (points.reshape(3, -1) - self.origin[:, None])
        return np.asarray(seen[:2] / np.maximum(seen[2], 1e-6)).reshape(2, *points.shape[1:])

    def through_plane(self, height: float) -> Array:
        """Returns (K, 3, 3) homographies from the reference, for a level plane."""
        plane = self.rays[2] / (height - self.origin[2])
        return np.asarray(self.homographies + self.epipoles[:, :, None] * plane)


@dataclass(frozen=True)
class Cameras:
    """The pictures with these stamps, from a pinhole camera with this intrinsic matrix.

    `reference` is the index of the reference picture.
    """

    trajectory: Trajectory
    stamps_ns: Array
    reference: int
    matrix: Array

    @property
    def no_errors(self) -> Array:
        return np.zeros(JITTER.start + 2 * len(self.stamps_ns))

    @property
    def times_s(self) -> Array:
        return np.asarray((self.stamps_ns - self.stamps_ns[self.reference]) / 1e9)

    def views(self, errors: Array) -> PosedViews:
        poses = true_poses(self.trajectory, self.stamps_ns, errors)
        # A scene that moves looks as if the camera moved the other way.
        poses[..., :2, 3] -= errors[..., None, VELOCITY] * self.times_s[:, None]
        matrices = np.broadcast_to(self.matrix, (*poses.shape[:-2], 3, 3)).copy()
        matrices[..., :2, :2] *= 1 + errors[..., FOCAL, None, None]
        matrices[..., :2, 2] += errors[..., JITTER].reshape(*errors.shape[:-1], -1, 2)
        to_pixels = matrices @ poses[..., :3, :3].swapaxes(-1, -2)
        rays = np.linalg.inv(to_pixels[..., self.reference, :, :])
        origin = poses[..., self.reference, :3, 3]
        epipoles = to_pixels @ (origin[..., None, :] - poses[..., :3, 3])[..., None]
        return PosedViews(origin, rays, to_pixels @ rays[..., None, :, :], epipoles[..., 0])


def true_poses(trajectory: Trajectory, stamps_ns: Array, errors: Array) -> Array:
    """Returns the camera's (K, 4, 4) poses at K stamps, corrected for the rig's errors."""
    cross_matrix = (errors[..., ROTATION] @ _CROSS).reshape(*errors.shape[:-1], 3, 3)
    mount = np.zeros((*errors.shape[:-1], 1, 4, 4))
    # Two terms of the exponential's series are exact enough for a few degrees.
    mount[..., 0, :3, :3] = cross_matrix + cross_matrix @ cross_matrix / 2
    mount[..., 0, :3, 3] = errors[..., POSITION]
    return np.asarray(trajectory.at(stamps_ns, -errors[..., DELAY]) @ (mount + np.eye(4)))


def read_pixels(image: Array, pixels: Array) -> Array:
    """Returns the values nearest to (2, ...) pixels, and zero for those outside the image."""
    u, v = np.rint(pixels).astype(int)
    is_inside = (u >= 0) & (u < image.shape[1]) & (v >= 0) & (v < image.shape[0])
    return np.asarray(image[v * is_inside, u * is_inside] * is_inside)


def homogeneous(pixels: Array) -> Array:
    """Converts (N, 2) pixels to (3, N) columns."""
    columns = np.ones((3, len(pixels)))
    columns[:2] = pixels.T
    return columns
