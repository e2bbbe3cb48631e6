"""Perceives a bin with true masks and true depth from above, and plans with the usual planners."""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.cell_defaults import BIN_FLOOR_M, for_simulated_cell
from evseg_ros.grasping.situation import LocatedObject, Situation
from evseg_ros.mapping.adjustment import no_evidence
from evseg_ros.mapping.cameras import Cameras, homogeneous
from evseg_ros.mapping.keyframes import Trajectory
from evseg_ros.mapping.motion import SceneMotion
from evseg_ros.mapping.scene_map import TRIANGULATION, ObjectShape, Obstacles, RigErrors, SceneMap
from evseg_ros.mapping.table import Table
from evseg_ros.offline.simulation.bins.world import World
from evseg_ros.offline.simulation.scenes.renderer import RENDER_SIZE, Renderer, Viewpoint
from evseg_ros.picking.answers import Answer
from evseg_ros.picking.picker import Picker
from evseg_ros.results import Result
from evseg_ros.sensor.data import join_events
from evseg_ros.windows.window import Window

# From this height the view is nearly parallel, so nothing hides what stands beside it.
_HEIGHT_M, _BORDER_M = 2.0, 0.08
_LEAST_AREA_PX, _SAMPLES = 12, 40
# The map keeps one pixel in this many, in each direction.
_STRIDE = 2


class Oracle:
    def __init__(self, world: World, renderer: Renderer) -> None:
        self._world, self._renderer = world, renderer
        self._settings = for_simulated_cell(world.settings)
        self._picker = Picker(self._settings)
        self.start_scan()

    def start_scan(self) -> None:
        self._result: Result | None = None

    def ask(self, object_id: int = 0, class_name: str = "") -> Answer:
        return self._picker.answer(self._true_result(), object_id, class_name)

    def report_failure(self, offer_id: str) -> None:
        self._picker.report_failure(offer_id)

    def is_gone(self, offer_id: str) -> bool | None:
        return self._picker.is_gone(offer_id, self._true_result())

    def _true_result(self) -> Result:
        if not self._result:
            scene = self._true_map()
            objects = tuple(LocatedObject(shape.id, shape, "") for shape in scene.objects)
            situation = Situation(is_settled=True, scene=scene, objects=objects)
            window = Window(0, 0, RENDER_SIZE, join_events([]), None, 0, 0, "")
            self._result = Result(window, scene.labels, (), situation=situation)
        return self._result

    def _true_map(self) -> SceneMap:
        halves_m = np.divide(self._world.settings.sim_bin[:2], 2) + _BORDER_M
        focal_px = _HEIGHT_M * np.min(np.divide(RENDER_SIZE, 2) / halves_m)
        field = 2 * np.arctan(RENDER_SIZE.height / 2 / focal_px)
        viewpoint = Viewpoint(np.zeros(3), _HEIGHT_M, 0, 0, 0, field)
        picture = self._renderer.render(viewpoint)
        assert picture.depth_m is not None
        matrix = np.diag([focal_px, focal_px, 1])
        matrix[:2, 2] = np.subtract(RENDER_SIZE, 1) / 2
        stamps_ns = np.array([0, 1])
        trajectory = Trajectory(stamps_ns, np.array([viewpoint.optical_pose] * 2))
        cameras = Cameras(trajectory, stamps_ns[:1], 0, matrix)
        views = cameras.views(cameras.no_errors)
        pixels = homogeneous(np.indices(RENDER_SIZE.shape)[::-1].reshape(2, -1).T)
        grid = views.points(pixels, 1 / picture.depth_m.ravel()).reshape(3, *RENDER_SIZE.shape)

        labels = picture.instances
        numbers = np.flatnonzero(np.bincount(labels.ravel())[1:] >= _LEAST_AREA_PX) + 1
        labels = labels * np.isin(labels, numbers)
        pixel_m = _HEIGHT_M / focal_px
        points = grid[:, ::_STRIDE, ::_STRIDE].reshape(3, -1)
        owners = labels[::_STRIDE, ::_STRIDE].ravel()
        is_raised = points[2] > BIN_FLOOR_M + 0.002
        points, owners = points[:, is_raised], owners[is_raised]
        no_errors = np.zeros((3, 4, len(cameras.no_errors)))
        return SceneMap(
            reference_age_ns=0,
            method=TRIANGULATION,
            points=points,
            sigmas=np.zeros(len(owners)),
            floor=Table.level(BIN_FLOOR_M),
            ground=np.zeros((3, 0)),
            is_floor_given=True,
            obstacles=Obstacles.of(points, 0.0, owners, known=True),
            objects=tuple(
                _true_shape(number, labels == number, grid, pixel_m) for number in numbers.tolist()
            ),
            rig=RigErrors(no_evidence(cameras, self._settings), no_errors),
            views=views,
            is_valid=np.ones(labels.shape, bool),
            refusal="",
            objects_slide=False,
            owners=owners,
            labels=labels,
            picture=np.ones(labels.shape),
            black_level=0.0,
        )


def _true_shape(number: int, mask: Array, grid: Array, pixel_m: float) -> ObjectShape:
    """Builds one object's shape from its mask. `grid` is (3, H, W), with each pixel's 3D point."""
    points = grid[:, mask]
    is_outline = mask & (cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)) == 0)
    outline_mm = cv2.convexHull(np.ascontiguousarray(1000 * points[:2].T, np.float32))[:, 0]
    return ObjectShape(
        id=number,
        score=1.0,
        outline=outline_mm.astype(float) / 1000,
        bottom=BIN_FLOOR_M,
        shoulder=float(np.percentile(grid[2, is_outline], 70)),
        top=float(points[2].max()),
        top_sigma=0.0,
        bulge=0.0,
        samples=points[:, np.linspace(0, points.shape[1] - 1, _SAMPLES).astype(int)],
        sample_area=points.shape[1] * pixel_m**2,
        edge_share=1.0,
        is_cropped=False,
        motion=SceneMotion.STILL,
        points=points[:, :: points.shape[1] // 600 + 1],
    )
