"""Renders a scene from a viewpoint, under random lights."""

import warnings
from dataclasses import dataclass, replace

import cv2
import mujoco
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.datasets.pictures import Picture
from evseg_ros.offline.simulation.scenes.opengl import open_opengl
from evseg_ros.offline.simulation.scenes.scene import LIGHTS, Scene, mujoco_quaternion
from evseg_ros.offline.simulation.scenes.themes import Theme
from evseg_ros.offline.simulation.sensor.davis import log_uniform
from evseg_ros.sensor.data import Size

# Renders are larger than the sensor, which leaves room to crop and smooths the edges.
RENDER_SIZE = Size(480, 360)

_EXPOSED_WHITE = 230


@dataclass(frozen=True)
class Viewpoint:
    """A camera that looks at `target_m`. Angles are in radians, and zero tilt looks down."""

    target_m: Array
    distance_m: float
    tilt: float
    azimuth: float
    roll: float = 0.0
    vertical_field: float = 0.8

    @classmethod
    def of_pose(cls, optical_pose: Array, vertical_field: float) -> "Viewpoint":
        turn = Rotation.from_matrix(optical_pose[:3, :3] * (1, -1, -1))
        # Straight down, the azimuth and the roll are one angle, and any split of it will do.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            azimuth, tilt, roll = turn.as_euler("ZXZ").tolist()
        return cls(optical_pose[:3, 3], 0.0, tilt, azimuth, roll, vertical_field)

    @property
    def orientation(self) -> Rotation:
        return Rotation.from_euler("ZXZ", [self.azimuth, self.tilt, self.roll])

    @property
    def position_m(self) -> Array:
        return np.asarray(self.target_m + self.orientation.apply([0, 0, self.distance_m]))

    @property
    def optical_pose(self) -> Array:
        """The camera's 4x4 pose, with z forward and y down. MuJoCo's own camera looks along -z."""
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = self.orientation.as_matrix() * (1, -1, -1), self.position_m
        return pose


def random_viewpoint(rng: Generator, scene: Scene, theme: Theme) -> Viewpoint:
    field = rng.uniform(0.55, 1.1)
    covered_m = max(scene.radius_m, 0.8 * scene.height_m) * log_uniform(rng, *theme.framing)
    distance_m = float(np.clip(covered_m / np.tan(field / 2), 0.15, 1.3))
    is_from_the_side, is_square_on = rng.random() < 0.08, rng.random() < 0.4
    if is_from_the_side and rng.random() < 0.3:
        # The view is from across the room, where furniture looks as large as objects do up close.
        distance_m = rng.uniform(1.0, 2.0)
    squared = scene.heading + np.pi / 2 * int(rng.integers(4)) + rng.normal(0, 0.15)
    viewpoint = Viewpoint(
        target_m=np.append(rng.normal(0, 0.25 * covered_m, 2), 0.01 + 0.55 * scene.height_m),
        distance_m=distance_m,
        tilt=rng.uniform(1.15, 1.55) if is_from_the_side else rng.triangular(-0.5, 0.9, 1.2),
        azimuth=squared if is_square_on else rng.uniform(0, 2 * np.pi),
        roll=rng.normal(0, 0.08),
        vertical_field=field,
    )
    if theme.overhead_chance and rng.random() < theme.overhead_chance:
        return replace(viewpoint, tilt=rng.normal(0, 0.2))
    if not theme.is_lined_up:
        return viewpoint
    along = scene.heading + np.pi * int(rng.integers(2)) + rng.normal(0, rng.choice([0.08, 0.4]))
    return replace(viewpoint, tilt=rng.uniform(0.55, 1.15), azimuth=along)


class Renderer:
    """A renderer of one scene. It holds the scene's OpenGL resources until `close` is called."""

    def __init__(self, scene: Scene) -> None:
        open_opengl()
        self._scene = scene
        self._context = mujoco.MjrContext(scene.model, mujoco.mjtFontScale.mjFONTSCALE_50.value)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN.value, self._context)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        self._visuals = mujoco.MjvScene(scene.model, maxgeom=scene.model.ngeom + 8)
        self._camera = mujoco.MjvCamera()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        self._shadow_blur_px = 0.0
        self._occlusion = 0.0
        self._gain = 1.0

    def close(self) -> None:
        self._context.free()

    def relight(self, rng: Generator, *, is_flat: bool = False) -> None:
        """Draws new random lights.

        Flat light, as under a ceiling of lamps, leaves no shadows to tell objects apart by.
        """
        model = self._scene.model
        is_sunlit = rng.random() < 0.3 and not is_flat
        ambient = rng.uniform(0.12, 0.45) if is_sunlit else rng.uniform(0.3, 0.7)
        ambient += 0.2 * is_flat
        model.vis.headlight.ambient[:] = ambient
        model.vis.headlight.diffuse[:] = rng.uniform(0, 0.08 if is_sunlit else 0.25)
        model.vis.headlight.specular[:] = rng.uniform(0, 0.2)
        shares = rng.dirichlet([15 if is_sunlit else 2] + [1] * (LIGHTS - 1)) * (1.15 - ambient)
        for light, share in enumerate(shares):
            towards = Rotation.from_euler(
                "ZX", rng.uniform((0, 0.5 * is_sunlit), (2 * np.pi, 1.2))
            ).apply([0, 0, 1])
            model.light_pos[light], model.light_dir[light] = 2 * towards, -towards
            model.light_diffuse[light] = share * rng.uniform(0.92, 1.08, 3)
            model.light_specular[light] = share
            casts = light == 0 and (is_sunlit or rng.random() < 0.85)
            model.light_castshadow[light] = casts and not is_flat
        self._shadow_blur_px = (
            rng.uniform(1, 7) if rng.random() < (0.35 if is_sunlit else 0.75) else 0.0
        )
        self._occlusion = rng.uniform(0.1, 0.7) * (0.4 if is_flat else 1)

    def expose(self, viewpoint: Viewpoint) -> None:
        """Sets the exposure as a camera would, so that this view's bright parts are near white."""
        self._gain = 1.0
        brightest = np.percentile(self.render(viewpoint).rgb.mean(axis=2), 97)
        self._gain = _EXPOSED_WHITE / max(float(brightest), 1)

    def render(self, viewpoint: Viewpoint) -> Picture:
        self._aim(viewpoint)
        rgb = self._draw(shadows=True)[0]
        codes, depth_m = self._draw(codes=True)
        objects = [
            self._scene.object_of_geom[g.objid] for g in self._visuals.geoms[: self._visuals.ngeom]
        ]
        instances = np.array([0, *objects], np.uint8)[codes[..., 0]]
        return Picture(self._shaded(rgb, depth_m), instances, depth_m)

    def render_rgb(self, viewpoint: Viewpoint) -> Array:
        """Returns the `rgb` of `render`, in less time."""
        model = self._scene.model
        # Clear and reflecting things have their true depth only in the pass that draws the labels.
        if (model.mat_rgba[:, 3] < 1).any() or model.mat_reflectance.any():
            return self.render(viewpoint).rgb
        self._aim(viewpoint)
        return self._shaded(*self._draw(shadows=True))

    def _shaded(self, drawn: Array, depth_m: Array) -> Array:
        """Softens the shadows of the picture that was just drawn, and darkens its crevices."""
        rgb = drawn.astype(np.float32)
        if self._shadow_blur_px:
            unshadowed = self._draw()[0].astype(np.float32) + 1
            shade = cv2.GaussianBlur((rgb + 1) / unshadowed, (0, 0), self._shadow_blur_px)
            rgb = unshadowed * shade
        # Numpy is slow to broadcast along a short last axis.
        rgb *= cv2.merge([self._gain * (1 - self._occlusion * _crevices(depth_m))] * 3)
        return np.asarray(rgb.clip(0, 255).astype(np.uint8))

    def _aim(self, viewpoint: Viewpoint) -> None:
        model, data = self._scene.model, self._scene.data
        model.cam_pos[0] = viewpoint.position_m
        model.cam_quat[0] = mujoco_quaternion(viewpoint.orientation)
        model.cam_fovy[0] = np.degrees(viewpoint.vertical_field)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
        categories = mujoco.mjtCatBit.mjCAT_STATIC.value | mujoco.mjtCatBit.mjCAT_DYNAMIC.value
        mujoco.mjv_updateScene(
            model, data, mujoco.MjvOption(), None, self._camera, categories, self._visuals
        )

    def _draw(self, *, shadows: bool = False, codes: bool = False) -> tuple[Array, Array]:
        """Returns RGB and depth. With `codes`, red is one more than the index of a pixel's geom."""
        flags, flag = self._visuals.flags, mujoco.mjtRndFlag
        flags[flag.mjRND_SHADOW], flags[flag.mjRND_REFLECTION] = shadows, not codes
        flags[flag.mjRND_SEGMENT] = flags[flag.mjRND_IDCOLOR] = codes
        viewport = mujoco.MjrRect(0, 0, *RENDER_SIZE)
        rgb = np.empty((*RENDER_SIZE.shape, 3), np.uint8)
        reversed_z = np.empty(RENDER_SIZE.shape, np.float32)
        mujoco.mjr_render(viewport, self._visuals, self._context)
        mujoco.mjr_readPixels(rgb, reversed_z, viewport, self._context)
        near, far = self._scene.model.vis.map.znear, self._scene.model.vis.map.zfar
        return rgb[::-1], near * far / (near + reversed_z[::-1] * (far - near))


def _crevices(depth_m: Array) -> Array:
    """Approximates ambient occlusion, from 0 to 1, by how much nearer the surroundings are."""
    # Inverse depth is linear across a plane, so opposite neighbours cancel on flat surfaces.
    nearness = 1 / depth_m[::2, ::2]
    height, width = nearness.shape
    margin = 12
    padded = np.pad(nearness, margin, mode="reflect", reflect_type="odd")
    total = np.zeros_like(nearness)
    steps = [(1, 0), (0, 1), (2, 2), (2, -2), (5, 0), (0, 5), (6, 6), (6, -6), (12, 0), (0, 12)]
    for dy, dx in steps:
        ahead = padded[margin + dy :, margin + dx :][:height, :width]
        behind = padded[margin - dy :, margin - dx :][:height, :width]
        slope = ((ahead + behind) / nearness - 2) * (200 / np.hypot(dy, dx))
        # A surface far in front hides the pixel from the camera but not from the light.
        total += slope.clip(0, 1) / (1 + (slope / 6) ** 2)
    smooth = cv2.GaussianBlur(total / len(steps), (0, 0), 1.2)
    return cv2.resize(smooth, depth_m.shape[::-1])
