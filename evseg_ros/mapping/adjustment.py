"""Fits the rig's errors by bundle adjustment, and bounds what the fit leaves uncorrected.

A scan shows some errors well, such as the clock's. It does not show others at all, such as the
focal length's while the wrist does not turn. Those keep their full tolerance in the bounds.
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


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    iterations: int = 5
    # The jitter's standard deviation starts at the first value, and stays above the second.
    initial_jitter_px: float = 0.2
    min_jitter_px: float = 0.03
    # The prior of the scene's velocity has this standard deviation if the scene is free to move.
    free_speed_m_s: float = 0.05
    # The errors of matches are correlated between keyframes, so the fit's variance is multiplied by
    # this factor.
    variance_inflation: float = 4.0
    # An error is beyond its tolerance if it lies this many standard deviations over that multiple
    # of the tolerance.
    excess_sigmas: float = 3.0
    excess_factor: float = 1.3
    # A very bad rig is taken to have tolerances that are this many times as wide.
    bad_rig_factor: float = 6


TUNING = Tuning()
_GROUPS = DELAY, ROTATION, POSITION, FOCAL
# Derivatives are finite differences over this step.
_STEP = 1e-5
# A prior this narrow holds the scene's velocity at zero.
_STILL_M_S = 1e-7


def tolerances_of(settings: GraspSettings) -> Array:
    """Returns the tolerance of each of the rig's errors, laid out as in the error vector."""
    values = np.zeros(VELOCITY.start)
    values[DELAY], values[FOCAL] = settings.time_tolerance, settings.focal_tolerance
    values[ROTATION] = np.radians(settings.mount_angle_tolerance)
    values[POSITION] = settings.mount_tolerance
    return np.maximum(values, 1e-6)


@dataclass(frozen=True)
class Evidence:
    """What the pictures say about the error vector, in information form and without a prior.

    `jitter_px` is the standard deviation of single pictures' shifts from the fitted path.
    """

    information: Array
    vector: Array
    tolerances: Array
    jitter_px: float = TUNING.initial_jitter_px

    def solve(self, tolerances: Array, speed_m_s: float) -> tuple[Array, Array, Array]:
        """Returns the errors, their covariance, and the prior's information for each error."""
        sigmas = np.full(len(self.vector), self.jitter_px)
        sigmas[: VELOCITY.start], sigmas[VELOCITY] = tolerances / 2, speed_m_s
        scale = np.outer(sigmas, sigmas)
        covariance = np.linalg.inv(self.information * scale + np.eye(len(sigmas))) * scale
        return covariance @ self.vector, covariance, sigmas**-2

    def with_measurement(self, jacobian: Array, values: Array, covariance: Array) -> "Evidence":
        """Returns the evidence after `jacobian @ errors` has been measured to be `values`."""
        weighted = jacobian.T @ np.linalg.inv(covariance)
        information = self.information + weighted @ jacobian
        return replace(self, information=information, vector=self.vector + weighted @ values)

    @cached_property
    def still(self) -> tuple[Array, Array, Array]:
        """The result of `solve` for a scene that stands still."""
        return self.solve(self.tolerances, _STILL_M_S)

    def velocity(self) -> tuple[Array, Array]:
        """Returns the whole scene's velocity in m/s, and its covariance."""
        errors, covariance, _ = self.solve(self.tolerances, TUNING.free_speed_m_s)
        return errors[VELOCITY], covariance[VELOCITY, VELOCITY]

    def blames_motion(self) -> bool:
        """Says whether a moving scene explains the pictures better than a very bad rig does."""
        priors = (self.tolerances, TUNING.free_speed_m_s), (self._wide_tolerances, _STILL_M_S)
        likelihoods = []
        for errors, covariance, prior in (self.solve(*given) for given in priors):
            _, log_shrinkage = np.linalg.slogdet(covariance * np.sqrt(np.outer(prior, prior)))
            likelihoods.append(errors @ self.vector + log_shrinkage)
        return bool(likelihoods[0] > likelihoods[1])

    @property
    def _wide_tolerances(self) -> Array:
        return np.asarray(
            TUNING.bad_rig_factor * np.maximum(self.tolerances, tolerances_of(GraspSettings()))
        )

    def beyond_tolerance(self) -> list[tuple[slice, Array]]:
        """Lists the groups of errors that are surely over their tolerance, the worst first."""
        errors, covariance, _ = self.solve(self._wide_tolerances, _STILL_M_S)
        excesses = []
        for group in _GROUPS:
            size = float(np.linalg.norm(errors[group])) + 1e-12
            sigma = np.sqrt(errors[group] @ covariance[group, group] @ errors[group]) / size
            excesses.append((size - TUNING.excess_sigmas * sigma) / self.tolerances[group.start])
        worst = sorted(zip(excesses, range(len(_GROUPS)), strict=True), reverse=True)
        return [
            (_GROUPS[n], errors[_GROUPS[n]]) for excess, n in worst if excess > TUNING.excess_factor
        ]

    def covariance(self, gradients: Array) -> Array:
        """Returns the covariance of three quantities with these (3, errors) gradients."""
        return np.asarray(gradients @ self.still[1] @ gradients.T)

    def bound(self, gradients: Array) -> Array:
        """Returns the greatest remaining error of quantities with these (..., errors) gradients.

        The bound holds even if all errors are at their tolerances, each in its worst direction.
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
    """Returns the evidence about the errors, and the corners' refined inverse depths.

    The fit takes Gauss-Newton steps with Cauchy weights. The scene is free to move in it, so that
    its motion shows.
    """
    evidence, errors = no_evidence(cameras, settings), cameras.no_errors
    pixels = homogeneous(tracks.pixels)
    # Each corner has a row, which holds its matches' two coordinates in every keyframe.
    shape = len(inverse_depths), -1

    def whitened(shifts: Array) -> Array:
        """Scales (P, K, 2, N) shifts to unit variance, and returns them as (N, 2K, P)."""
        by_corner = shifts.transpose(3, 2, 1, 0).reshape(len(inverse_depths), 2, -1)
        return np.asarray(tracks.whitening @ by_corner).reshape(*shape, len(shifts))

    for iteration in range(TUNING.iterations if tracks.is_found.any() else 0):
        places, by_errors, by_depth = _linearise(cameras, errors, pixels, inverse_depths)
        columns = whitened(np.concatenate([by_errors, [by_depth, tracks.matches - places]]))
        jacobian, depth_jacobian, residuals = columns[..., :-2], columns[..., -2], columns[..., -1]
        weights = np.tile(tracks.is_found.T, 2).astype(float)
        # Depths start far from the truth, so outliers are judged by the residuals that would remain
        # after a step in depth.
        remaining = residuals - depth_jacobian * _depth_steps(
            depth_jacobian, weights, residuals[..., None]
        )
        squares = (remaining**2).reshape(len(remaining), 2, -1).sum(axis=1)
        variance = max(1.0, median(squares[tracks.is_found.T]) / 1.4)
        per_corner = (squares * tracks.is_found.T).mean(axis=1, keepdims=True)
        weights /= np.tile(1 + (squares + per_corner) / (6 * variance), 2) ** 2
        weights /= variance * TUNING.variance_inflation

        depth_by_errors = _depth_steps(depth_jacobian, weights, jacobian)
        reduced = (jacobian - depth_jacobian[..., None] * depth_by_errors[:, None]).reshape(
            -1, len(errors)
        )
        weighted = reduced.T * weights.ravel()
        information = weighted @ reduced
        vector = weighted @ residuals.ravel() + information @ errors
        evidence = replace(evidence, information=information, vector=vector)
        solved, covariance, _ = evidence.solve(evidence.tolerances, TUNING.free_speed_m_s)
        change = _depth_steps(depth_jacobian, weights, residuals[..., None])[
            :, 0
        ] - depth_by_errors @ (solved - errors)
        inverse_depths, errors = (inverse_depths + change).clip(0.05, 20), solved
        if iteration:
            evidence = replace(evidence, jitter_px=_jitter_px(evidence, errors, covariance))
    return evidence, inverse_depths


def displacement_field(cameras: Cameras, errors: Array, heights: tuple[float, float]) -> Array:
    """Returns the (3, 4, errors) derivatives of a map point x, y, z, 1 by each error.

    The rig's errors move the whole map nearly affinely, so a few probe points determine the field.
    """
    corners = product(*(centre * np.array([0.3, 1, 1.7]) for centre in cameras.matrix[:2, 2]))
    pixels = homogeneous(np.tile(list(corners), (2, 1)))
    views = cameras.views(errors)
    inverse_depths = views.inverse_depths(pixels, np.repeat(heights, len(pixels.T) // 2))
    inverse_depths = inverse_depths.clip(0.2)
    _, by_errors, by_depth = _linearise(cameras, errors, pixels, inverse_depths)
    depth_information = (by_depth**2).sum(axis=(0, 1))
    perturbed = cameras.views(errors + _STEP * np.eye(len(errors)))
    if depth_information.min() > 1:
        # The matches stay where they are, so the depths make up for the errors.
        changes = -(by_errors * by_depth).sum(axis=(1, 2)) / depth_information
        moved = perturbed.points(pixels, (inverse_depths + _STEP * changes)[:, None])
    else:
        # Without parallax, the heights come from the user's settings, so no error changes them.
        rays = perturbed.rays @ pixels
        drops = views.points(pixels, inverse_depths)[2] - perturbed.origin[:, 2:]
        moved = perturbed.origin[..., None] + rays * (drops / rays[:, 2])[:, None]
    points = views.points(pixels, inverse_depths)
    fitted = (moved - points) / _STEP @ np.linalg.pinv(np.vstack([points, pixels[2]]))
    return np.asarray(fitted.transpose(1, 2, 0))


def _linearise(
    cameras: Cameras, errors: Array, pixels: Array, inverse_depths: Array
) -> tuple[Array, Array, Array]:
    """Returns (K, 2, N) projections, and their derivatives by each error and by inverse depth."""
    perturbations = np.eye(len(errors) + 2, len(errors))
    depths = np.tile(inverse_depths, (len(perturbations), 1))
    depths[-2] += _STEP
    places = cameras.views(errors + _STEP * perturbations).project(pixels, depths[:, None, None])
    slopes = (places[:-1] - places[-1]) / _STEP
    return places[-1], slopes[:-1], slopes[-1]


def _depth_steps(depth_jacobian: Array, weights: Array, columns: Array) -> Array:
    """Returns (N, P): the change of each corner's inverse depth that best explains each column."""
    weighted = (depth_jacobian * weights)[:, None]
    return np.asarray((weighted @ columns / (weighted @ depth_jacobian[..., None] + 1e-9))[:, 0])


def _jitter_px(evidence: Evidence, errors: Array, covariance: Array) -> float:
    """Estimates the jitter's standard deviation by MacKay's update.

    That divides the shifts' sum of squares by the number of shifts that the data determine.
    """
    determined = (1 - np.diag(covariance)[JITTER] / evidence.jitter_px**2).sum()
    variance = (errors[JITTER] @ errors[JITTER] + TUNING.min_jitter_px**2) / (determined + 1)
    return max(TUNING.min_jitter_px, float(np.sqrt(variance)))
