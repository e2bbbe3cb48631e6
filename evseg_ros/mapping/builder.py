"""Builds a map from keyframes. This is the slow part of mapping, and it runs in a worker."""

from dataclasses import dataclass, replace

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping import reasons
from evseg_ros.mapping.adjustment import Evidence, displacement_field
from evseg_ros.mapping.cameras import USUAL_DISTANCE_M
from evseg_ros.mapping.cells import Cells
from evseg_ros.mapping.displaced import displaced_objects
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


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # The effect of the rig's errors is computed for points from the table up to this height.
    probed_height_m: float = 0.1
    # Without frames, the camera's path must bend by this angle for every edge to give events.
    min_events_bend_rad: float = 0.8
    # A guessed floor has this standard deviation. The lowest of many noisy heights tends to be too
    # low, and it was not measured at the object.
    guessed_floor_sigma_m: float = 0.003
    # The table may be measured this far below its given height, beyond the rig's errors.
    given_height_margin_m: float = 0.005


TUNING = Tuning()


def build_map(
    snapshot: Snapshot, settings: GraspSettings, given_bin: GivenBin | None = None
) -> SceneMap:
    measurement = measure(snapshot, settings)
    given_height = settings.support_height if settings.support_frame else None
    table = find_table(measurement)
    guessed_height = guess_floor(measurement)
    usual_height = measurement.views.origin[2] - USUAL_DISTANCE_M
    base = next(z for z in (given_height, guessed_height, usual_height) if z is not None)
    base = min(base, measurement.views.origin[2] - 2 * TUNING.probed_height_m)
    errors = measurement.evidence.still[0]
    field = displacement_field(measurement.cameras, errors, (base, base + TUNING.probed_height_m))
    # The refusal is decided before the table corrects the evidence, as a table may be tilted.
    refusal = _refusal(measurement.evidence)
    if (
        measurement.is_silent is not None
        and bend_of(snapshot.keyframes) < TUNING.min_events_bend_rad
    ):
        refusal = refusal or reasons.NEEDS_ARC
    scene_motion = Velocity(*measurement.evidence.velocity()).motion
    if table:
        measurement, table = correct_by_table(measurement, table, field, given_height)
    rig = RigErrors(measurement.evidence, field)
    floor = Table.level(given_height) if given_height is not None else table
    if floor is None and guessed_height is not None:
        floor = Table.level(guessed_height, TUNING.guessed_floor_sigma_m)
    if given_height is not None and table:
        refusal = refusal or _check_given_height(table, given_height, rig)

    shapes: list[ObjectShape] = []
    obstacles = Obstacles.none()
    objects_motion = SceneMotion.STILL
    # The masks are completed even without a floor, as the picker looks for objects in them.
    labels = completed_labels(measurement, Cells(measurement))
    owners = owners_of(measurement, labels)
    motion = EdgeMotion(measurement) if measurement.refined else None
    displaced = displaced_objects(measurement, owners, motion) if motion else set()
    if floor:
        scores = snapshot.keyframes[snapshot.reference].scores
        is_shared = between_masks(measurement, labels)
        estimator = ShapeEstimator(measurement, floor, owners, scores, is_shared)
        shapes, obstacles, objects_motion = _shapes_and_obstacles(
            estimator, labels, motion, displaced, settings, given_bin
        )
    if snapshot.has_parallax:
        shapes = _with_scene_motion(shapes, scene_motion, objects_motion)
    objects_slide = scene_motion is SceneMotion.STILL and objects_motion is SceneMotion.MOVING
    objects_slide |= bool(displaced) and scene_motion is not SceneMotion.MOVING
    return SceneMap(
        int(snapshot.trajectory.stamps_ns[-1])
        - snapshot.keyframes[snapshot.reference].labels.stamp_ns,
        TRIANGULATION if snapshot.has_parallax else SUPPORT_PLANE,
        measurement.points[:, measurement.is_measured],
        measurement.sigmas[measurement.is_measured],
        floor,
        ground_points(measurement, table) if table else np.zeros((3, 0)),
        given_height is not None,
        obstacles,
        tuple(shapes),
        rig,
        measurement.views,
        measurement.is_valid,
        refusal,
        objects_slide,
        owners[measurement.is_measured],
        labels,
        measurement.picture,
        measurement.black_level,
    )


def _shapes_and_obstacles(
    estimator: ShapeEstimator,
    labels: Array,
    motion: EdgeMotion | None,
    displaced: set[int],
    settings: GraspSettings,
    given_bin: GivenBin | None,
) -> tuple[list[ObjectShape], Obstacles, SceneMotion]:
    """Returns the objects' shapes, the obstacles, and how the objects move as a group."""
    measurement, floor = estimator.measurement, estimator.floor
    masks = silhouettes(labels, measurement.is_valid).items()
    group_motion = SceneMotion.STILL
    if motion:
        found = (estimator.measured(object_id, mask, motion) for object_id, mask in masks)
        shapes = [shape for shape in found if shape]
        group_motion = motion.velocity((estimator.owners > 0) & measurement.is_measured).motion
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
        # A displaced object's heights are wrong. Without its shape, its mask is unknown space.
        [shape for shape in shapes if shape.id not in displaced],
        floor,
        given_bin,
        is_floor_given=is_given,
    )
    shapes = [
        replace(shape, motion=SceneMotion.MOVING) if shape.id in displaced else shape
        for shape in shapes
    ]
    return shapes, obstacles, group_motion


def _with_scene_motion(shapes: list[ObjectShape], *motions: SceneMotion) -> list[ObjectShape]:
    """Passes the worst of these motions on to every shape, as objects on a belt move together."""
    worst = next(
        (motion for motion in (SceneMotion.MOVING, SceneMotion.UNKNOWN) if motion in motions), None
    )
    if worst is None:
        return shapes
    return [
        shape if shape.motion is SceneMotion.MOVING else replace(shape, motion=worst)
        for shape in shapes
    ]


def _refusal(evidence: Evidence) -> str:
    """Says why nothing may be grasped, or returns an empty string."""
    velocity, worse = Velocity(*evidence.velocity()), evidence.beyond_tolerance()
    if velocity.motion is SceneMotion.MOVING and (not worse or evidence.blames_motion()):
        return reasons.scene_moves(velocity.speed_m_s)
    return reasons.rig_is_worse(worse) if worse else ""


def _check_given_height(table: Table, given: float, rig: RigErrors) -> str:
    """Returns a refusal if the table was measured below its given height, or an empty string.

    A surface above the given height is just an obstacle, but objects cannot lie below that height.
    """
    middle = np.append(table.centre, table.plane[2])
    allowed_m = rig.bound(middle, np.array([0, 0, 1])) + TUNING.given_height_margin_m
    return reasons.table_is_lower(given - middle[2]) if given - middle[2] > allowed_m else ""
