"""Makes objects that fit the jaws, and says where a scene's objects lie."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.scenes import scene as scenes
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.scenes.layout import resting_pose
from evseg_ros.offline.simulation.scenes.themes import MIXED

CELL_THEME = replace(MIXED, twin_shares=(0,), mesh_shares=(0.5,), bin_chance=0)
_HEIGHTS_M, _WIDTHS_M, _LONGEST_M = (0.02, 0.12), (0.015, 0.07), 0.16


def corners(scene: scenes.Scene, number: int) -> Array:
    """Returns the object's triangles where they are now, as (F, 3, 3) corners."""
    model, geom = scene.model, scene.model.body_geomadr[number]
    mesh = model.mesh(model.geom_dataid[geom])
    faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
    turn = scene.data.geom_xmat[geom].reshape(3, 3)
    return np.asarray(model.mesh_vert[mesh.vertadr + faces] @ turn.T + scene.data.geom_xpos[geom])


def graspable_item(rng: Generator, assets: Assets) -> scenes.Item:
    """Returns an object that is shrunk to fit the jaws, and turned onto a stable side."""
    while True:
        (item,) = scenes.choose_items(rng, assets, CELL_THEME, 1)
        vertices = resting_pose(rng, item.shape, slenderness=3).apply(item.shape.vertices)
        *sides, height = np.ptp(vertices, axis=0)
        limits = _WIDTHS_M[1] / min(sides), _LONGEST_M / max(sides), _HEIGHTS_M[1] / height
        vertices *= min(1, rng.uniform(0.75, 0.98) * min(limits))
        if is_graspable(vertices):
            return replace(item, shape=replace(item.shape, vertices=vertices).centred())


def is_graspable(points: Array) -> bool:
    width_m = min(cv2.minAreaRect(points[:, :2].astype(np.float32) * 1000)[1]) / 1000
    is_tall = _HEIGHTS_M[0] <= np.ptp(points[:, 2]) <= _HEIGHTS_M[1]
    return bool(is_tall and _WIDTHS_M[0] <= width_m <= _WIDTHS_M[1])
