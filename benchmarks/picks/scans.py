"""Describes how a wrist camera scans a cell, and all that the robot publishes meanwhile."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.radiance.moving_camera import MovingCamera
from evseg_ros.offline.simulation.robot.camera import (
    CALIBRATION,
    CAMERA_ON_TOOL,
    RENDERED_FIELD,
    rendered_places,
)
from evseg_ros.offline.simulation.scenes.layout import yaw
from evseg_ros.offline.simulation.scenes.renderer import Renderer, Viewpoint
from evseg_ros.offline.simulation.sensor.davis import DavisSettings, RadianceSource
from evseg_ros.offline.simulation.sensor.filming import film
from evseg_ros.sensor.data import EventBatch
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.rig import Item
from evseg_ros.windows.window import WINDOW_US

SCAN_WINDOWS = 48
# By default a scan bends through a third of a circle. The angle is in radians.
ARC = 2 * np.pi / 3
_MOVING_US = 34 * WINDOW_US
_RAMP_SHARE = 0.15


@dataclass(frozen=True)
class Scan:
    """A level camera trajectory over the origin, which starts and ends at rest.

    The wrist does not turn. `length_m` is the distance between the two ends. On the way, the
    direction changes by `bend` radians, so a bend of zero makes the trajectory straight.
    """

    heading: float
    tilt: float
    roll: float
    bend: float = ARC
    length_m: float = 0.15
    height_m: float = 0.6

    @classmethod
    def draw(cls, rng: Generator, bend: float = ARC, length_m: float = 0.15) -> "Scan":
        heading, tilt = rng.uniform(0, 2 * np.pi), rng.uniform(-0.15, 0.15)
        return cls(heading, tilt, rng.normal(0, 0.1), bend, length_m)

    def viewpoint(self, t_us: float) -> Viewpoint:
        times = np.clip(t_us / _MOVING_US, 0, 1) - np.array([0, _RAMP_SHARE, 1 - _RAMP_SHARE])
        done = times.clip(0) ** 2 @ (1, -1, -1) / (2 * _RAMP_SHARE * (1 - _RAMP_SHARE))
        along, across = done - 0.5, 0.0
        if self.bend:
            angle, half = self.bend * along, self.bend / 2
            radius = 0.5 / np.sin(half)
            along, across = radius * np.sin(angle), radius * (np.cos(angle) - np.cos(half / 2) ** 2)
        target_m = yaw(self.heading).apply((self.length_m * along, self.length_m * across, 0))
        distance_m = self.height_m / np.cos(self.tilt)
        return Viewpoint(target_m, distance_m, self.tilt, 0, self.roll, RENDERED_FIELD)

    def camera_pose(self, t_us: float) -> Array:
        return self.viewpoint(t_us).optical_pose

    def source(
        self, renderer: Renderer, advance: Callable[[float], None] | None = None
    ) -> MovingCamera:
        """Returns what the camera sees. Its renders are cached, so filming it twice is quick.

        In a scene that moves, `advance` puts the objects where they are at a time in µs.
        """

        def path(t_us: float) -> Viewpoint:
            if advance:
                advance(t_us)
            return self.viewpoint(t_us)

        # The picture moves by about 3 px a window, but a speed of 2 renders it only once a window.
        return MovingCamera(
            renderer,
            path,
            speed_px=2,
            lens=rendered_places(),
            kept=2 * SCAN_WINDOWS,
            still_from_us=np.inf if advance else _MOVING_US * bool(self.length_m),
        )

    def stream(
        self, source: RadianceSource, sensor: DavisSettings, rng: Generator
    ) -> Iterator[Item]:
        """Yields all that a robot would publish: calibration, TF, events and frames."""
        yield CALIBRATION
        yield Transform.from_matrix("tool0", "event_camera", CAMERA_ON_TOOL)
        tf_us = 0
        for item in film(source, sensor, rng, end_us=SCAN_WINDOWS * WINDOW_US):
            while isinstance(item, EventBatch) and tf_us <= item.events["t_us"][-1] + WINDOW_US:
                tool = self.camera_pose(tf_us) @ np.linalg.inv(CAMERA_ON_TOOL)
                yield Transform.from_matrix("base_link", "tool0", tool, 1000 * tf_us)
                tf_us += 20_000
            yield item
