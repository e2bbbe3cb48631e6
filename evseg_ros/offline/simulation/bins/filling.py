"""Tumbles objects into a bin, which stands at the origin with its length along x."""

from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.offline.simulation.robot.gripper import add_gripper, prepare_for_grasping
from evseg_ros.offline.simulation.robot.parts import CELL_THEME, graspable_item
from evseg_ros.offline.simulation.scenes import fixtures, textures
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.scenes.layout import Pose
from evseg_ros.offline.simulation.scenes.scene import Item, Scene, build_scene, own_item
from evseg_ros.settings import Settings

_DENSITY_KG_M3 = 500
# Identical parts are shrunk to this length, so that twenty make a heap and not a full bin.
_LONGEST_PART_M = 0.09
# Objects are dropped over this share of the bin's length and width.
_MIXED_SPREAD, _HEAP_SPREAD = 0.6, 0.35
# Air and rolling friction slow a turning object at this rate, so that round ones come to rest.
_SPIN_DAMPING_HZ = 12
_SETTLING_S, _RESTING_M_S = 3.0, 0.003
# Filling fails once objects have been put back this many times each, on average.
_MOST_RETURNS = 2


def draw_items(rng: Generator, settings: Settings, assets: Assets | None = None) -> list[Item]:
    """Draws the bin's objects from `sim_assets`, at their true size.

    Without that setting, they are random shapes and meshes of `assets`, shrunk to suit the default
    jaws.
    """
    count = 1 if settings.sim_identical else settings.sim_objects
    if settings.sim_assets:
        own = Assets.find(Path(settings.sim_assets).expanduser(), held_out=None)
        if not own.meshes:
            raise EvsegError(f"sim_assets: {settings.sim_assets} has nothing under meshes/")
        items = [own_item(rng, own, CELL_THEME) for _ in range(count)]
    else:
        items = [graspable_item(rng, assets or Assets()) for _ in range(count)]
        if settings.sim_identical:
            scale = min(1, _LONGEST_PART_M / items[0].shape.extent.max())
            items = [replace(items[0], shape=items[0].shape.centred(np.full(3, scale)))]
    return items * settings.sim_objects if settings.sim_identical else items


def filled_bin(rng: Generator, settings: Settings, assets: Assets | None = None) -> Scene:
    """Returns a scene of a bin in which the objects have come to rest.

    Bodies 1 to `sim_objects` are the objects. The bin's parts and the hand follow them.
    """
    size, count = np.array(settings.sim_bin), settings.sim_objects
    items, assets = draw_items(rng, settings, assets), assets or Assets()
    origin = np.zeros(3), Rotation.identity()
    parts = fixtures.bin_parts(rng, textures.fixture_texture(rng, assets), size, origin)

    def extend(spec: mujoco.MjSpec) -> None:
        for joint in spec.joints[count:]:
            spec.delete(joint)
        for body in spec.bodies[1 : count + 1]:
            body.geoms[0].density = _DENSITY_KG_M3
        add_gripper(spec, settings)
        # The suction cup holds an object by activating its weld.
        for number in range(1, count + 1):
            spec.bodies[number].name = name = f"object {number}"
            weld, kind = mujoco.mjtEq.mjEQ_WELD, mujoco.mjtObj.mjOBJ_BODY
            spec.add_equality(
                name=name, type=weld, objtype=kind, name1="hand", name2=name, active=False
            )

    spread = size[:2] * (_HEAP_SPREAD if settings.sim_identical else _MIXED_SPREAD)
    poses = _drops(rng, items, spread, size[:2]) + [pose for _, pose in parts]
    everything = items + [item for item, _ in parts]
    scene = build_scene(rng, assets, CELL_THEME, everything, poses, 0.38, extend=extend)
    scene.object_of_geom[scene.object_of_geom > count] = 0
    places = scene.data.qpos[: 7 * count].reshape(count, 7)
    for _ in range(_MOST_RETURNS * count + 1):
        _settle(scene, count)
        escaped = np.flatnonzero((np.abs(places[:, :2]) > size[:2] / 2).any(axis=1))
        if not len(escaped):
            return scene
        # One object that has bounced out is put back, and any others wait on the table.
        heights = np.delete(places[:, 2], escaped)
        scene.data.qvel[:] = 0
        places[escaped[1:], :3] = 0.3, 0.3, 0.1
        places[escaped[1:], 2] += 0.2 * np.arange(len(escaped) - 1)
        above_m = heights.max(initial=0) + np.linalg.norm(items[escaped[0]].shape.extent)
        places[escaped[0], :3] = *(rng.uniform(-0.5, 0.5, 2) * spread), above_m
    raise EvsegError(
        f"{count} such objects do not stay in a bin of {size.tolist()} m: make sim_bin "
        "larger, or sim_objects smaller"
    )


def _drops(rng: Generator, items: list[Item], spread: Array, floor: Array) -> list[Pose]:
    """Returns poses to drop the objects from. Each is turned at random, just above those before."""
    poses: list[Pose] = []
    boxes: list[tuple[Array, Array]] = []
    for item in items:
        turn = Rotation.from_quat(rng.standard_normal(4))
        vertices = turn.apply(item.shape.vertices)
        low, high = vertices.min(axis=0), vertices.max(axis=0)
        xy = (rng.uniform(-0.5, 0.5, 2) * spread).clip(-floor / 2 - low[:2], floor / 2 - high[:2])
        below = [b[2] for a, b in boxes if ((a[:2] < high[:2] + xy) & (b[:2] > low[:2] + xy)).all()]
        place = np.append(xy, max(below, default=0.01) - low[2] + 0.001)
        poses.append((place, turn))
        boxes.append((low + place, high + place))
    return poses


def _settle(scene: Scene, count: int) -> None:
    model, data = scene.model, scene.data
    prepare_for_grasping(model)
    inertias = model.body_inertia[1 : count + 1].mean(axis=1, keepdims=True)
    model.dof_damping[: 6 * count].reshape(count, 6)[:, 3:] = _SPIN_DAMPING_HZ * inertias
    for _ in range(round(_SETTLING_S / 0.2)):
        before = data.xpos.copy()
        mujoco.mj_step(model, data, nstep=round(0.2 / model.opt.timestep))
        # An object that has fallen off the table may go on falling.
        if np.abs(data.xpos - before)[before[:, 2] >= 0].max() < 0.2 * _RESTING_M_S:
            return
