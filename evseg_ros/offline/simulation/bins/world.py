"""Steps the cell's physics, one window at a time."""

import mujoco
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.cell_defaults import BIN_FLOOR_M
from evseg_ros.offline.simulation.bins.filling import filled_bin
from evseg_ros.offline.simulation.bins.hand import Hand
from evseg_ros.offline.simulation.robot.camera import CAMERA_ON_TOOL
from evseg_ros.offline.simulation.robot.gripper import UNDRAWN
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US

# The motors get new targets `_DRIVES` times a window, with `_STEPS` physics steps each time.
_DRIVES = 5
_STEPS = 2
# From this height the camera sees all of a bin of this size. A close-up is taken from this share of
# the height.
_USUAL_HEIGHT_M, _USUAL_BIN_M, _CLOSE_UP_SHARE = 0.55, (0.36, 0.26, 0.12), 0.73
# An object has left the bin once it is this far beyond the bin's floor, and is not held.
_BEYOND_M = 0.07
_AWAY_M = (0, 0, -5)


class World:
    """A bin with `count` objects, which are numbered from 1, and the hand above it.

    `removed` has the objects that were let go beyond the bin, or fell out; they vanish.
    `fixture_hits` counts the times that the hand has come into contact with the table or the bin.
    `overview`, `drop` and `heights_m` are as for a `Station`, but `drop` is the fingertips' pose.
    """

    def __init__(self, settings: Settings, assets: Assets | None = None) -> None:
        self.settings, self.count = settings, settings.sim_objects
        self.rng = np.random.default_rng(settings.sim_seed)
        self.scene = filled_bin(self.rng, settings, assets)
        self.scene.model.opt.timestep = WINDOW_US / 1e6 / _DRIVES / _STEPS
        _, width, depth = settings.sim_bin
        height_m = _USUAL_HEIGHT_M * max(1, *np.divide(settings.sim_bin, _USUAL_BIN_M))
        self.heights_m = height_m, _CLOSE_UP_SHARE * height_m
        self.overview = _looking_down(0, 0, BIN_FLOOR_M + height_m)
        self.drop = _looking_down(0, width / 2 + 0.2, depth + 0.16)
        self.hand = Hand(self.scene, settings, self.overview @ np.linalg.inv(CAMERA_ON_TOOL))
        self.now_us = self.fixture_hits = 0
        self.removed: set[int] = set()
        self._touches_fixture = False

    @property
    def camera_pose(self) -> Array:
        return np.asarray(self.hand.pose @ CAMERA_ON_TOOL)

    @property
    def places(self) -> Array:
        """A (count, 7) array of each object's position and quaternion."""
        return np.asarray(self.scene.data.qpos[: 7 * self.count].reshape(self.count, 7))

    def step(self) -> None:
        """Advances the world by one window."""
        model, data, touched = self.scene.model, self.scene.data, set()
        for _ in range(_DRIVES):
            self.hand.drive(_STEPS * model.opt.timestep)
            mujoco.mj_step(model, data, nstep=_STEPS)
            touched |= self.hand.touched_bodies()
        self.now_us += WINDOW_US
        if self.hand.pose[2, 3] < self.settings.sim_bin[2] + 0.02:
            touched |= self.hand.under_lip()
        touches_fixture = any(not 0 < body <= self.count for body in touched)
        self.fixture_hits += touches_fixture and not self._touches_fixture
        self._touches_fixture = touches_fixture
        self._remove_those_outside()
        mujoco.mj_kinematics(model, data)

    def _remove_those_outside(self) -> None:
        model, data = self.scene.model, self.scene.data
        limits = np.divide(self.settings.sim_bin[:2], 2) + _BEYOND_M
        is_out = (np.abs(self.places[:, :2]) > limits).any(axis=1)
        if self.hand.is_holding:
            is_out &= self.places[:, 2] < self.settings.sim_bin[2] / 2
        self.removed |= set((np.flatnonzero(is_out) + 1).tolist())
        for number in self.removed:
            geom = model.body_geomadr[number]
            model.geom_contype[geom] = model.geom_conaffinity[geom] = 0
            # A mesh costs time in each render even where it is out of view.
            model.geom_group[geom] = UNDRAWN
            self.places[number - 1, :3] = _AWAY_M
            data.qvel[6 * (number - 1) : 6 * number] = 0


def _looking_down(x: float, y: float, z: float) -> Array:
    return np.array([[1, 0, 0, x], [0, -1, 0, y], [0, 0, -1, z], [0, 0, 0, 1.0]])
