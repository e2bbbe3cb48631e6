"""Blocks on a table at z = 0, drawn with OpenCV's own projection, and a robot that films them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import cv2
import numpy as np

from evseg_ros.pipeline import GraspStage, Result
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import DAVIS346, Frame, join_events
from evseg_ros.sensor.poses import Transform, quaternion_of
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US, Window
from support.streams import arrival_us
from support.tabletop import filmed

LENS = Calibration(DAVIS346, (300, 0, 170, 0, 302, 128, 0, 0, 1), (-0.3, 0.1, 0.001, -0.001, 0))
MOUNT = np.array([[0, -1, 0, 0.05], [1, 0, 0, 0], [0, 0, 1, 0.02], [0, 0, 0, 1.0]])
# The same two, as a rig file has them.
RIG = {
    "lens_size": list(LENS.size),
    "lens_intrinsics": [300.0, 302.0, 170.0, 128.0],
    "lens_distortion": list(map(float, LENS.distortion)),
    "mount_frame": "tool0",
    "mount_position": MOUNT[:3, 3].tolist(),
    "mount_orientation": list(quaternion_of(MOUNT)),
}
# What a robot's clock reads at the sensor's zero.
HOST_US = 1_800_000_000 * 10**6
_FINE = 3


@dataclass(frozen=True)
class Block:
    """`yaw` is the direction of its `width`."""

    x: float
    y: float
    width: float = 0.04
    length: float = 0.09
    height: float = 0.05
    yaw: float = 0.4

    def is_gripped_at(self, x, y):
        """A straight scan can leave the space beside the middle unmeasured.

        The planner then takes its next place, which is 12% of the length further along.
        """
        offset = complex(x - self.x, y - self.y) / np.exp(1j * self.yaw)
        return abs(offset.real) < 0.006 and abs(offset.imag) < 0.15 * self.length

    def corners(self, scale=1.0):
        """Four at its foot, then four at its top."""
        sides = np.array(
            [complex(a * self.width, b * self.length) for a, b in product((-1, 1), repeat=2)]
        )
        places = complex(self.x, self.y) + scale * sides / 2 * np.exp(1j * self.yaw)
        return np.array([(each.real, each.imag, z) for z in (0, self.height) for each in places])


_DOTS = [
    Block(x, y, 0.012, 0.02, 0, yaw)
    for x, y, yaw in np.random.default_rng(0).uniform(-1, 1, (60, 3)) * (0.35, 0.25, 3)
]


def looking_down(x, y=0.0, z=0.6, turn=(0.08, -0.05, 0.1)):
    pose = np.eye(4)
    pose[:3, :3] = np.diag([1, -1, -1]) @ cv2.Rodrigues(np.array(turn, float))[0]
    pose[:3, 3] = x, y, z
    return pose


def scan(window):
    """15 cm in 30 windows, then at rest."""
    return looking_down(-0.075 * np.cos(np.pi * min(window / 30, 1)))


def arc(window):
    """A third of a circle in 30 windows, between ends 15 cm apart, and then at rest."""
    angle = -np.pi / 3 * np.cos(np.pi * min(window / 30, 1))
    return looking_down(0.087 * np.sin(angle), 0.087 * np.cos(angle) - 0.065)


def circle(window):
    """A camera that never stops, 7 cm from the middle."""
    return looking_down(0.07 * np.sin(window / 14), 0.07 * np.cos(window / 14))


def project(points, pose):
    seen = (points - pose[:3, 3]) @ pose[:3, :3]
    matrix, distortion = np.reshape(LENS.matrix, (3, 3)).astype(float), np.array(LENS.distortion)
    return cv2.projectPoints(seen, np.zeros(3), np.zeros(3), matrix, distortion)[0][:, 0]


def paint(canvas, points, pose, value):
    """The points' hull, on a canvas that is three times as fine as the sensor."""
    seen = (points - pose[:3, 3]) @ pose[:3, :3]
    # Beyond this the lens model folds back.
    if (np.hypot(*seen.T[:2]) < 1.1 * seen[:, 2]).all():
        hull = cv2.convexHull(np.rint(_FINE * project(points, pose) + 1).astype(np.int32))
        cv2.fillConvexPoly(canvas, hull, value)


def blank(value, dtype):
    return np.full(np.multiply(DAVIS346.shape, _FINE), value, dtype)


@dataclass(frozen=True)
class World:
    """`blocks` gives them by id, and `camera` its pose, at a time in windows.

    `fixtures` are blocks without a mask. The table has `dots` printed on it, or is plain.
    """

    blocks: Callable[[float], dict[int, Block]]
    camera: Callable[[float], np.ndarray] = scan
    fixtures: tuple[Block, ...] = ()
    dots: bool = False
    size = DAVIS346
    speed_px_per_us = 2 / WINDOW_US

    def light(self, t_us, *, colour=False):
        canvas, pose = blank(0.7, np.float32), self.camera(t_us / WINDOW_US)
        blocks = [*self.blocks(t_us / WINDOW_US).values(), *self.fixtures]
        for dot in _DOTS if self.dots else ():
            paint(canvas, dot.corners()[:4], pose, 0.45)
        for block in blocks:
            paint(canvas, block.corners(1.12)[:4], pose, 0.5)
        for block in blocks:
            paint(canvas, block.corners(), pose, 0.08)
            paint(canvas, block.corners()[4:], pose, 0.25)
            paint(canvas, block.corners(0.5)[4:], pose, 0.15)
        return cv2.resize(canvas, DAVIS346, interpolation=cv2.INTER_AREA)

    def transforms(self, windows, host_us=0):
        yield Transform.from_matrix("tool0", "event_camera", MOUNT)
        for t_us in range(0, (windows + 2) * WINDOW_US, 20_000):
            tool = self.camera(t_us / WINDOW_US) @ np.linalg.inv(MOUNT)
            yield Transform.from_matrix("base_link", "tool0", tool, 1000 * (host_us + t_us))

    def result(self, index, has_frame=True):
        """With true masks."""
        end_us, canvas = (index + 1) * WINDOW_US, blank(0, np.uint16)
        for number, block in self.blocks(index + 1).items():
            paint(canvas, block.corners(), self.camera(index + 1), number)
        masks = canvas[1::_FINE, 1::_FINE].copy()
        frame = (
            Frame((self.light(end_us) * 60_000).astype(np.uint16), end_us) if has_frame else None
        )
        events = join_events([])
        window = Window(
            end_us - WINDOW_US, end_us, DAVIS346, events, frame, 0, 1000 * end_us, "event_camera"
        )
        return Result.of_masks(window, masks, score=0.9)

    def locate(
        self, windows, extra=(LENS,), change=lambda result: result, transforms=(), **settings
    ):
        """`change` may spoil each result's true masks, and `transforms` may replace the TF."""
        rig = Rig()
        list(rig.sift([*extra, *(transforms or self.transforms(windows))]))
        grasping = GraspStage(Settings(**settings), rig)
        return [
            each for index in range(windows) for each in grasping.push(change(self.result(index)))
        ]


def hits(grasp, blocks):
    """Whether the default gripper, on its way down, would touch the table or one of the blocks."""
    (x, y, z), closing = grasp.pose[:3, 3], grasp.pose[:2, 1]
    parts = [((x, y) + side * closing * (grasp.opening + 0.01) / 2, 10, 20, z) for side in (-1, 1)]
    parts.append((np.array([x, y]), 105, 40, z + 0.05))
    degrees = np.degrees(np.arctan2(closing[1], closing[0]))
    return z <= 0 or any(
        block.height > bottom
        and cv2.rotatedRectangleIntersection(
            ((1000 * middle).tolist(), sides, degrees),
            cv2.minAreaRect(1000 * block.corners()[:, :2].astype(np.float32)),
        )[0]
        for middle, *sides, bottom in parts
        for block in blocks
    )


def offered(results):
    return [grasp for r in results for grasp in r.grasps if grasp.score and not grasp.age_ns]


def unseen(result):
    return replace(result, masks=0 * result.masks, objects=())


def received_us(item):
    """On the robot's clock."""
    if isinstance(item, Transform | Calibration):
        return (getattr(item, "stamp_ns", None) or 1000 * HOST_US) // 1000
    return HOST_US + arrival_us(item) + 300


PAIR = {1: Block(-0.13, 0.06), 2: Block(0.12, -0.07, 0.05, 0.1, 0.09, -0.9)}


@cache
def robot_stream():
    """A scan of `PAIR`, as a robot's topics would carry it."""
    world = World(lambda _: PAIR)
    return sorted([LENS, *world.transforms(44, HOST_US), *filmed(world, 44)], key=received_us)
