"""A parallel-jaw gripper in MuJoCo, which comes straight down, closes and lifts."""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import mujoco
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.settings import GraspSettings
from evseg_ros.simulation.scene import Scene

_PARKED_M = 1.2
_APPROACH_M, _LIFT_M = 0.16, 0.15
_PUSH_N, _GRIP_N = 40, 25
_BLOCKED_M = 0.005
_STEP_S = 0.002
# MuJoCo draws groups 0 to 2.
_UNDRAWN = 3


class Pick(NamedTuple):
    """`lifted` numbers the objects that hang in the air. If `is_blocked`, it stopped short."""

    lifted: list[int]
    is_blocked: bool


def add_gripper(spec: mujoco.MjSpec, size: GraspSettings) -> None:
    """Its origin is between the fingertips, and it closes along its own x."""
    slide, hinge = mujoco.mjtJoint.mjJNT_SLIDE, mujoco.mjtJoint.mjJNT_HINGE

    def drive(
        body: mujoco.MjsBody, name: str, kind: int, axis: Array, gain: float, limit: float
    ) -> None:
        body.add_joint(name=name, type=kind, axis=axis, damping=gain / 50, armature=gain / 5000)
        actuator = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        actuator.set_to_position(kp=gain)
        actuator.forcerange = (-limit, limit)

    def add_box(body: mujoco.MjsBody, extent: Array, bottom_m: float, x_m: float = 0) -> None:
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=extent / 2,
            pos=(x_m, 0, bottom_m + extent[2] / 2),
            group=_UNDRAWN,
            rgba=(0.35, 0.37, 0.42, 1),
            condim=4,
            contype=0,
            # MuJoCo's usual contact is so soft that the fingers pass through light objects.
            priority=1,
            solref=(2 * _STEP_S, 1),
            solimp=(0.99, 0.999, 0.001, 0.5, 2),
        )

    hand = spec.worldbody.add_body(name="hand", pos=(0, 0, _PARKED_M), gravcomp=1)
    for name, axis in zip("xyz", np.eye(3), strict=True):
        drive(hand, name, slide, axis, 5000, 2 * _PUSH_N)
    drive(hand, "yaw", hinge, np.eye(3)[2], 50, 20)
    span_m = size.max_opening + 2 * size.finger_thickness
    add_box(hand, np.array([span_m, 2 * size.finger_width, 0.05]), size.finger_length)
    add_box(hand, np.array([0.04, 0.04, 0.3]), size.finger_length + 0.05)
    extent = np.array([size.finger_thickness, size.finger_width, size.finger_length])
    for name, side in (("left", -1), ("right", 1)):
        finger = hand.add_body(gravcomp=1)
        drive(finger, name, slide, side * np.eye(3)[0], 4000, _GRIP_N)
        add_box(finger, extent, 0, side * size.finger_thickness / 2)
    spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1="left", name2="right").data[:2] = (0, 1)


def show_gripper_at(scene: Scene, position: Array, yaw: float, opening_m: float) -> None:
    """Until this, it is parked high above and not drawn."""
    scene.model.geom_group[:] = 0
    joints = (*position[:2], position[2] - _PARKED_M, yaw, opening_m / 2, opening_m / 2)
    scene.data.qpos[-len(joints) :] = scene.data.ctrl[:] = joints


def hit_bodies(scene: Scene, position: Array, yaw: float, opening_m: float) -> set[int]:
    """Lists the bodies that the open gripper would touch on its way straight down to `position`.

    Nothing is moved. Each body counts as its convex hull, and the table is part of body 0.
    """
    model, data = copy(scene.model), copy(scene.data)
    show_gripper_at(Scene(model, data, scene.object_of_geom, 0, 0, ()), position, yaw, opening_m)
    mujoco.mj_kinematics(model, data)
    is_gripper = model.geom_bodyid >= model.body("hand").id
    parts, others = np.flatnonzero(is_gripper), np.flatnonzero(~is_gripper)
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
    """`yaw` is the closing direction. `watch` is called each 0.1 s. It moves the objects."""
    model, data = scene.model, scene.data
    model.opt.timestep, model.opt.iterations, model.opt.impratio = _STEP_S, 50, 10
    model.opt.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    objects = range(1, model.body("hand").id)
    rest_m = data.xpos[objects, 2]

    def move(z_m: float, half_opening_m: float, seconds: float) -> None:
        goal = (*position[:2], z_m - _PARKED_M, yaw, half_opening_m, half_opening_m)
        for step, target in enumerate(np.linspace(data.ctrl, goal, round(seconds / _STEP_S))):
            data.ctrl[:] = target
            mujoco.mj_step(model, data)
            if step % 50 == 0:
                watch()

    show_gripper_at(scene, np.add(position, (0, 0, _APPROACH_M)), yaw, opening_m)
    model.actuator("z").forcerange[0] = -_PUSH_N
    move(position[2], opening_m / 2, 0.8)
    move(position[2], opening_m / 2, 0.2)
    reached_m = float(data.body("hand").xpos[2])
    data.actuator("z").ctrl = reached_m - _PARKED_M
    move(reached_m, -0.01, 0.6)
    move(reached_m + _LIFT_M, -0.01, 0.8)
    move(reached_m + _LIFT_M, -0.01, 0.5)
    has_risen = data.xpos[objects, 2] - rest_m > _LIFT_M * 2 / 3
    return Pick((np.flatnonzero(has_risen) + 1).tolist(), reached_m > position[2] + _BLOCKED_M)
