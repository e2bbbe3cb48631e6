"""Simulates a hand without an arm, which carries either the jaws or the suction cup."""

from collections import deque
from collections.abc import Sequence

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.bins.cup import held_object, probe_lip
from evseg_ros.offline.simulation.robot.gripper import HAND_JOINTS, PARKED_M
from evseg_ros.offline.simulation.scenes.scene import Scene, mujoco_quaternion
from evseg_ros.settings import JAWS, SUCTION, GraspSettings

SPEED_M_S = 0.3

_TURN_RAD_S, _JAWS_M_S = 3.0, 0.2
# This rotation takes the hand's own axes to a grasp's, and is its own inverse.
_FLIP = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1.0]])
# The jaws are driven this far past each other, so that they squeeze even a thin object.
_SQUEEZE_M, _THINNEST_M = 0.02, 0.002
_RESTING_M_S = 0.01
_CUP_PARTS = "stem", "holder"


class Hand:
    """A simulated hand that follows poses.

    Each pose is that of the fingertips or of the cup's lip: z approaches, and y closes.
    """

    def __init__(self, scene: Scene, size: GraspSettings, pose: Array) -> None:
        self._scene, self._size, model = scene, size, scene.model
        self.body = model.body("hand").id
        self._joints = len(HAND_JOINTS)
        self._goals: deque[Array] = deque()
        self._speed_m_s, self._half_opening_m = SPEED_M_S, size.max_opening / 2
        self._sucked = 0
        self._cup = np.isin(range(model.ngeom), [model.geom(f"cup {n}").id for n in _CUP_PARTS])
        self.change_tool(size.tools[0])
        scene.data.ctrl[-2:] = scene.data.qpos[-2:] = self._half_opening_m
        self.put_at(pose)

    @property
    def pose(self) -> Array:
        data, pose = self._scene.data, np.eye(4)
        pose[:3, :3] = data.xmat[self.body].reshape(3, 3) @ _FLIP
        pose[:3, 3] = data.xpos[self.body]
        return pose

    @property
    def geoms(self) -> Array:
        """A mask over the model's geoms, which marks the tool that the hand carries."""
        is_hand = self._scene.model.geom_bodyid >= self.body
        return np.asarray(is_hand & (self._cup == (self.tool == SUCTION)))

    @property
    def opening_m(self) -> float:
        return float(self._scene.data.qpos[-2:].sum())

    @property
    def is_commanded(self) -> bool:
        """Whether the motors' targets are still moving towards their goals."""
        return bool(self._goals or self._scene.data.ctrl[-1] != self._half_opening_m)

    @property
    def is_at_rest(self) -> bool:
        speeds = np.abs(self._scene.data.qvel[-self._joints - 2 :])
        return not self.is_commanded and bool(np.delete(speeds, [3, 4, 5]).max() < _RESTING_M_S)

    @property
    def is_holding(self) -> bool:
        """Whether the tool holds something, as a real gripper's own sensor would tell."""
        if self.tool == SUCTION:
            return bool(self._sucked)
        return self._half_opening_m < 0 and self.opening_m > _THINNEST_M

    def change_tool(self, tool: str) -> None:
        """Changes the tool at once, and drops whatever the old tool held."""
        self.tool, model = tool, self._scene.model
        self.release(self._size.max_opening)
        is_hand = model.geom_bodyid >= self.body
        model.geom_conaffinity[is_hand] = self.geoms[is_hand]

    def put_at(self, pose: Array) -> None:
        """Moves the hand to this pose at once."""
        data = self._scene.data
        self._goals.clear()
        data.qpos[-self._joints - 2 : -2] = data.ctrl[: self._joints] = self._joints_for(pose)
        data.qvel[-self._joints - 2 :] = 0
        mujoco.mj_kinematics(self._scene.model, data)

    def follow(self, poses: Sequence[Array], speed_m_s: float = SPEED_M_S) -> None:
        """Starts along straight lines through these poses, which replace any earlier goals."""
        self._goals, self._speed_m_s = deque(map(self._joints_for, poses)), speed_m_s

    def release(self, opening_m: float) -> None:
        self._half_opening_m = float(np.clip(opening_m, 0, self._size.max_opening)) / 2
        if self._sucked:
            self._scene.data.eq_active[self._weld] = self._sucked = 0

    def grip(self) -> None:
        if self.tool == JAWS:
            self._half_opening_m = -_SQUEEZE_M / 2
        elif number := held_object(self._scene, self.pose, self._size.cup_diameter):
            model, data, self._sucked = self._scene.model, self._scene.data, number
            to_hand = data.xmat[self.body].reshape(3, 3).T
            turn = Rotation.from_matrix(to_hand @ data.xmat[number].reshape(3, 3))
            place = to_hand @ (data.xpos[number] - data.xpos[self.body])
            model.eq_data[self._weld, :11] = (0, 0, 0, *place, *mujoco_quaternion(turn), 0.1)
            data.eq_active[self._weld] = 1

    def drive(self, seconds: float) -> None:
        """Advances the motors' targets by this much time."""
        targets = self._scene.data.ctrl
        most_m = _JAWS_M_S * seconds / 2
        gap_m = self._half_opening_m - targets[-1]
        is_there = abs(gap_m) <= most_m
        targets[-2:] = self._half_opening_m if is_there else targets[-1] + np.sign(gap_m) * most_m
        while self._goals and seconds > 0:
            step = self._goals[0] - targets[: self._joints]
            needed_s = np.linalg.norm(step[:3]) / self._speed_m_s
            needed_s = max(needed_s, np.abs(step[3:]).max() / _TURN_RAD_S, 1e-9)
            targets[: self._joints] += step * min(1, seconds / needed_s)
            if needed_s <= seconds:
                self._goals.popleft()
            seconds -= needed_s

    def touched_bodies(self) -> set[int]:
        """Returns the bodies that the hand touches now. The table is part of body 0."""
        data = self._scene.data
        pairs = self._scene.model.geom_bodyid[data.contact.geom[data.contact.dist < 0]]
        return set(pairs[pairs.max(axis=1, initial=0) >= self.body].min(axis=1).tolist())

    def under_lip(self) -> set[int]:
        """Returns the bodies that the cup's soft lip presses on."""
        if self.tool != SUCTION:
            return set()
        return probe_lip(self._scene, self.pose, self._size.cup_diameter).touched

    @property
    def _weld(self) -> int:
        return int(self._scene.model.equality(f"object {self._sucked}").id)

    def _joints_for(self, pose: Array) -> Array:
        angles = Rotation.from_matrix(pose[:3, :3] @ _FLIP).as_euler("ZYX")
        yaw_now = self._scene.data.ctrl[3]
        angles[0] = yaw_now + (angles[0] - yaw_now + np.pi) % (2 * np.pi) - np.pi
        return np.array([*(pose[:3, 3] - (0, 0, PARKED_M)), *angles])
