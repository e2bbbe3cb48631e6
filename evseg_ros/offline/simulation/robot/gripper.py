"""Builds a gripper in MuJoCo, with parallel jaws and a suction cup."""

import mujoco
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.settings import GraspSettings

HAND_JOINTS = "x", "y", "z", "yaw", "pitch", "roll"
PARKED_M = 1.2
# The suction cup's spring gives way by this much before its stem touches anything.
CUP_TRAVEL_M = 0.015
_PUSH_N, _GRIP_N = 40, 25
STEP_S = 0.002
# MuJoCo draws only geom groups 0 to 2, so this group is hidden.
UNDRAWN = 3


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
            solref=(2 * STEP_S, 1),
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
    model.opt.timestep, model.opt.iterations, model.opt.impratio = STEP_S, 50, 10
    model.opt.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    model.actuator("z").forcerange[0] = -_PUSH_N
