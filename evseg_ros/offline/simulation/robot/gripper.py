"""Builds a gripper in MuJoCo, and picks with it by coming straight down, closing and lifting."""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import mujoco
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.scenes.scene import Scene
from evseg_ros.settings import GraspSettings

HAND_JOINTS = "x", "y", "z", "yaw", "pitch", "roll"
PARKED_M = 1.2
# The suction cup's spring gives way by this much before its stem touches anything.
CUP_TRAVEL_M = 0.015
_APPROACH_M, _LIFT_M = 0.16, 0.15
_PUSH_N, _GRIP_N = 40, 25
_BLOCKED_M = 0.005
_STEP_S = 0.002
# MuJoCo draws only geom groups 0 to 2, so this group is hidden.
UNDRAWN = 3


class Pick(NamedTuple):
    """The outcome of a pick.

    `lifted` has the numbers of the objects that hang in the air. If `is_blocked`, the gripper
    stopped short of its goal.
    """

    lifted: list[int]
    is_blocked: bool


def add_gripper(spec: mujoco.MjSpec, size: GraspSettings) -> None:
    """Adds a gripper whose origin is between the fingertips, and which closes along its own x.

    Its joints are `HAND_JOINTS`, and then `left` and `right`. The suction cup has its lip at the
    origin too. The cup touches nothing until it takes the jaws' place.
    """
    slide, hinge = mujoco.mjtJoint.mjJNT_SLIDE, mujoco.mjtJoint.mjJNT_HINGE

    def drive(
        body: mujoco.MjsBody, name: str, kind: int, axis: Array, gain: float, limit: float
    ) -> None:
        body.add_joint(name=name, type=kind, axis=axis, damping=gain / 50, armature=gain / 5000)
        actuator = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        actuator.set_to_position(kp=gain)
        actuator.forcerange = (-limit, limit)

    def add_box(
        body: mujoco.MjsBody, extent: Array, bottom_m: float, x_m: float = 0
    ) -> mujoco.MjsGeom:
        return body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=extent / 2,
            pos=(x_m, 0, bottom_m + extent[2] / 2),
            group=UNDRAWN,
            rgba=(0.35, 0.37, 0.42, 1),
            condim=4,
            contype=0,
            # MuJoCo's usual contact is so soft that the fingers pass through light objects.
            priority=1,
            solref=(2 * _STEP_S, 1),
            solimp=(0.99, 0.999, 0.001, 0.5, 2),
        )

    hand = spec.worldbody.add_body(name="hand", pos=(0, 0, PARKED_M), gravcomp=1)
    for name, axis in zip(HAND_JOINTS[:3], np.eye(3), strict=True):
        drive(hand, name, slide, axis, 5000, 2 * _PUSH_N)
    for name, axis in zip(HAND_JOINTS[3:], np.eye(3)[::-1], strict=True):
        drive(hand, name, hinge, axis, 50 if name == "yaw" else 500, 20)
    span_m = size.max_opening + 2 * size.finger_thickness
    add_box(hand, np.array([span_m, 2 * size.finger_width, 0.05]), size.finger_length)
    add_box(hand, np.array([0.04, 0.04, 0.3]), size.finger_length + 0.05)
    for name, diameter_m, ends_m in (
        ("cup stem", size.cup_diameter, (CUP_TRAVEL_M, size.cup_length + CUP_TRAVEL_M)),
        ("cup holder", size.cup_holder_diameter, (size.cup_length, size.cup_length + 0.2)),
    ):
        part = add_box(hand, np.array([diameter_m, diameter_m, np.ptp(ends_m)]), ends_m[0])
        part.name, part.type, part.mass = name, mujoco.mjtGeom.mjGEOM_CYLINDER, 0.01
        part.size, part.conaffinity = (diameter_m / 2, np.ptp(ends_m) / 2, 0), 0
    extent = np.array([size.finger_thickness, size.finger_width, size.finger_length])
    for name, side in (("left", -1), ("right", 1)):
        finger = hand.add_body(gravcomp=1)
        drive(finger, name, slide, side * np.eye(3)[0], 4000, _GRIP_N)
        add_box(finger, extent, 0, side * size.finger_thickness / 2)
    spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1="left", name2="right").data[:2] = (0, 1)


def prepare_for_grasping(model: mujoco.MjModel) -> None:
    """Gives the solver the precision that holding by friction needs."""
    model.opt.timestep, model.opt.iterations, model.opt.impratio = _STEP_S, 50, 10
    model.opt.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    model.actuator("z").forcerange[0] = -_PUSH_N


def _targets(scene: Scene, position: Array, yaw: float, opening_m: float) -> Array:
    """Returns every actuator's target, for a gripper that points straight down."""
    targets = np.zeros(scene.model.nu)
    targets[:4], targets[-2:] = (*position[:2], position[2] - PARKED_M, yaw), opening_m / 2
    return targets


def show_gripper_at(scene: Scene, position: Array, yaw: float, opening_m: float) -> None:
    """Puts the gripper at this pose and shows it. It is parked and hidden until then."""
    scene.model.geom_group[scene.model.geom_conaffinity > 0] = 0
    targets = _targets(scene, position, yaw, opening_m)
    scene.data.qpos[-len(targets) :] = scene.data.ctrl[:] = targets


def hit_bodies(scene: Scene, position: Array, yaw: float, opening_m: float) -> set[int]:
    """Lists the bodies that the open gripper would touch on its way straight down to `position`.

    Nothing is moved. Each body counts as its convex hull, and the table is part of body 0.
    """
    model, data = copy(scene.model), copy(scene.data)
    show_gripper_at(Scene(model, data, scene.object_of_geom, 0, 0, ()), position, yaw, opening_m)
    mujoco.mj_kinematics(model, data)
    is_gripper = model.geom_bodyid >= model.body("hand").id
    parts = np.flatnonzero(is_gripper & (model.geom_conaffinity > 0))
    others = np.flatnonzero(~is_gripper)
    # A box that comes straight down sweeps a taller box.
    model.geom_size[parts, 2] += _APPROACH_M
    data.geom_xpos[parts, 2] += _APPROACH_M
    return {
        int(model.geom_bodyid[other])
        for part in parts
        for other in others
        if mujoco.mj_geomDistance(model, data, part, other, _BLOCKED_M, None) <= 0
    }


def pick(
    scene: Scene,
    position: Array,
    yaw: float,
    opening_m: float,
    watch: Callable[[], None] = lambda: None,
) -> Pick:
    """Tries one pick, which moves the scene's objects.

    `yaw` is the closing direction. `watch` is called every 0.1 s of simulated time.
    """
    model, data = scene.model, scene.data
    prepare_for_grasping(model)
    objects = range(1, model.body("hand").id)
    rest_m = data.xpos[objects, 2]

    def move(z_m: float, half_opening_m: float, seconds: float) -> None:
        goal = _targets(scene, np.append(position[:2], z_m), yaw, 2 * half_opening_m)
        for step, target in enumerate(np.linspace(data.ctrl, goal, round(seconds / _STEP_S))):
            data.ctrl[:] = target
            mujoco.mj_step(model, data)
            if step % 50 == 0:
                watch()

    show_gripper_at(scene, np.add(position, (0, 0, _APPROACH_M)), yaw, opening_m)
    move(position[2], opening_m / 2, 0.8)
    move(position[2], opening_m / 2, 0.2)
    reached_m = float(data.body("hand").xpos[2])
    data.actuator("z").ctrl = reached_m - PARKED_M
    move(reached_m, -0.01, 0.6)
    move(reached_m + _LIFT_M, -0.01, 0.8)
    move(reached_m + _LIFT_M, -0.01, 0.5)
    has_risen = data.xpos[objects, 2] - rest_m > _LIFT_M * 2 / 3
    return Pick((np.flatnonzero(has_risen) + 1).tolist(), reached_m > position[2] + _BLOCKED_M)
