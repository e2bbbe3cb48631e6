"""Builds a random table scene in MuJoCo, and lets its objects settle. The table top is z = 0."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import mujoco
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.files import read_rgb
from evseg_ros.offline.simulation.scenes import assemblies, shapes, textures
from evseg_ros.offline.simulation.scenes.assets import Assets, load_mesh, true_scale
from evseg_ros.offline.simulation.scenes.layout import Pose, lay_out, yaw
from evseg_ros.offline.simulation.scenes.shapes import Shape
from evseg_ros.offline.simulation.scenes.themes import Theme
from evseg_ros.offline.simulation.scenes.totes import random_tote

LIGHTS = 3

_FLOOR_Z_M = -0.7
_SETTLE_STEPS = 240
_OWN_TABLE_HALF_M = 0.5
_BANDED_SHARE = 0.35
_CLEAR_SHARE = 0.04
_UPRIGHT = Rotation.identity()


@dataclass(frozen=True)
class Scene:
    """A compiled MuJoCo scene with its state.

    `object_of_geom` has each geom's object number, which is 0 for the surroundings. Objects lie
    within `radius_m` of the origin. Tidy objects line up with axes that are turned by `heading`, in
    radians.
    """

    model: mujoco.MjModel
    data: mujoco.MjData
    object_of_geom: Array
    radius_m: float
    heading: float
    # This maps each object's number to its class's number.
    classes: tuple[int, ...] = ()

    @property
    def height_m(self) -> float:
        """The height of the highest object's centre."""
        return float(self.data.xpos[:, 2].max())


@dataclass(frozen=True)
class Item:
    """A textured shape, which becomes an object or a fixture of a scene."""

    shape: Shape
    texture: Array
    class_number: int = 0
    opacity: float = 1.0


class _Builder:
    def __init__(self, rng: Generator) -> None:
        self._rng = rng
        self.spec = spec = mujoco.MjSpec()
        spec.option.timestep = 0.005
        spec.option.iterations = 10
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        spec.stat.extent, spec.stat.center = 1.0, (0, 0, 0)
        spec.visual.map.znear, spec.visual.map.zfar = 0.03, 12
        spec.visual.quality.shadowsize, spec.visual.quality.offsamples = 1024, 0
        spec.worldbody.add_camera()
        for _ in range(LIGHTS):
            spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)

    def add_fixture(
        self,
        item: Item,
        position: Array | tuple[float, ...],
        turn: Rotation = _UPRIGHT,
        *,
        solid: bool = False,
    ) -> None:
        geom = self._add_geom(self.spec.worldbody, item, self._rng.uniform(0, 0.25))
        geom.pos, geom.quat = position, mujoco_quaternion(turn)
        geom.contype = geom.conaffinity = int(solid)

    def add_polished_table(self, half_x: float, half_y: float) -> None:
        """Adds a reflecting table top. It is a box, because MuJoCo's meshes cannot reflect."""
        reflectance = self._rng.uniform(0.1, 0.45)
        shade = self._rng.uniform(0.05, 0.7) * self._rng.uniform(0.85, 1, 3)
        self.spec.add_material(name="coat", reflectance=reflectance, rgba=(*shade, 1))
        self.spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=(half_x, half_y, 0.02),
            pos=(0, 0, -0.02),
            material="coat",
        )

    def add_object(self, item: Item, position: Array, turn: Rotation) -> None:
        body = self.spec.worldbody.add_body(pos=position, quat=mujoco_quaternion(turn))
        body.add_freejoint()
        self._add_geom(body, item, self._rng.choice([0.05, 0.2, 0.5, 1.0]))

    def _add_geom(self, body: mujoco.MjsBody, item: Item, gloss: float) -> mujoco.MjsGeom:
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
        material.rgba[3] = item.opacity
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        return body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, material=name)


def mujoco_quaternion(turn: Rotation) -> Array:
    return np.roll(np.asarray(turn.as_quat()), 1)


def random_scene(
    rng: Generator, assets: Assets, theme: Theme, object_count: int | None = None
) -> Scene:
    if object_count is None:
        most = rng.choice(theme.most_objects)
        object_count = (
            0 if rng.random() < 0.06 else int(rng.integers(theme.fewest_objects, most + 1))
        )
    items = choose_items(rng, assets, theme, object_count)
    poses, radius_m = lay_out(rng, theme, [item.shape for item in items])
    heading = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else 0.0
    return build_scene(rng, assets, theme, items, poses, radius_m, heading)


def build_scene(
    rng: Generator,
    assets: Assets,
    theme: Theme,
    items: list[Item],
    poses: list[Pose],
    radius_m: float,
    heading: float = 0.0,
    extend: Callable[[mujoco.MjSpec], None] = lambda _: None,
) -> Scene:
    """Builds a scene around the items and settles it.

    Object n is body n. `extend` may add further bodies before the model is compiled.
    """
    builder = _Builder(rng)
    for item, (position, turn) in zip(items, poses, strict=True):
        builder.add_object(item, yaw(heading).apply(position), yaw(heading) * turn)
    # A smaller shadow map is a sharper one.
    builder.spec.visual.map.shadowclip = min(radius_m + 0.3, 0.8)
    # A theme without totes or mats draws no random number for them, so that its seeds keep giving
    # the same scenes.
    if theme.tote_chance and rng.random() < theme.tote_chance:
        _add_tote(builder, rng, assets, _half_extents_m(items, poses, radius_m), heading)
        theme = replace(theme, sheet_chance=0, bin_chance=0)
    elif theme.mat_chance and rng.random() < theme.mat_chance:
        _add_mat(builder, rng, assets, radius_m)
        theme = replace(theme, sheet_chance=0, bin_chance=0)
    _add_workplace(builder, rng, assets, theme, radius_m)
    _add_room(builder, rng, assets, radius_m)
    extend(builder.spec)
    model = builder.spec.compile()
    data = mujoco.MjData(model)
    for _ in range(_SETTLE_STEPS // 10):
        mujoco.mj_step(model, data, nstep=10)
        # This damping keeps round objects from rolling off the table.
        data.qvel *= 0.7
    classes = (0, *(item.class_number for item in items))
    return Scene(model, data, np.array(model.geom_bodyid), radius_m, heading, classes)


def choose_items(rng: Generator, assets: Assets, theme: Theme, count: int) -> list[Item]:
    if theme.is_faithful and assets.meshes:
        return [own_item(rng, assets, theme) for _ in range(count)]
    mesh_share = rng.choice(theme.mesh_shares) if assets.meshes else 0
    twin_share = rng.choice(theme.twin_shares)
    assembly_share = rng.choice(theme.assembly_shares) if theme.assembly_shares else 0
    items: list[Item] = []
    for _ in range(count):
        if items and rng.random() < twin_share:
            items.append(items[-1])
            continue
        if assembly_share and rng.random() < assembly_share:
            items.append(Item(*assemblies.random_assembly(rng, assets)))
            continue
        texture, opacity = None, 1.0
        if rng.random() < mesh_share:
            shape, texture = load_mesh(assets.meshes[rng.integers(len(assets.meshes))])
            longest_m = shape.extent.max()
            scale = np.clip(longest_m * rng.uniform(0.8, 1.3), 0.06, 0.25) / longest_m
            shape = shape.centred(scale * rng.uniform(0.85, 1.18, 3))
            if theme.assembly_shares and rng.random() < _BANDED_SHARE:
                shape, texture = assemblies.banded(rng, assets, shape)
        else:
            shape = shapes.random_shape(rng, theme.shapes)
        if texture is None or rng.random() < 0.25:
            texture = theme.texture(rng, assets)
        if theme.assembly_shares and rng.random() < _CLEAR_SHARE:
            opacity = rng.uniform(0.3, 0.7)
        items.append(Item(shape, texture, opacity=opacity))
    return items


def own_item(rng: Generator, assets: Assets, theme: Theme) -> Item:
    """Draws one of the user's meshes, at its true size and with its class."""
    index = int(rng.integers(len(assets.meshes)))
    shape, texture = load_mesh(assets.meshes[index])
    return Item(
        shape.centred(np.full(3, true_scale(assets.meshes[index]))),
        theme.texture(rng, assets) if texture is None else texture,
        assets.classes.index(assets.mesh_classes[index]) + 1,
    )


def _slab(extent: Array | tuple[float, ...], texture: Array, cells: int = 1) -> Item:
    return Item(shapes.box(extent, atlas=False, cells=cells), texture)


def _add_workplace(
    builder: _Builder, rng: Generator, assets: Assets, theme: Theme, radius_m: float
) -> None:
    half_x, half_y = radius_m + rng.uniform(0.02, 0.55, 2)
    if theme.is_faithful and assets.surfaces:
        photo = read_rgb(assets.surfaces[rng.integers(len(assets.surfaces))])
        half_x = max(radius_m + 0.1, _OWN_TABLE_HALF_M)
        half_y = half_x * max(photo.shape[0] / photo.shape[1], 0.75)
        top = _slab((2 * half_x, 2 * half_y, 0.04), textures.shrunk(photo), 10)
        builder.add_fixture(top, (0, 0, -0.02), solid=True)
    elif rng.random() < 0.07:
        builder.add_polished_table(half_x, half_y)
    else:
        top = _slab((2 * half_x, 2 * half_y, 0.04), textures.surface_texture(rng, assets), 10)
        builder.add_fixture(top, (0, 0, -0.02), solid=True)
    if rng.random() < theme.sheet_chance:
        for layer in range(rng.choice([1, 1, 2, 4])):
            texture = textures.sheet_texture(rng, assets)
            sheet = _slab((*rng.uniform(1.1, 2.4, 2) * max(radius_m, 0.16), 0.001), texture)
            position = (*rng.normal(0, radius_m * (0.7 if layer else 0.15), 2), 0.0004 * layer)
            builder.add_fixture(sheet, position, yaw(rng.uniform(0, np.pi)))
    elif rng.random() < theme.bin_chance:
        _add_bin(builder, rng, assets, radius_m)
    for side in range(4):
        if rng.random() < 0.22:
            height = rng.choice([rng.uniform(0.02, 0.15), 1.2])
            texture = (
                textures.surface_texture(rng, assets)
                if rng.random() < 0.5
                else textures.plain(rng, 0.3)
            )
            turn, distance = yaw(side * np.pi / 2), (half_x, half_y)[side % 2]
            position = turn.apply((distance, 0, height / 2))
            builder.add_fixture(_slab((0.02, 2.2, height), texture, cells=4), position, turn)
    if rng.random() < 0.15:
        post = Item(
            shapes.cylinder(rng.uniform(0.004, 0.02), 1.4), textures.polished_metal(rng, assets)
        )
        for angle in rng.uniform(0, 2 * np.pi, rng.integers(1, 6)):
            builder.add_fixture(post, yaw(angle).apply((radius_m + 0.03, 0, 0.69)))


def _add_bin(builder: _Builder, rng: Generator, assets: Assets, radius_m: float) -> None:
    halves = max(radius_m, 0.13) * rng.uniform(0.9, 1.3, 2)
    height, thickness, lean = rng.uniform((0.03, 0.004, 0), (0.2, 0.02, 0.3))
    texture = textures.fixture_texture(rng, assets)
    builder.add_fixture(_slab((*2 * halves, 0.002), texture, cells=4), (0, 0, 0.0002))
    flare = height * np.sin(lean)
    for side in range(4):
        turn = yaw(side * np.pi / 2)
        wall = _slab((thickness, 2 * (halves[1 - side % 2] + flare), height), texture, cells=3)
        position = turn.apply((halves[side % 2] + flare / 2, 0, height * np.cos(lean) / 2))
        builder.add_fixture(wall, position, turn * Rotation.from_rotvec([0, lean, 0]), solid=True)


def _half_extents_m(items: list[Item], poses: list[Pose], radius_m: float) -> Array:
    """Returns how far the objects extend from the origin, along x and y."""
    extents = [
        np.abs(turn.apply(item.shape.vertices) + position).max(axis=0)[:2]
        for item, (position, turn) in zip(items, poses, strict=True)
    ]
    return np.asarray(np.max(extents, axis=0) if extents else np.full(2, 0.7 * radius_m))


def _add_tote(
    builder: _Builder, rng: Generator, assets: Assets, covered_m: Array, heading: float
) -> None:
    halves_m = np.maximum(covered_m + rng.uniform(0.002, 0.04, 2), rng.uniform(0.08, 0.2, 2))
    for part in random_tote(rng, assets, halves_m):
        item, (position, turn) = Item(part.shape, part.texture, opacity=part.opacity), part.pose
        builder.add_fixture(
            item, yaw(heading).apply(position), yaw(heading) * turn, solid=part.is_solid
        )


def _add_mat(builder: _Builder, rng: Generator, assets: Assets, radius_m: float) -> None:
    texture = textures.printed(rng, assets, textures.sheet_texture(rng, assets))
    mat = _slab((*rng.uniform(1.6, 4, 2) * max(radius_m, 0.16), 0.001), texture, cells=4)
    builder.add_fixture(mat, (0, 0, 0), yaw(rng.uniform(0, 2 * np.pi)))


def _add_room(builder: _Builder, rng: Generator, assets: Assets, radius_m: float) -> None:
    floor = (
        textures.picture(rng, assets)
        if rng.random() < 0.3
        else textures.surface_texture(rng, assets)
    )
    builder.add_fixture(_slab((5, 5, 0.1), floor), (0, 0, _FLOOR_Z_M - 0.05))
    for side in range(4):
        turn = yaw(side * np.pi / 2)
        wall = _slab((0.1, 5, 3), textures.picture(rng, assets))
        builder.add_fixture(wall, turn.apply((2.4, 0, _FLOOR_Z_M + 1.5)), turn)
    for _ in range(rng.integers(0, 9)):
        extent = rng.choice([0.04, 0.3, 0.6], 3) * rng.uniform(0.7, 1.1, 3)
        texture = textures.plain(rng, 0.4) if rng.random() < 0.6 else textures.picture(rng, assets)
        place = (radius_m + rng.uniform(0.3, 1.3), 0, _FLOOR_Z_M + extent[2] / 2)
        position = yaw(rng.uniform(0, 2 * np.pi)).apply(place)
        builder.add_fixture(_slab(extent, texture), position, yaw(rng.uniform(0, np.pi)))
