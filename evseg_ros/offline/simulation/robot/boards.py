"""Films a printed board while an arm waves the camera over it, or waves it before the camera."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.mapping.lens import Lens
from evseg_ros.offline.calibration.arm import pose_of
from evseg_ros.offline.calibration.board import Board
from evseg_ros.offline.calibration.model import RigModel
from evseg_ros.offline.calibration.rig_files import parameter_file, rig_values, table_values
from evseg_ros.offline.simulation.datasets.clip_names import TRUTH_FOLDER
from evseg_ros.offline.simulation.sensor.davis import Davis, DavisSettings, log_uniform
from evseg_ros.offline.simulation.sensor.driver_bags import CAMERA_FRAME, DriverBag
from evseg_ros.sensor.bag_writer import new_bag
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame, Size, make_events
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.rig import Item
from evseg_ros.windows.window import WINDOW_US

BASE_FRAME, TOOL_FRAME = "base_link", "tool0"

_SQUARE_PX = 48
_MAX_CORNERS_A_SIDE = 24
_MARGIN_SQUARES = 0.7
_INK, _PAPER = 0.07, 0.9
# TF starts before the camera and ends after it, so that every frame has a pose at any offset.
_TF_LEAD_US = 200_000
_TF_NOISE_RADIANS = np.radians(0.02)


@dataclass(frozen=True)
class Wave:
    """The motion of a calibration, as the camera sees it.

    The board goes out to each corner of the picture in turn, and back to the middle. Meanwhile the
    camera tilts both ways, rolls, and comes nearer and goes farther. `turns` has the three
    amplitudes in radians. `reach` is the share of the picture that the board crosses, and `zoom`
    the share by which its distance varies. At a `distance` of 1, the board just fills the picture.
    """

    phases: tuple[float, ...]
    turns: tuple[float, ...] = (0.42, 0.42, 0.6)
    reach: float = 1.0
    zoom: float = 0.2
    distance: float = 1.8
    seconds: float = 15.0

    def board_in_camera(self, t_us: float, lens: Calibration, board: Board) -> Array:
        angle = 2 * np.pi * t_us / (1e6 * self.seconds)
        *swings, nearness = np.sin(angle * np.array([3.3, 4.4, 1.7, 2.6]) + self.phases)
        half_view = np.divide(lens.size, 2 * lens.matrix[0])
        fitting_m = (np.multiply(board.squares, board.square_m) / (2 * half_view)).max()
        petal = 1.05 * self.reach * np.sin(2 * angle) * np.array([np.cos(angle), np.sin(angle)])
        ray = np.append(petal * half_view, 1)
        distance_m = self.distance * fitting_m * (1 + self.zoom * nearness)
        turn = Rotation.from_euler("XYZ", np.multiply(self.turns, swings))
        return pose_of(turn, distance_m * ray / np.linalg.norm(ray))


@dataclass(frozen=True)
class BoardCell:
    """A simulated rig to calibrate: its true values, and how it is filmed.

    `mount` is the camera's pose on the tool, and `board_pose` is the board's in the base's frame.
    If the camera `is_fixed`, then the board is on the tool and the camera in the base's frame.
    `offset_s` is the true `time_offset`.
    """

    board: Board
    lens: Calibration
    mount: Array
    board_pose: Array
    offset_s: float
    is_fixed: bool
    wave: Wave
    sensor: DavisSettings
    exposure_us: int
    frame_interval_us: int
    defocus_px: float
    tf_interval_us: int
    tf_noise_m: float = 0.0002

    @classmethod
    def draw(cls, rng: Generator, board: Board, *, is_fixed: bool = False) -> "BoardCell":
        focal_px = rng.uniform(240, 400)
        cx, cy = (np.divide(DAVIS346, 2) + rng.uniform(-10, 10, 2)).tolist()
        matrix = focal_px, 0, cx, 0, focal_px * rng.normal(1, 0.001), cy, 0, 0, 1
        k1 = rng.uniform(-0.38, -0.05)
        distortion = k1, rng.uniform(0.9, 1.4) * k1**2, *rng.normal(0, 0.001, 2).tolist(), 0
        on_tool = _pose(rng, 0.15, rng.uniform((-0.08, -0.08, -0.05), (0.08, 0.08, 0.12)))
        facing_down = np.diag([1, -1, -1, 1])
        place = rng.uniform((0.35, -0.3, -0.2), (0.7, 0.3, 0.2))
        on_table = _pose(rng, np.radians(0.15), place) @ facing_down
        overhead = _pose(rng, 0.15, np.add(place, (0, 0, 0.7))) @ facing_down
        sensor = DavisSettings(
            colour=bool(rng.integers(2)),
            white_level=log_uniform(rng, 0.2, 1.1),
            read_noise=rng.uniform(0.8, 2.5),
            column_noise=rng.uniform(0.2, 1.5),
            column_stripes=rng.uniform(-1.5, 1.5),
            row_noise=rng.uniform(0, 0.8),
            shot_noise=rng.uniform(0.05, 0.25),
            threshold=0.45,
        )
        return cls(
            board,
            Calibration(DAVIS346, matrix, distortion),
            *((overhead, on_tool) if is_fixed else (on_tool, on_table)),
            offset_s=rng.uniform(-0.1, 0.1),
            is_fixed=is_fixed,
            wave=Wave(tuple(rng.uniform(0, 2 * np.pi, 4))),
            sensor=sensor,
            exposure_us=int(rng.uniform(3_000, 15_000)),
            frame_interval_us=int(rng.choice([25_000, 40_000, 50_000])),
            defocus_px=rng.uniform(0.4, 1.1),
            tf_interval_us=int(rng.choice([8_000, 10_000, 20_000])),
        )

    def true_values(self) -> dict[str, Any]:
        """Returns the settings that a perfect calibration would give."""
        rig = RigModel(self.board, self.lens, self.mount, self.board_pose, self.offset_s)
        # The dv driver stamps the start of an exposure, so the offset depends on its length.
        values = {"exposure_us": self.exposure_us}
        if self.is_fixed:
            return rig_values(rig, BASE_FRAME, CAMERA_FRAME) | values
        normal = -self.board_pose[:3, 2]
        table = table_values(BASE_FRAME, normal, float(normal @ self.board_pose[:3, 3]))
        return rig_values(rig, TOOL_FRAME, CAMERA_FRAME) | table | values

    def board_in_camera(self, t_us: float) -> Array:
        return self.wave.board_in_camera(t_us, self.lens, self.board)

    def tool_pose(self, t_us: float) -> Array:
        ends = self.mount @ self.board_in_camera(t_us) @ np.linalg.inv(self.board_pose)
        return np.asarray(ends if self.is_fixed else np.linalg.inv(ends))

    def stream(self, rng: Generator, *, has_events: bool = True) -> Iterator[Item]:
        """Yields TF, events and frames on the sensor's clock, which starts a little after TF's.

        Without `has_events`, each window has a single event, which is enough to tie the clocks.
        """
        start_us = 2 * _TF_LEAD_US + max(0, round(-1e6 * self.offset_s))
        end_us = start_us + round(1e6 * self.wave.seconds)
        davis = Davis(_BoardSource(self, rng), self.sensor, rng, start_us)
        tf_us, frame_us = start_us - _TF_LEAD_US, start_us + WINDOW_US
        for now_us in range(start_us + WINDOW_US, end_us + 1, WINDOW_US):
            while tf_us <= now_us + _TF_LEAD_US * (now_us + WINDOW_US > end_us):
                yield self._transform(tf_us, rng)
                tf_us += self.tf_interval_us
            if has_events:
                yield davis.batch_until(now_us)
            else:
                yield EventBatch(
                    make_events(*np.array([[now_us - 1], [0], [0], [0]])), self.lens.size
                )
            while frame_us + self.exposure_us // 2 <= now_us:
                yield _through_mosaic(davis.frame(frame_us, self.exposure_us))
                frame_us += self.frame_interval_us

    def _transform(self, t_us: int, rng: Generator) -> Transform:
        turn = Rotation.from_rotvec(rng.normal(0, _TF_NOISE_RADIANS, 3))
        pose = self.tool_pose(t_us) @ pose_of(turn, rng.normal(0, self.tf_noise_m, 3))
        stamp_ns = 1000 * t_us + round(1e9 * self.offset_s)
        return Transform.from_matrix(BASE_FRAME, TOOL_FRAME, pose, stamp_ns)


def write_board_bag(folder: Path, board: Board, seed: int, driver: str, is_fixed: bool) -> None:
    """Writes a bag with neither a lens nor a mount in it, and the true ones as a parameter file."""
    if max(board.corners) > _MAX_CORNERS_A_SIDE:
        raise EvsegError(f"a DAVIS346 cannot resolve over {_MAX_CORNERS_A_SIDE} corners a side")
    rng = np.random.default_rng(seed)
    cell = BoardCell.draw(rng, board, is_fixed=is_fixed)
    with new_bag(folder) as writer:
        bag = DriverBag(writer, driver)
        for item in cell.stream(rng):
            bag.write(item)
        (writer.folder / TRUTH_FOLDER).mkdir()
        truth = parameter_file(cell.true_values(), "The simulated rig, exactly.")
        (writer.folder / TRUTH_FOLDER / "rig.yaml").write_text(truth)


def _pose(rng: Generator, tilt: float, position: Array) -> Array:
    """Returns a pose with a random turn about z, and a tilt of about `tilt` radians."""
    angles = *rng.normal(0, tilt, 2), rng.uniform(0, 2 * np.pi)
    return pose_of(Rotation.from_euler("XYZ", angles), position)


def _through_mosaic(frame: Frame) -> Frame:
    """Passes a colour frame through a Bayer mosaic.

    A colour sensor measures one colour at each pixel, and its driver interpolates the others.
    """
    if frame.image.ndim == 2:
        return frame
    mosaic = frame.image[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = frame.image[::2, ::2, 0], frame.image[1::2, 1::2, 2]
    return replace(frame, image=cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2RGB))


class _BoardSource:
    """A radiance source of the board on a mottled plane, with uneven light and vignetting."""

    def __init__(self, cell: BoardCell, rng: Generator) -> None:
        self._cell, board = cell, cell.board
        self._rays = np.ascontiguousarray(Lens(cell.lens).rays[..., :2])
        radii = np.linalg.norm(self._rays, axis=2)
        self._vignette = 1 - np.float32(rng.uniform(0.1, 0.5)) * (radii / radii.max()) ** 2
        self._tint = rng.uniform((0.7, 1, 0.5), (1, 1, 0.9)).astype(np.float32)[:, None]

        def mottled(cells: int, low: float, high: float) -> Array:
            coarse = rng.uniform(low, high, (cells, cells)).astype(np.float32)
            return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)

        sheet = _INK + (_PAPER - _INK) / 255 * board.picture(_SQUARE_PX)
        sheet = np.pad(sheet, round(_MARGIN_SQUARES * _SQUARE_PX), constant_values=_PAPER)
        side = 3 * max(sheet.shape)
        plane = mottled(40, 0.15, 0.5)
        top, left = np.subtract(side, sheet.shape) // 2
        plane[top : top + sheet.shape[0], left : left + sheet.shape[1]] = sheet
        # A pixel gathers light over its area, which is about this wide on the sheet.
        footprint = _SQUARE_PX * max(np.divide(board.squares, cell.lens.size)) * cell.wave.distance
        self._plane = cv2.GaussianBlur(plane * mottled(5, 0.7, 1), (0, 0), 0.45 * footprint)
        scale, middle = _SQUARE_PX / board.square_m, (side - 1) / 2
        self._to_plane = np.array([[scale, 0, middle], [0, scale, middle], [0, 0, 1]])

    @property
    def size(self) -> Size:
        return self._cell.lens.size

    @cached_property
    def speed_px_per_us(self) -> float:
        step_us = 50_000
        times_us = np.arange(0, 1e6 * self._cell.wave.seconds, step_us)
        corner = np.append(self._cell.board.points[0], 1)
        points = np.array([self._cell.board_in_camera(t_us) @ corner for t_us in times_us])
        steps = np.linalg.norm(np.diff(points[:, :2] / points[:, 2:3], axis=0), axis=1)
        return float(self._cell.lens.matrix[0] * steps.max() / step_us)

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        to_board = np.linalg.inv(self._cell.board_in_camera(t_us)[:3, [0, 1, 3]])
        x, y = cv2.split(cv2.perspectiveTransform(self._rays, self._to_plane @ to_board))
        seen = cv2.remap(self._plane, x, y, cv2.INTER_LINEAR, borderValue=(0.3,))
        light: Array = cv2.GaussianBlur(seen, (0, 0), self._cell.defocus_px) * self._vignette
        return cv2.merge([light * gain for gain in self._tint]) if colour else light
