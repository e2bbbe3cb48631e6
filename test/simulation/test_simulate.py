import json
import subprocess
import sys

import numpy as np
import pytest

from support.optional import require_renderer

require_renderer()

from dataclasses import replace

from evseg_ros.cli.main import main
from evseg_ros.files import read_image
from evseg_ros.offline.evaluation.metrics import overlap
from evseg_ros.offline.simulation.datasets.pictures import find_pictures, read_classes, read_picture
from evseg_ros.offline.simulation.scenes.assemblies import random_assembly
from evseg_ros.offline.simulation.scenes.assets import Assets, load_mesh
from evseg_ros.offline.simulation.scenes.layout import lay_out
from evseg_ros.offline.simulation.scenes.scene import choose_items, random_scene
from evseg_ros.offline.simulation.scenes.shapes import random_shape
from evseg_ros.offline.simulation.scenes.themes import MIXED, THEMES
from evseg_ros.pipeline import Pipeline
from evseg_ros.sensor.recordings import read_recording

TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def simulate(folder, *arguments):
    command = [sys.executable, "-m", "evseg_ros", "simulate", "--out", str(folder), *arguments]
    subprocess.run(command, check=True)


def test_views_are_labelled_and_a_rerun_adds_only_what_is_missing(tmp_path):
    simulate(tmp_path, "--scenes", "1")
    written = {path: path.stat().st_mtime_ns for path in find_pictures(tmp_path)}
    simulate(tmp_path, "--scenes", "2")
    assert all(path.stat().st_mtime_ns == when for path, when in written.items())
    pictures = [read_picture(path) for path in find_pictures(tmp_path)]
    assert len(pictures) == 8
    assert sum(picture.instances.any() for picture in pictures) >= 4
    assert all(0.05 < np.median(picture.depth_m) < 5 for picture in pictures)


def test_each_theme_adds_its_own_scenes_to_a_folder(tmp_path):
    for theme in ("bare", "lineup"):
        simulate(tmp_path, "--scenes", "1", "--theme", theme)
    has_objects = [read_picture(path).instances.any() for path in find_pictures(tmp_path)]
    assert has_objects == [False] * 4 + [True] * 4


def test_a_clip_lines_up_with_its_true_masks(tmp_path):
    simulate(tmp_path, "--clip", "8")
    results = list(Pipeline().run(read_recording(tmp_path / "clip.aedat4")))
    assert len(results) == 8
    assert overlap(read_image(tmp_path / "truth" / "100000.png"), results[3].masks).f > 0.7


def test_objects_come_to_rest():
    scene = random_scene(np.random.default_rng(1), Assets(), MIXED, object_count=6)
    assert np.median(np.abs(scene.data.qvel.reshape(6, 6)[:, :3]).max(axis=1)) < 0.01


@pytest.mark.parametrize("theme", [replace(MIXED, rows_chance=1), *THEMES.values()])
def test_layouts_start_on_the_table_and_within_their_radius(theme):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        shapes = [random_shape(rng, theme.shapes) for _ in range(5)]
        poses, radius_m = lay_out(rng, theme, shapes)
        points = np.vstack(
            [
                turn.apply(shape.vertices) + at
                for shape, (at, turn) in zip(shapes, poses, strict=True)
            ]
        )
        assert -0.01 < points[:, 2].min() < 0.01
        assert np.linalg.norm(points[:, :2], axis=1).max() <= radius_m + 1e-9


def test_held_out_assets_are_apart_from_the_rest(tmp_path):
    (tmp_path / "meshes").mkdir()
    for index in range(40):
        (tmp_path / "meshes" / f"{index}.obj").write_text(TETRAHEDRON)
    training, held_out = (Assets.find(tmp_path, held_out=flag).meshes for flag in (False, True))
    assert len({*training, *held_out}) == len(training) + len(held_out) == 40
    assert 3 < len(held_out) < 15
    assert load_mesh(training[0])[0].extent == pytest.approx([0.1] * 3)


def test_a_bag_has_true_masks_calibration_tf_and_grasps(tmp_path):
    simulate(tmp_path / "bag", "--clip", "80", "--format", "libcaer_cmp", "--lit", "--objects", "3")
    assert main(["evaluate", str(tmp_path / "bag"), "--out", str(tmp_path)]) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    figures = report["models"][0]["overall"]
    assert (figures["labelled_windows"], list(report["marks"].values())) == (80, [["simulated"]])
    assert figures["overlap_f"] > 0.7
    assert figures["grasp_sideways_mm"] < 20


def test_a_cell_has_only_the_users_meshes_with_their_classes(tmp_path):
    (meshes := tmp_path / "assets" / "meshes" / "wedge").mkdir(parents=True)
    (meshes / "in_metres.obj").write_text(TETRAHEDRON)
    (meshes.parent / "tip.obj").write_text(TETRAHEDRON.replace(".1", "40"))
    assets = Assets.find(tmp_path / "assets", held_out=None)
    items = choose_items(np.random.default_rng(0), assets, THEMES["cell"], 9)
    sizes = {(item.class_number, round(item.shape.extent.max(), 3)) for item in items}
    assert sizes == {(1, 0.04), (2, 0.1)}
    simulate(tmp_path / "set", "--scenes", "2", "--theme", "cell", "--assets", tmp_path / "assets")
    assert read_classes(tmp_path / "set") == ["tip", "wedge"]
    pictures = [read_picture(path) for path in find_pictures(tmp_path / "set")]
    assert all(((picture.classes > 0) == (picture.instances > 0)).all() for picture in pictures)
    assert any(picture.classes.any() for picture in pictures)


def test_an_assembly_is_one_mesh_of_a_graspable_size_inside_its_texture():
    for seed in range(60):
        shape, texture = random_assembly(np.random.default_rng(seed), Assets())
        assert 0.03 < shape.extent.max() < 0.45
        assert 0 < shape.uv.min() < shape.uv.max() < 1
        assert np.isfinite(shape.corner_normals()).all()
        assert (texture.dtype, texture.shape[2]) == (np.uint8, 3)


@pytest.mark.parametrize("name", ["lone", "clutter", "heaps"])
def test_a_tote_holds_its_objects_and_is_none_of_them(name):
    theme = replace(THEMES[name], tote_chance=1)
    scene = random_scene(np.random.default_rng(2), Assets(), theme, object_count=5)
    assert np.bincount(scene.object_of_geom)[1:].tolist() == [1] * 5
    assert (scene.data.xpos[1:, 2] > 0).all()
