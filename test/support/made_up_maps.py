"""Maps and candidate grasps that are written down and not measured, in metres."""

from dataclasses import replace

import numpy as np

from evseg_ros.grasping.candidates import GraspCandidates
from evseg_ros.mapping.cameras import PosedViews
from evseg_ros.mapping.motion import SceneMotion
from evseg_ros.mapping.scene_map import TRIANGULATION, ObjectShape, Obstacles, SceneMap
from evseg_ros.mapping.table import Table
from evseg_ros.settings import GraspSettings

GRIPPER = GraspSettings(
    max_opening=0.085, finger_length=0.05, finger_width=0.02, finger_thickness=0.01
)
# Objects stand away from the origin, so that a forgotten offset shows.
CENTRE = 0.4 - 0.1j


class FixedRigErrors:
    """Stands in for `RigErrors`, with these bounds along x, y and z at every point."""

    def __init__(self, *bounds_m):
        self._bounds_m = np.array(bounds_m)

    def bound(self, point, directions):
        return np.linalg.norm(directions * self._bounds_m, axis=-1)

    def covariance(self, point):
        return np.diag(self._bounds_m / 2) ** 2


def prism(corners, height=0.04, **fields):
    """Returns a shape whose `corners` are x + iy from `CENTRE`."""
    places = CENTRE + np.array(corners)
    shape = ObjectShape(
        id=1,
        score=1.0,
        outline=np.column_stack([places.real, places.imag]),
        bottom=0.0,
        shoulder=height,
        top=height,
        top_sigma=0.0,
        bulge=0.0,
        samples=np.zeros((3, 0)),
        sample_area=0.0,
        edge_share=1.0,
        is_cropped=False,
        motion=SceneMotion.STILL,
    )
    return replace(shape, **fields)


def box(width=0.03, length=0.08, height=0.04, yaw=0.0, **fields):
    """Returns a box whose width lies along the direction `yaw`."""
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ (width / 2, 1j * length / 2)
    return prism(corners * np.exp(1j * yaw), height, **fields)


def candidate(width=0.03, yaw=0.0, offset=0j, hold=1.0):
    return GraspCandidates(
        *(np.array([x]) for x in (CENTRE + offset, np.exp(1j * yaw), width, hold))
    )


def posts(offsets, height, radius=0.0, owner=0, is_measured=True):
    """Returns columns whose `offsets` are x + iy from `CENTRE`."""
    places = CENTRE + np.atleast_1d(offsets)
    tops = np.array([places.real, places.imag, np.full(len(places), height)])
    return Obstacles.of(tops, radius, owner, is_measured)


def scene(*obstacles, **fields):
    """Returns a map of a table at the given height of zero, seen from 0.5 m above `CENTRE`."""
    to_pixels = np.array([[100.0, 0, 50], [0, 100, 50], [0, 0, 1]]) @ np.diag([1.0, -1, -1])
    origin = np.array([CENTRE.real, CENTRE.imag, 0.5])
    empty = SceneMap(
        reference_age_ns=0,
        method=TRIANGULATION,
        points=np.zeros((3, 0)),
        sigmas=np.zeros(0),
        floor=Table.level(0.0),
        ground=np.zeros((3, 0)),
        is_floor_given=True,
        obstacles=Obstacles.join([Obstacles.none(), *obstacles]),
        objects=(),
        rig=FixedRigErrors(0.001, 0.001, 0.001),
        views=PosedViews(origin, np.linalg.inv(to_pixels), np.eye(3)[None], np.zeros((1, 3))),
        is_valid=np.ones((100, 100), bool),
        refusal="",
        objects_slide=False,
        owners=np.zeros(0, int),
        labels=np.zeros((100, 100), np.uint16),
        picture=np.zeros((100, 100), np.float32),
        black_level=0.0,
    )
    return replace(empty, **fields)
