"""Fits all unknowns together to the corners, and tests the fit on views that are left out.

An arm's TF is much less exact than a picture of a board, and its error moves all of a view's
corners together. So each view has an error of pose, which is marginalised out of its residuals.
The sizes of both kinds of error are estimated from the data.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from evseg_ros.arrays import Array
from evseg_ros.offline.calibration import model
from evseg_ros.offline.calibration.corners import MIN_CORNERS
from evseg_ros.offline.calibration.model import (
    UNKNOWNS,
    Arm,
    BoardViews,
    RigModel,
    project,
    view_errors_px,
)

FOLDS = 10

_ROUNDS = 3
_OUTLIER_SIGMAS = 5
# Corners and views whose reprojection error is below this are never outliers.
_CORNER_SLACK_PX, _VIEW_SLACK_PX = 0.3, 1.5
_MIN_CORNER_NOISE_PX = 0.01
# These bounds hold both for the noise in radians and for that in metres.
_MIN_ARM_NOISE, _MAX_ARM_NOISE = 2e-5, 1.0

# The prior gives each unknown's step a standard deviation. These are far wider than any useful
# result, and only keep an unknown that the data leave undetermined from running away.
_PRIOR = np.ones(UNKNOWNS)
_PRIOR[model.CENTRE], _PRIOR[model.STRETCH], _PRIOR[model.BOW] = 100, 0.01, 0.005


@dataclass(frozen=True)
class FitProblem:
    """What stays the same throughout a fit.

    `is_board_carried` is true if the arm moves the board, and false if it moves the camera.
    `is_free` marks the unknowns to fit.
    """

    arm: Arm
    is_board_carried: bool
    is_free: Array


class Noise(NamedTuple):
    """The estimated errors of the corners and of the arm, as standard deviations along one axis.

    `arm_jacobian` is (V, 2N, 6), the derivatives of the pixels by the arm's error of pose.
    """

    corner_px: float
    arm_radians: float
    arm_m: float
    arm_jacobian: Array


@dataclass(frozen=True)
class Fit:
    """A fitted rig, with the `views` that are not outliers.

    `lens_residuals` is (V, N, 2), the reprojection errors that remain once each view's pose is set
    free. `jacobian` and `residuals` are whitened, and are (V, 2N, free unknowns) and (V, 2N).
    """

    rig: RigModel
    views: BoardViews
    noise: Noise
    lens_residuals: Array
    jacobian: Array
    residuals: Array


class Validation(NamedTuple):
    """The result of cross-validation.

    `errors_px` has each view's error under a fit that left it out. `covariance` is that of the
    unknowns, laid out as a step of the fit is.
    """

    errors_px: Array
    covariance: Array


def free(*parts: slice) -> Array:
    is_free = np.zeros(UNKNOWNS, bool)
    is_free[np.r_[parts]] = True
    return is_free


def fit_rig(problem: FitProblem, rig: RigModel, views: BoardViews) -> Fit:
    """Alternates between estimating the noise, dropping outliers and solving."""
    fit = _solve(problem, rig, views)
    for _ in range(_ROUNDS - 1):
        fit = _solve(problem, fit.rig, _without_outliers(problem, fit.rig, views))
    return fit


def validate(problem: FitProblem, fit: Fit) -> Validation:
    """Cross-validates the fit, by leaving out each stretch of the recording in turn.

    Neighbouring views share their errors, which makes a fit's own covariance too small. How far
    the result moves as whole stretches are left out shows that, so their jackknife is added to it.
    """
    prior = np.diag(_PRIOR[problem.is_free] ** -2)
    informations = fit.jacobian.transpose(0, 2, 1) @ fit.jacobian
    gradients = np.einsum("vrp,vr->vp", fit.jacobian, fit.residuals)
    information = informations.sum(axis=0) + prior
    folds = np.array_split(np.arange(len(fit.views)), min(FOLDS, len(fit.views)))
    steps, errors_px = np.zeros((len(folds), UNKNOWNS)), []
    for step, fold in zip(steps, folds, strict=True):
        # The fit without a fold is so near that one Gauss-Newton step reaches it.
        rest = information - informations[fold].sum(axis=0)
        step[problem.is_free] = np.linalg.solve(rest, gradients[fold].sum(axis=0))
        left_out = fit.views[fold]
        errors_px.append(
            view_errors_px(fit.rig.moved(step).reprojection_errors(problem.arm, left_out), left_out)
        )
    covariance = (len(folds) - 1) * np.cov(steps.T, bias=True)
    covariance[np.ix_(problem.is_free, problem.is_free)] += np.linalg.inv(information)
    return Validation(np.concatenate(errors_px), covariance)


def lens_residuals(problem: FitProblem, rig: RigModel, views: BoardViews) -> Array:
    """Returns the (V, N, 2) reprojection errors that no change of a view's pose would remove."""
    return _project_out(
        rig.reprojection_errors(problem.arm, views), _arm_jacobian(problem, rig, views)
    )


def _solve(problem: FitProblem, rig: RigModel, views: BoardViews) -> Fit:
    noise = _estimate_noise(problem, rig, views)
    scales = np.repeat([noise.arm_radians, noise.arm_m], 3) / noise.corner_px
    # This whitens by the covariance I + A A^T, where A is the scaled arm Jacobian.
    basis, gains, _ = np.linalg.svd(noise.arm_jacobian * scales, full_matrices=False)
    shrunk = basis * (1 - 1 / np.hypot(1, gains))[:, None]
    prior = _PRIOR[problem.is_free]

    def moved(values: Array) -> RigModel:
        step = np.zeros(UNKNOWNS)
        step[problem.is_free] = values
        return rig.moved(step)

    def residuals(values: Array) -> Array:
        errors = moved(values).reprojection_errors(problem.arm, views).reshape(len(views), -1, 1)
        whitened = errors - shrunk @ (basis.transpose(0, 2, 1) @ errors)
        return np.append(whitened / noise.corner_px, values / prior)

    solved = least_squares(residuals, np.zeros(len(prior)), x_scale="jac", ftol=1e-3, max_nfev=15)
    found, rows = moved(solved.x), slice(-len(prior))
    return Fit(
        found,
        views,
        _estimate_noise(problem, found, views),
        lens_residuals(problem, found, views),
        solved.jac[rows].reshape(len(views), -1, len(prior)),
        solved.fun[rows].reshape(len(views), -1),
    )


def _arm_jacobian(problem: FitProblem, rig: RigModel, views: BoardViews) -> Array:
    """Returns the (V, 2N, 6) derivatives of the pixels by the arm tip's rotation and shift."""
    points, is_seen = rig.corners_in_camera(problem.arm, views), views.is_seen
    tip = np.linalg.inv(rig.mount)[None]
    if problem.is_board_carried:
        tip = rig.board_in_camera(problem.arm, views.times_s) @ np.linalg.inv(rig.board_pose)
    step_m = 1e-6
    nudged = project(rig.lens, points[is_seen] + step_m * np.eye(4, 3)[:, None])
    by_shift = np.zeros((*views.pixels.shape, 3))
    by_shift[is_seen] = (nudged[:3] - nudged[3]).transpose(1, 2, 0) / step_m
    by_turn = np.cross((points - tip[:, None, :3, 3])[:, :, None], by_shift)
    return np.concatenate([by_turn, by_shift], axis=3).reshape(len(views), -1, 6)


def _project_out(errors: Array, arm_jacobian: Array) -> Array:
    basis, column = np.linalg.qr(arm_jacobian)[0], errors.reshape(len(errors), -1, 1)
    return np.asarray(errors - (basis @ (basis.transpose(0, 2, 1) @ column)).reshape(errors.shape))


def _estimate_noise(problem: FitProblem, rig: RigModel, views: BoardViews) -> Noise:
    errors, arm_jacobian = (
        rig.reprojection_errors(problem.arm, views),
        _arm_jacobian(problem, rig, views),
    )
    degrees_of_freedom = 2 * views.is_seen.sum() - 6 * len(views)
    variance = max(
        (_project_out(errors, arm_jacobian) ** 2).sum() / degrees_of_freedom,
        _MIN_CORNER_NOISE_PX**2,
    )
    transposed = arm_jacobian.transpose(0, 2, 1) / variance
    information, vector = transposed @ arm_jacobian, transposed @ errors.reshape(len(views), -1, 1)
    sigmas = np.full(2, 0.01)
    for _ in range(20):
        # MacKay's update divides the squared errors by the number of them that the data determine.
        prior = np.repeat(sigmas, 3) ** -2
        covariance = np.linalg.inv(information + np.diag(prior))
        squares = ((covariance @ vector) ** 2).reshape(-1, 2, 3).sum(axis=(0, 2))
        determined = (1 - np.einsum("vii->vi", covariance) * prior).reshape(-1, 2, 3)
        sigmas = np.sqrt(squares / determined.sum(axis=(0, 2)))
        sigmas = sigmas.clip(_MIN_ARM_NOISE, _MAX_ARM_NOISE)
    return Noise(float(np.sqrt(variance)), float(sigmas[0]), float(sigmas[1]), arm_jacobian)


def _without_outliers(problem: FitProblem, rig: RigModel, views: BoardViews) -> BoardViews:
    lengths = np.linalg.norm(lens_residuals(problem, rig, views), axis=2)
    limit_px = max(_CORNER_SLACK_PX, _OUTLIER_SIGMAS * np.median(lengths[views.is_seen]))
    kept = replace(views, pixels=np.where((lengths > limit_px)[..., None], np.nan, views.pixels))
    kept = kept[kept.is_seen.sum(axis=1) >= MIN_CORNERS]
    if len(kept) < len(views) / 2:
        return views
    errors_px = view_errors_px(rig.reprojection_errors(problem.arm, kept), kept)
    return kept[errors_px < max(_VIEW_SLACK_PX, _OUTLIER_SIGMAS * np.median(errors_px))]
