"""Builds a random table scene in MuJoCo, and lets its objects settle. The table top is z = 0."""

from dataclasses import dataclass

import mujoco
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.simulation import shapes, textures
from evseg_ros.simulation.assets import Assets, load_mesh
from evseg_ros.simulation.shapes import Shape
from evseg_ros.simulation.themes import Theme

LIGHTS = 3

_FLOOR_Z_M = -0.7
_SETTLE_STEPS = 240
_UPRIGHT = Rotation.identity()
_RESTING_POSES = Rotation.create_group("O")


@dataclass(frozen=True)
class Scene:
    """`object_of_geom` is 0 for the surroundings. Objects lie within `radius_m` of the origin."""

    model: mujoco.MjModel
    data: mujoco.MjData
    object_of_geom: Array
    radius_m: float


@dataclass(frozen=True)
class _Item:
    shape: Shape
    texture: Array


class _Builder:
    def __init__(self, rng: Generator) -> None:
        self._rng = rng
        self.spec = spec = mujoco.MjSpec()
        spec.option.timestep = 0.005
        spec.option.iterations = 10
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        spec.stat.extent, spec.stat.center = 1.0, (0, 0, 0)
        spec.visual.map.znear, spec.visual.map.zfar, spec.visual.map.shadowclip = 0.03, 12, 0.7
        spec.visual.quality.shadowsize, spec.visual.quality.offsamples = 1024, 0
        spec.worldbody.add_camera()
        for _ in range(LIGHTS):
            spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)

    def add_fixture(
        self,
        item: _Item,
        position: Array | tuple[float, ...],
        turn: Rotation = _UPRIGHT,
        *,
        solid: bool = False,
    ) -> None:
        geom = self._add_geom(self.spec.worldbody, item, self._rng.uniform(0, 0.25))
        geom.pos, geom.quat = position, mujoco_quaternion(turn)
        geom.contype = geom.conaffinity = int(solid)

    def add_object(self, item: _Item, position: Array, turn: Rotation) -> None:
        body = self.spec.worldbody.add_body(pos=position, quat=mujoco_quaternion(turn))
        body.add_freejoint()
        self._add_geom(body, item, self._rng.choice([0.05, 0.2, 0.5, 1.0]))

    def _add_geom(self, body: mujoco.MjsBody, item: _Item, gloss: float) -> mujoco.MjsGeom:
        name, faces = str(len(self.spec.meshes)), item.shape.faces.ravel().tolist()
        self.spec.add_mesh(
            name=name,
            uservert=item.shape.vertices.ravel().tolist(),
            userface=faces,
            usertexcoord=item.shape.uv.ravel().tolist(),
            userfacetexcoord=faces,
            usernormal=item.shape.corner_normals().ravel().tolist(),
            userfacenormal=list(range(len(faces))),
            maxhullvert=48,
            inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX,
        )
        height, width, _ = item.texture.shape
        texture = self.spec.add_texture(
            name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, width=width, height=height, nchannel=3
        )
        texture.data = item.texture.tobytes()
        material = self.spec.add_material(
            name=name, specular=gloss, shininess=self._rng.uniform(0.1, 0.9)
        )
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        return body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, material=name)


def mujoco_quaternion(turn: Rotation) -> Array:
    return np.roll(np.asarray(turn.as_quat()), 1)


def _yaw(angle: float) -> Rotation:
    return Rotation.from_rotvec([0, 0, angle])


def random_scene(
    rng: Generator, assets: Assets, theme: Theme, object_count: int | None = None
) -> Scene:
    if object_count is None:
        most = rng.choice(theme.most_objects)
        object_count = (
            0 if rng.random() < 0.06 else int(rng.integers(theme.fewest_objects, most + 1))
        )
    builder = _Builder(rng)
    radius_m = _add_objects(builder, rng, theme, _choose_items(rng, assets, theme, object_count))
    _add_workplace(builder, rng, assets, theme, radius_m)
    _add_room(builder, rng, assets, radius_m)
    model = builder.spec.compile()
    data = mujoco.MjData(model)
    for _ in range(_SETTLE_STEPS // 10):
        mujoco.mj_step(model, data, nstep=10)
        # Keeps round things from rolling off the table.
        data.qvel *= 0.7
    return Scene(model, data, np.array(model.geom_bodyid), radius_m)


def _choose_items(rng: Generator, assets: Assets, theme: Theme, count: int) -> list[_Item]:
    mesh_share = rng.choice(theme.mesh_shares) if assets.meshes else 0
    twin_share = rng.choice(theme.twin_shares)
    items: list[_Item] = []
    for _ in range(count):
        if items and rng.random() < twin_share:
            items.append(items[-1])
            continue
        texture = None
        if rng.random() < mesh_share:
            shape, texture = load_mesh(assets.meshes[rng.integers(len(assets.meshes))])
            longest_m = shape.extent.max()
            shape = shape.centred(
                np.clip(longest_m * rng.uniform(0.8, 1.3), 0.06, 0.25) / longest_m
            )
        else:
            shape = shapes.random_shape(rng, theme.shapes)
        if texture is None or rng.random() < 0.25:
            texture = theme.texture(rng, assets)
        items.append(_Item(shape, texture))
    return items


def _add_objects(builder: _Builder, rng: Generator, theme: Theme, items: list[_Item]) -> float:
    """Scatters, packs, stacks and drops the items. Returns the radius that they cover."""
    footprint = sum(np.prod(np.sort(item.shape.extent)[1:]) for item in items)
    spread_m = float(np.sqrt(footprint) * rng.uniform(*theme.spread))
    beside_share, stack_share = rng.choice(theme.beside_shares), rng.choice(theme.stack_shares)
    is_tumbled, is_tidy = rng.random() < 0.15, rng.random() < 0.4
    # Boxes around the placed items, in axes that are turned as a whole at the end.
    lows, highs = np.zeros((0, 3)), np.zeros((0, 3))
    heading = _yaw(rng.uniform(0, 2 * np.pi))
    placed: list[tuple[_Item, Array, Rotation]] = []
    for item in items:
        turn = Rotation.from_quat(rng.normal(size=4)) if is_tumbled else _resting_pose(rng, item)
        turn = _yaw(rng.normal(0, 0.08) if is_tidy else rng.uniform(0, 2 * np.pi)) * turn
        corners = turn.apply(item.shape.vertices)
        low, high = corners.min(axis=0), corners.max(axis=0)
        for _ in range(6):
            xy, is_stacked = rng.uniform(-spread_m, spread_m, 2), False
            if placed:
                other, axis = rng.integers(len(placed)), rng.integers(2)
                near = (lows[other, :2] + highs[other, :2]) / 2 + rng.normal(0, 0.012, 2)
                if rng.random() < stack_share:
                    xy, is_stacked = near, True
                elif rng.random() < beside_share:
                    xy = near
                    sides = (highs[other] - low + 0.001)[axis], (lows[other] - high - 0.001)[axis]
                    xy[axis] = rng.choice(sides)
            under = ((lows[:, :2] < xy + high[:2]) & (highs[:, :2] > xy + low[:2])).all(axis=1)
            if is_stacked or is_tumbled or not under.any():
                break
        position = np.append(xy, highs[under, 2].max(initial=0) - low[2] + 0.001)
        lows, highs = np.vstack([lows, position + low]), np.vstack([highs, position + high])
        placed.append((item, position, turn))
    if not placed:
        return rng.uniform(0.1, 0.3)
    middle = (lows.min(axis=0) + highs.max(axis=0)) / 2 * (1, 1, 0)
    for item, position, turn in placed:
        builder.add_object(item, heading.apply(position - middle), heading * turn)
    return max(float(np.linalg.norm((highs.max(axis=0) - middle)[:2])), 0.07)


def _resting_pose(rng: Generator, item: _Item) -> Rotation:
    """As modelled, or on a side that is wide enough to stand on."""
    for attempt in range(8):
        is_as_modelled = attempt == 0 and rng.random() < 0.5
        turn = _UPRIGHT if is_as_modelled else _RESTING_POSES[int(rng.integers(24))]
        width, depth, height = np.abs(turn.apply(item.shape.extent))
        if height < 4.5 * min(width, depth):
            break
    return turn


def _slab(extent: Array | tuple[float, ...], texture: Array, cells: int = 1) -> _Item:
    return _Item(shapes.box(extent, atlas=False, cells=cells), texture)


def _add_workplace(
    builder: _Builder, rng: Generator, assets: Assets, theme: Theme, radius_m: float
) -> None:
    half_x, half_y = radius_m + rng.uniform(0.02, 0.55, 2)
    top = _slab((2 * half_x, 2 * half_y, 0.04), textures.surface_texture(rng, assets), cells=10)
    builder.add_fixture(top, (0, 0, -0.02), solid=True)
    if rng.random() < theme.sheet_chance:
        for layer in range(rng.integers(1, 5)):
            texture = (
                textures.plain(rng) if rng.random() < 0.6 else textures.surface_texture(rng, assets)
            )
            sheet = _slab((*rng.uniform(1.0, 2.0, 2) * max(radius_m, 0.16), 0.001), texture)
            position = (*rng.normal(0, radius_m * 0.6, 2), 0.0004 * layer)
            builder.add_fixture(sheet, position, _yaw(rng.uniform(0, np.pi)))
    elif rng.random() < 0.2:
        _add_bin(builder, rng, assets, radius_m)
    for side in range(4):
        if rng.random() < 0.22:
            height = rng.choice([rng.uniform(0.02, 0.15), 1.2])
            texture = (
                textures.surface_texture(rng, assets)
                if rng.random() < 0.5
                else textures.plain(rng, 0.3)
            )
            turn, distance = _yaw(side * np.pi / 2), (half_x, half_y)[side % 2]
            position = turn.apply((distance, 0, height / 2))
            builder.add_fixture(_slab((0.02, 2.2, height), texture, cells=4), position, turn)
    if rng.random() < 0.15:
        post = _Item(
            shapes.cylinder(rng.uniform(0.004, 0.02), 1.4), textures.polished_metal(rng, assets)
        )
        for angle in rng.uniform(0, 2 * np.pi, rng.integers(1, 6)):
            builder.add_fixture(post, _yaw(angle).apply((radius_m + 0.03, 0, 0.69)))


def _add_bin(builder: _Builder, rng: Generator, assets: Assets, radius_m: float) -> None:
    halves = max(radius_m, 0.13) * rng.uniform(0.9, 1.3, 2)
    height, thickness, lean = rng.uniform((0.03, 0.004, 0), (0.2, 0.02, 0.3))
    texture = textures.plain(rng) if rng.random() < 0.65 else textures.surface_texture(rng, assets)
    builder.add_fixture(_slab((*2 * halves, 0.002), texture, cells=4), (0, 0, 0.0002))
    flare = height * np.sin(lean)
    for side in range(4):
        turn = _yaw(side * np.pi / 2)
        wall = _slab((thickness, 2 * (halves[1 - side % 2] + flare), height), texture, cells=3)
        position = turn.apply((halves[side % 2] + flare / 2, 0, height * np.cos(lean) / 2))
        builder.add_fixture(wall, position, turn * Rotation.from_rotvec([0, lean, 0]), solid=True)


def _add_room(builder: _Builder, rng: Generator, assets: Assets, radius_m: float) -> None:
    floor = (
        textures.picture(rng, assets)
        if rng.random() < 0.3
        else textures.surface_texture(rng, assets)
    )
    builder.add_fixture(_slab((5, 5, 0.1), floor), (0, 0, _FLOOR_Z_M - 0.05))
    for side in range(4):
        turn = _yaw(side * np.pi / 2)
        wall = _slab((0.1, 5, 3), textures.picture(rng, assets))
        builder.add_fixture(wall, turn.apply((2.4, 0, _FLOOR_Z_M + 1.5)), turn)
    for _ in range(rng.integers(0, 9)):
        extent = rng.choice([0.04, 0.3, 0.6], 3) * rng.uniform(0.7, 1.1, 3)
        texture = textures.plain(rng, 0.4) if rng.random() < 0.6 else textures.picture(rng, assets)
        place = (radius_m + rng.uniform(0.3, 1.3), 0, _FLOOR_Z_M + extent[2] / 2)
        position = _yaw(rng.uniform(0, 2 * np.pi)).apply(place)
        builder.add_fixture(_slab(extent, texture), position, _yaw(rng.uniform(0, np.pi)))
