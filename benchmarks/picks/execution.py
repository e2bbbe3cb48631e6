"""Carries out one pick in MuJoCo, by coming straight down, closing and lifting."""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import mujoco
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.robot.gripper import PARKED_M, STEP_S, prepare_for_grasping
from evseg_ros.offline.simulation.scenes.scene import Scene

_APPROACH_M, _LIFT_M = 0.16, 0.15
_BLOCKED_M = 0.005


class Pick(NamedTuple):
    """The outcome of a pick.

    `lifted` has the numbers of the objects that hang in the air. If `is_blocked`, the gripper
    stopped short of its goal.
    """

    lifted: list[int]
    is_blocked: bool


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
        for step, target in enumerate(np.linspace(data.ctrl, goal, round(seconds / STEP_S))):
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
