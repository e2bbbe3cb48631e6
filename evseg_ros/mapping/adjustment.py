"""Bundle adjustment of the rig's errors, and bounds on what it leaves uncorrected.

A scan shows some errors well, such as the clock's, and others not at all, such as the focal
length's while the wrist does not turn. Those keep their full tolerance in the bounds.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cameras import (
    DELAY,
    FOCAL,
    JITTER,
    POSITION,
    ROTATION,
    VELOCITY,
    Cameras,
    homogeneous,
)
from evseg_ros.mapping.features import FeatureTracks
from evseg_ros.mapping.quick import median
from evseg_ros.settings import GraspSettings

_GROUPS = DELAY, ROTATION, POSITION, FOCAL
_STEP = 1e-5
_ITERATIONS = 5
_FIRST_JITTER_PX, _LEAST_JITTER_PX = 0.2, 0.03
_FREE_SPEED_M_S, _STILL_M_S = 0.05, 1e-7
# Errors of matches are correlated between keyframes, so the fit's own variance is too small.
_VARIANCE_INFLATION = 4.0
_SIGMAS = 3.0


def tolerances_of(settings: GraspSettings) -> Array:
    """One for each of the rig's own errors."""
    values = np.zeros(VELOCITY.start)
    values[DELAY], values[FOCAL] = settings.time_tolerance, settings.focal_tolerance
    values[ROTATION] = np.radians(settings.mount_angle_tolerance)
    values[POSITION] = settings.mount_tolerance
    return np.maximum(values, 1e-6)


@dataclass(frozen=True)
class Evidence:
    """What the pictures say about the errors, in information form, with no prior in it.

    `jitter_px` is how far single pictures stray from the fitted path.
    """

    information: Array
    vector: Array
    tolerances: Array
    jitter_px: float = _FIRST_JITTER_PX

    def solve(self, tolerances: Array, speed_m_s: float) -> tuple[Array, Array, Array]:
        """Returns the errors, their covariance, and the prior's information for each."""
        sigmas = np.full(len(self.vector), self.jitter_px)
        sigmas[: VELOCITY.start], sigmas[VELOCITY] = tolerances / 2, speed_m_s
        scale = np.outer(sigmas, sigmas)
        covariance = np.linalg.inv(self.information * scale + np.eye(len(sigmas))) * scale
        return covariance @ self.vector, covariance, sigmas**-2

    def with_measurement(self, jacobian: Array, values: Array, covariance: Array) -> "Evidence":
        """Adds that `jacobian @ errors` was measured to be `values`."""
        weighted = jacobian.T @ np.linalg.inv(covariance)
        information = self.information + weighted @ jacobian
        return replace(self, information=information, vector=self.vector + weighted @ values)

    @cached_property
    def still(self) -> tuple[Array, Array, Array]:
        """The solution for a scene that stands still."""
        return self.solve(self.tolerances, _STILL_M_S)

    def velocity(self) -> tuple[Array, Array]:
        """The whole scene's, and its covariance."""
        errors, covariance, _ = self.solve(self.tolerances, _FREE_SPEED_M_S)
        return errors[VELOCITY], covariance[VELOCITY, VELOCITY]

    def blames_motion(self) -> bool:
        """Says whether a moving scene explains the pictures better than a very bad rig does."""
        priors = (self.tolerances, _FREE_SPEED_M_S), (self._wide_tolerances, _STILL_M_S)
        likelihoods = []
        for errors, covariance, prior in (self.solve(*given) for given in priors):
            _, log_shrinkage = np.linalg.slogdet(covariance * np.sqrt(np.outer(prior, prior)))
            likelihoods.append(errors @ self.vector + log_shrinkage)
        return bool(likelihoods[0] > likelihoods[1])

    @property
    def _wide_tolerances(self) -> Array:
        return np.asarray(6 * np.maximum(self.tolerances, tolerances_of(GraspSettings())))

    def beyond_tolerance(self) -> list[tuple[slice, Array]]:
        """Lists the groups of errors that are surely over their tolerance, the worst first."""
        errors, covariance, _ = self.solve(self._wide_tolerances, _STILL_M_S)
        excesses = []
        for group in _GROUPS:
            size = float(np.linalg.norm(errors[group])) + 1e-12
            sigma = np.sqrt(errors[group] @ covariance[group, group] @ errors[group]) / size
            excesses.append((size - _SIGMAS * sigma) / self.tolerances[group.start])
        worst = sorted(zip(excesses, range(len(_GROUPS)), strict=True), reverse=True)
        return [(_GROUPS[n], errors[_GROUPS[n]]) for excess, n in worst if excess > 1.3]

    def covariance(self, gradients: Array) -> Array:
        """The covariance of three quantities with these (3, errors) gradients."""
        return np.asarray(gradients @ self.still[1] @ gradients.T)

    def bound(self, gradients: Array) -> Array:
        """The most that quantities with these (..., errors) gradients are still off by.

        It holds if every error is at its tolerance at once, each in its worst direction.
        """
        _, covariance, prior = self.still
        spread = gradients @ covariance
        uncorrected = spread * prior
        bound = sum(
            np.linalg.norm(uncorrected[..., group], axis=-1) * self.tolerances[group.start]
            for group in _GROUPS
        )
        from_rig = (uncorrected * spread)[..., : VELOCITY.start].sum(axis=-1)
        variance = (gradients * spread).sum(axis=-1) - from_rig
        return np.asarray(bound + 2 * np.sqrt(variance.clip(0)))


def no_evidence(cameras: Cameras, settings: GraspSettings) -> Evidence:
    count = len(cameras.no_errors)
    return Evidence(np.zeros((count, count)), np.zeros(count), tolerances_of(settings))


def adjust(
    cameras: Cameras, tracks: FeatureTracks, inverse_depths: Array, settings: GraspSettings
) -> tuple[Evidence, Array]:
    """Takes Gauss-Newton steps with Cauchy weights, and also returns the corners' inverse depths.

    The scene is free to move in the fit, so that its motion shows.
    """
    evidence, errors = no_evidence(cameras, settings), cameras.no_errors
    pixels = homogeneous(tracks.pixels)
    # Rows are the matches' two coordinates in each keyframe, for one corner after another.
    shape = len(inverse_depths), -1

    def whitened(shifts: Array) -> Array:
        """From (P, K, 2, N) to (N, 2K, P)."""
        by_corner = shifts.transpose(3, 2, 1, 0).reshape(len(inverse_depths), 2, -1)
        return np.asarray(tracks.whitening @ by_corner).reshape(*shape, len(shifts))

    for iteration in range(_ITERATIONS if tracks.is_found.any() else 0):
        places, by_errors, by_depth = _linearise(cameras, errors, pixels, inverse_depths)
        columns = whitened(np.concatenate([by_errors, [by_depth, tracks.matches - places]]))
        jacobian, lever, misses = columns[..., :-2], columns[..., -2], columns[..., -1]
        weights = np.tile(tracks.is_found.T, 2).astype(float)
        # Depths start far from the truth, so a miss is judged by what a new depth would leave.
        left = misses - lever * _along(lever, weights, misses[..., None])
        squares = (left**2).reshape(len(left), 2, -1).sum(axis=1)
        variance = max(1.0, median(squares[tracks.is_found.T]) / 1.4)
        per_corner = (squares * tracks.is_found.T).mean(axis=1, keepdims=True)
        weights /= np.tile(1 + (squares + per_corner) / (6 * variance), 2) ** 2
        weights /= variance * _VARIANCE_INFLATION

        depth_by_errors = _along(lever, weights, jacobian)
        reduced = (jacobian - lever[..., None] * depth_by_errors[:, None]).reshape(-1, len(errors))
        weighted = reduced.T * weights.ravel()
        information = weighted @ reduced
        vector = weighted @ misses.ravel() + information @ errors
        evidence = replace(evidence, information=information, vector=vector)
        solved, covariance, _ = evidence.solve(evidence.tolerances, _FREE_SPEED_M_S)
        change = _along(lever, weights, misses[..., None])[:, 0] - depth_by_errors @ (
            solved - errors
        )
        inverse_depths, errors = (inverse_depths + change).clip(0.05, 20), solved
        if iteration:
            evidence = replace(evidence, jitter_px=_jitter_px(evidence, errors, covariance))
    return evidence, inverse_depths


def displacement_field(cameras: Cameras, errors: Array, heights: tuple[float, float]) -> Array:
    """Returns (3, 4, errors): how the map's point x, y, z, 1 moves as each error grows.

    Errors of the rig move the whole map nearly affinely, so a few probes determine this.
    """
    corners = product(*(centre * np.array([0.3, 1, 1.7]) for centre in cameras.matrix[:2, 2]))
    pixels = homogeneous(np.tile(list(corners), (2, 1)))
    views = cameras.views(errors)
    inverse_depths = views.inverse_depths(pixels, np.repeat(heights, len(pixels.T) // 2))
    inverse_depths = inverse_depths.clip(0.2)
    _, by_errors, by_depth = _linearise(cameras, errors, pixels, inverse_depths)
    lever = (by_depth**2).sum(axis=(0, 1))
    nudged = cameras.views(errors + _STEP * np.eye(len(errors)))
    if lever.min() > 1:
        # The matches stay where they are, so the depths make up for the errors.
        changes = -(by_errors * by_depth).sum(axis=(1, 2)) / lever
        moved = nudged.points(pixels, (inverse_depths + _STEP * changes)[:, None])
    else:
        # With no parallax, the heights are the user's.
        rays = nudged.rays @ pixels
        drops = views.points(pixels, inverse_depths)[2] - nudged.origin[:, 2:]
        moved = nudged.origin[..., None] + rays * (drops / rays[:, 2])[:, None]
    points = views.points(pixels, inverse_depths)
    fitted = (moved - points) / _STEP @ np.linalg.pinv(np.vstack([points, pixels[2]]))
    return np.asarray(fitted.transpose(1, 2, 0))


def _linearise(
    cameras: Cameras, errors: Array, pixels: Array, inverse_depths: Array
) -> tuple[Array, Array, Array]:
    """Returns (K, 2, N) projections, and their derivatives by each error and by inverse depth."""
    nudges = np.eye(len(errors) + 2, len(errors))
    depths = np.tile(inverse_depths, (len(nudges), 1))
    depths[-2] += _STEP
    places = cameras.views(errors + _STEP * nudges).project(pixels, depths[:, None, None])
    slopes = (places[:-1] - places[-1]) / _STEP
    return places[-1], slopes[:-1], slopes[-1]


def _along(lever: Array, weights: Array, columns: Array) -> Array:
    """Returns (N, P): the change of each corner's inverse depth that best explains each column."""
    weighted = (lever * weights)[:, None]
    return np.asarray((weighted @ columns / (weighted @ lever[..., None] + 1e-9))[:, 0])


def _jitter_px(evidence: Evidence, errors: Array, covariance: Array) -> float:
    """MacKay's update: the shifts' size, over how many of them the data determine."""
    determined = (1 - np.diag(covariance)[JITTER] / evidence.jitter_px**2).sum()
    variance = (errors[JITTER] @ errors[JITTER] + _LEAST_JITTER_PX**2) / (determined + 1)
    return max(_LEAST_JITTER_PX, float(np.sqrt(variance)))
