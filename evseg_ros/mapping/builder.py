"""Builds a map from keyframes. This is the slow work, and it runs in a worker."""

from dataclasses import replace

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping import reasons
from evseg_ros.mapping.adjustment import Evidence, displacement_field
from evseg_ros.mapping.cells import Cells
from evseg_ros.mapping.given_bin import GivenBin
from evseg_ros.mapping.keyframes import bend_of
from evseg_ros.mapping.measurement import Snapshot, measure
from evseg_ros.mapping.motion import EdgeMotion, SceneMotion, Velocity
from evseg_ros.mapping.objects import (
    ShapeEstimator,
    between_masks,
    completed_labels,
    owners_of,
    silhouettes,
)
from evseg_ros.mapping.obstacles import find_obstacles
from evseg_ros.mapping.scene_map import (
    SUPPORT_PLANE,
    TRIANGULATION,
    ObjectShape,
    Obstacles,
    RigErrors,
    SceneMap,
)
from evseg_ros.mapping.table import Table, correct_by_table, find_table, ground_points, guess_floor
from evseg_ros.settings import GraspSettings

# The rig's errors are worked out for points between the table and this far above it.
_PROBED_M = 0.1
# Without frames, the camera must turn by this many radians for every edge to give events.
_LEAST_EVENTS_BEND = 0.8
# The lowest of many noisy heights tends to be too low, and was not measured at the object.
_LOWEST_SIGMA_M = 0.003


def build_map(
    snapshot: Snapshot, settings: GraspSettings, given_bin: GivenBin | None = None
) -> SceneMap:
    measurement = measure(snapshot, settings)
    given = settings.support_height if settings.support_frame else None
    table = find_table(measurement)
    lowest = guess_floor(measurement)
    base = next(z for z in (given, lowest, measurement.views.origin[2] - 0.6) if z is not None)
    base = min(base, measurement.views.origin[2] - 2 * _PROBED_M)
    errors = measurement.evidence.still[0]
    field = displacement_field(measurement.cameras, errors, (base, base + _PROBED_M))
    # The table's own evidence is left out here, because a table may really be tilted.
    refusal = _refusal(measurement.evidence)
    if measurement.is_silent is not None and bend_of(snapshot.keyframes) < _LEAST_EVENTS_BEND:
        refusal = refusal or reasons.NEEDS_ARC
    scene_motion = Velocity(*measurement.evidence.velocity()).motion
    if table:
        measurement, table = correct_by_table(measurement, table, field, given)
    rig = RigErrors(measurement.evidence, field)
    floor = Table.level(given) if given is not None else table
    if floor is None and lowest is not None:
        floor = Table.level(lowest, _LOWEST_SIGMA_M)
    if given is not None and table:
        refusal = refusal or _check_given_height(table, given, rig)

    shapes: list[ObjectShape] = []
    obstacles = Obstacles.none()
    objects_motion = SceneMotion.STILL
    labels = completed_labels(measurement, Cells(measurement))
    owners = owners_of(measurement, labels)
    if floor:
        scores = snapshot.keyframes[snapshot.reference].scores
        is_shared = between_masks(measurement, labels)
        estimator = ShapeEstimator(measurement, floor, owners, scores, is_shared)
        shapes, obstacles, objects_motion = _describe(estimator, labels, settings, given_bin)
    if snapshot.has_parallax:
        shapes = _settled(shapes, scene_motion, objects_motion)
    return SceneMap(
        int(snapshot.trajectory.stamps_ns[-1])
        - snapshot.keyframes[snapshot.reference].labels.stamp_ns,
        TRIANGULATION if snapshot.has_parallax else SUPPORT_PLANE,
        measurement.points[:, measurement.is_measured],
        measurement.sigmas[measurement.is_measured],
        floor,
        ground_points(measurement, table) if table else np.zeros((3, 0)),
        given is not None,
        obstacles,
        tuple(shapes),
        rig,
        measurement.views,
        measurement.is_valid,
        refusal,
        scene_motion is SceneMotion.STILL and objects_motion is SceneMotion.MOVING,
        owners[measurement.is_measured],
        labels,
        measurement.picture,
        measurement.black_level,
    )


def _describe(
    estimator: ShapeEstimator, labels: Array, settings: GraspSettings, given_bin: GivenBin | None
) -> tuple[list[ObjectShape], Obstacles, SceneMotion]:
    """Also says how the objects move, taken together."""
    measurement, floor = estimator.measurement, estimator.floor
    masks = silhouettes(labels, measurement.is_valid).items()
    together = SceneMotion.STILL
    if measurement.refined:
        motion = EdgeMotion(measurement)
        found = (estimator.measured(object_id, mask, motion) for object_id, mask in masks)
        shapes = [shape for shape in found if shape]
        together = motion.velocity((estimator.owners > 0) & measurement.is_measured).motion
    elif any(settings.object_height) and not measurement.is_measured.any():
        shapes = [
            estimator.assumed(object_id, mask, settings.object_height)
            for object_id, mask in masks
            # What runs out of the picture may be a post or a wall, of any height.
            if not mask.is_cropped
        ]
    else:
        shapes = []
    measurement = replace(measurement, labels=labels)
    is_given = bool(settings.support_frame)
    obstacles = find_obstacles(
        measurement,
        Cells(measurement),
        estimator.owners,
        shapes,
        floor,
        given_bin,
        is_floor_given=is_given,
    )
    return shapes, obstacles, together


def _settled(shapes: list[ObjectShape], *wholes: SceneMotion) -> list[ObjectShape]:
    """Objects on a belt move together, so one is settled only if the whole scene is."""
    worst = next(
        (each for each in (SceneMotion.MOVING, SceneMotion.UNKNOWN) if each in wholes), None
    )
    if worst is None:
        return shapes
    return [s if s.motion is SceneMotion.MOVING else replace(s, motion=worst) for s in shapes]


def _refusal(evidence: Evidence) -> str:
    """Says why nothing may be grasped, or returns an empty string."""
    velocity, worse = Velocity(*evidence.velocity()), evidence.beyond_tolerance()
    if velocity.motion is SceneMotion.MOVING and (not worse or evidence.blames_motion()):
        return reasons.scene_moves(velocity.speed_m_s)
    return reasons.rig_is_worse(worse) if worse else ""


def _check_given_height(table: Table, given: float, rig: RigErrors) -> str:
    """A surface above the given height is just an obstacle, but objects cannot lie below it."""
    middle = np.append(table.centre, table.plane[2])
    allowed_m = rig.bound(middle, np.array([0, 0, 1])) + 0.005
    return reasons.table_is_lower(given - middle[2]) if given - middle[2] > allowed_m else ""
