"""Gives the pick loop an arm, grippers and perception in the simulated cell, without ROS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.cell_defaults import for_simulated_cell
from evseg_ros.offline.simulation.bins.world import World
from evseg_ros.offline.simulation.bins.wrist_camera import WristCamera
from evseg_ros.offline.simulation.robot.camera import CAMERA_ON_TOOL
from evseg_ros.picking.answers import Answer
from evseg_ros.picking.loop import Station
from evseg_ros.picking.picker import Picker
from evseg_ros.pipeline import Perception, Pipeline, Result
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings

_TRAVEL_M_S, _THERE_M = 0.5, 0.002
# The fingertips travel this far above the bin's rim, which leaves room for what they hold.
_ABOVE_RIM_M = 0.16
# These are the longest waits for a blocked hand to rest, and for an answer to settle.
_MOST_SETTLING_WINDOWS, _MOST_ANSWER_WINDOWS = 12, 40


class SimulatedPerceiver:
    """The pipeline, run on the cell's camera. It films only the scans, which saves most renders.

    `settings` replaces the settings that `for_simulated_cell` gives, for example with those of a
    calibration.
    """

    def __init__(self, world: World, camera: WristCamera, settings: Settings | None = None) -> None:
        self._world, self._camera = world, camera
        self._settings = settings or for_simulated_cell(world.settings)
        self._perception, self._picker = Perception(self._settings), Picker(self._settings)
        self.on_result: Callable[[Result], None] = lambda _: None
        self.start_scan()

    def start_scan(self) -> None:
        self._stream: tuple[Rig, Pipeline] | None = None
        self.result: Result | None = None

    def film(self) -> None:
        """Advances the world by one window, and gives that window to the pipeline."""
        if not self._stream:
            rig = Rig()
            list(rig.sift(self._camera.fixed_items()))
            self._camera.restart()
            self._stream = rig, Pipeline(self._settings, perception=self._perception, rig=rig)
            self._stream[1].grasping.start_scan()
        rig, pipeline = self._stream
        self._world.step()
        for item in rig.sift(self._camera.window_items()):
            for window in pipeline.synchronizer.push(item):
                for self.result in pipeline.step(window):
                    self.on_result(self.result)

    def ask(self, object_id: int = 0, class_name: str = "") -> Answer:
        return self._picker.answer(self._settled(), object_id, class_name)

    def report_failure(self, offer_id: str) -> None:
        self._picker.report_failure(offer_id)

    def is_gone(self, offer_id: str) -> bool | None:
        return self._picker.is_gone(offer_id, self._settled())

    def _settled(self) -> Result:
        for _ in range(_MOST_ANSWER_WINDOWS):
            if self.result and self.result.situation.is_settled:
                break
            self.film()
        assert self.result
        return self.result


@dataclass
class SimulatedArm:
    """The pick loop's arm and gripper, which move the simulated hand.

    `film` advances the world by one window with the camera, and `step` does so without it.
    """

    world: World
    film: Callable[[], None]
    step: Callable[[], None]

    def scan(self, camera_poses: Sequence[Array]) -> None:
        poses = [pose @ np.linalg.inv(CAMERA_ON_TOOL) for pose in camera_poses]
        self._travel(poses[0])
        if len(poses) > 1:
            self.world.hand.follow(poses[1:])
            self.finish(self.film)

    def move_to(self, pose: Array, tool: str) -> bool:
        if tool != self.world.hand.tool:
            self.world.hand.change_tool(tool)
        self._travel(self._tips(pose, tool))
        return True

    def move_straight(self, pose: Array, tool: str) -> bool:
        self.world.hand.follow([self._tips(pose, tool)])
        self.finish(self.step)
        return True

    def open(self, opening_m: float) -> None:
        self.world.hand.release(opening_m)
        self.finish(self.step)

    def close(self) -> None:
        self.world.hand.grip()
        self.finish(self.step)

    def is_holding(self) -> bool:
        return self.world.hand.is_holding

    def finish(self, step: Callable[[], None]) -> None:
        """Calls `step` until the hand is at rest, or has had its time to settle."""
        while self.world.hand.is_commanded:
            step()
        for _ in range(_MOST_SETTLING_WINDOWS):
            step()
            if self.world.hand.is_at_rest:
                return

    def station(self) -> Station:
        world, drop = self.world, self.world.drop.copy()
        drop[2, 3] += max(map(world.settings.offset_of, world.settings.tools))
        grippers = dict.fromkeys(world.settings.tools, self)
        return Station(self, grippers, world.overview, drop, world.heights_m)

    def _tips(self, pose: Array, tool: str) -> Array:
        tips = pose.copy()
        tips[:3, 3] += self.world.settings.offset_of(tool) * pose[:3, 2]
        return tips

    def _travel(self, goal: Array) -> None:
        self.world.hand.follow(way_over_bin(self.world, goal), _TRAVEL_M_S)
        self.finish(self.step)


def way_over_bin(world: World, goal: Array) -> list[Array]:
    """Returns poses that take the hand up, across and down to the goal."""
    start, end = world.hand.pose, goal.copy()
    if np.abs(start - goal).max() < _THERE_M:
        return [goal]
    for pose in (start, end):
        pose[2, 3] = max(pose[2, 3], world.settings.sim_bin[2] + _ABOVE_RIM_M)
    return [start, end, goal]
