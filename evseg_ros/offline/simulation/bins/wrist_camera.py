"""Simulates the cell's camera, and the calibration and TF that its robot publishes."""

from collections.abc import Iterator

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.cell_defaults import BASE_FRAME, TOOL_FRAME
from evseg_ros.offline.simulation.bins.world import World
from evseg_ros.offline.simulation.radiance.moving_camera import light_on_sensor
from evseg_ros.offline.simulation.robot.camera import (
    CALIBRATION,
    CAMERA_ON_TOOL,
    RENDERED_FIELD,
    rendered_places,
)
from evseg_ros.offline.simulation.scenes.renderer import Renderer, Viewpoint
from evseg_ros.offline.simulation.sensor.davis import DARK, Davis, DavisSettings, luminance
from evseg_ros.offline.simulation.sensor.driver_bags import CAMERA_FRAME
from evseg_ros.sensor.data import DAVIS346
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.rig import Item

_EXPOSURE_US = 5_000
# The last render is reused until a joint has moved this far, in metres or radians.
_UNSEEN_MOVE = 2e-4


class WristCamera:
    """The camera on the hand. It is its own sensor's radiance source, and shows the world as it is.

    `tool0` lies `tool_offset` behind the fingertips. The hand is not in the pictures.
    """

    size = DAVIS346
    # With a speed of zero, the sensor model samples the light once a window.
    speed_px_per_us = 0.0

    def __init__(self, world: World) -> None:
        self._world, self.renderer = world, Renderer(world.scene)
        self.renderer.relight(world.rng)
        self.renderer.expose(self._viewpoint())
        self._lens, self._light = rendered_places(), np.zeros(0, np.float32)
        self._rendered = np.full(world.scene.model.nq, np.inf)
        self._back = np.eye(4)
        self._back[2, 3] = -world.settings.tool_offset
        self.restart()

    def close(self) -> None:
        self.renderer.close()

    def restart(self) -> None:
        """Starts the sensor anew, so that skipping unfilmed windows makes no events."""
        sensor = DARK if self._world.settings.sim_dark else DavisSettings()
        # The same seed gives the same fixed-pattern noise, as one sensor would have.
        rng = np.random.default_rng(self._world.settings.sim_seed)
        self._davis = Davis(self, sensor, rng, self._world.now_us)
        rng.bit_generator.advance(self._world.now_us << 32)  # type: ignore[attr-defined]

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        joints = self._world.scene.data.qpos
        if np.abs(joints - self._rendered).max() > _UNSEEN_MOVE:
            self._light = light_on_sensor(self.renderer.render_rgb(self._viewpoint()), self._lens)
            self._rendered = joints.copy()
        return self._light if colour else luminance(self._light)

    def fixed_items(self) -> Iterator[Item]:
        """Yields the lens and the mount."""
        yield CALIBRATION
        mount = np.linalg.inv(self._back) @ CAMERA_ON_TOOL
        yield Transform.from_matrix(TOOL_FRAME, CAMERA_FRAME, mount)

    def window_items(self) -> Iterator[Item]:
        """Yields the TF, events and frame of the window that the world has just gone through."""
        now_us, tool = self._world.now_us, self._world.hand.pose @ self._back
        yield Transform.from_matrix(BASE_FRAME, TOOL_FRAME, tool, 1000 * now_us)
        yield self._davis.batch_until(now_us)
        yield self._davis.frame(now_us, _EXPOSURE_US)

    def _viewpoint(self) -> Viewpoint:
        return Viewpoint.of_pose(self._world.camera_pose, RENDERED_FIELD)
