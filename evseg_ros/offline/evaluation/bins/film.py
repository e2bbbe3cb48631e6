"""Draws the pick loop, with the camera's result beside a view of the cell from outside."""

from collections.abc import Callable

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.bins.world import World
from evseg_ros.offline.simulation.robot.gripper import UNDRAWN
from evseg_ros.offline.simulation.scenes.renderer import RENDER_SIZE, Renderer, Viewpoint
from evseg_ros.output.overlay import draw_overlay, write_on
from evseg_ros.results import Result
from evseg_ros.sensor.data import Size
from evseg_ros.windows.window import WINDOW_US

FILM_SIZE = Size(2 * RENDER_SIZE.width, RENDER_SIZE.height)


class Film:
    """A `Watcher` that hands each of its BGR pictures to `add`.

    It draws only one window in `stride`, because each picture takes a render of its own.
    """

    def __init__(self, add: Callable[[Array], None], stride: int = 4) -> None:
        self._add, self._stride = add, stride
        self._result: Result | None = None

    def __call__(self, world: World, renderer: Renderer, result: Result | None) -> None:
        self._result = result or self._result
        if not self._result or world.now_us // WINDOW_US % self._stride:
            return
        target, distance_m = np.array([0, 0.06, 0.1]), 1.45 * world.heights_m[0]
        groups = world.scene.model.geom_group
        groups[world.hand.geoms] = 0
        outside = renderer.render(Viewpoint(target, distance_m, 0.7, 0.6)).rgb[..., ::-1]
        groups[world.hand.geoms] = UNDRAWN
        picture = np.hstack([cv2.resize(draw_overlay(self._result, 2), RENDER_SIZE), outside])
        text = f"simulated: {world.now_us / 1e6:.0f} s, {world.count - len(world.removed)} left"
        write_on(picture, text, (RENDER_SIZE.width + 8, 20))
        self._add(picture)
