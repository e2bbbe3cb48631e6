"""The shipped model, through the whole pipeline."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.pipeline import Pipeline
from evseg_ros.resources import DEMO_CLIP, shipped_file
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US
from support.blocks import LENS, Block, World
from support.streams import demo_start, grey_frame, random_events


def test_the_demo_objects_keep_their_ids_into_the_dark():
    results = list(Pipeline().run(read_recording(shipped_file(DEMO_CLIP))))
    lit, dark = ({each.id for each in results[index].objects} for index in (4, -2))
    assert len(lit) == 6
    assert len(lit & dark) >= 5
    for result in results:
        assert set(np.unique(result.masks)) == {0} | {each.id for each in result.objects}
        for each in result.objects:
            u, v = each.outline.grasp.point
            assert result.masks[round(v), round(u)] == each.id


def test_each_steel_ball_is_its_own_object(shared_data):
    path = shared_data / "recordings" / "davis346_aedat4" / "newtons_cradle.aedat4"
    for result in list(Pipeline().run(read_recording(path)))[2:-1]:
        # The balls hang along row 158 and are 42 pixels across. The outer ones swing out of view.
        balls = [each for each in result.objects if abs(each.outline.centroid[1] - 158) < 15]
        assert len(balls) >= 4
        assert all(each.outline.area < 2_100 for each in balls)


def test_frames_alone_and_events_alone_both_give_objects():
    for kind in (Frame, EventBatch):
        results = list(Pipeline().run(item for item in demo_start() if isinstance(item, kind)))
        assert len(results[6].objects) >= 4


def test_a_blank_view_has_no_objects():
    frames = [grey_frame(25_000 * index, size=DAVIS346) for index in range(1, 4)]
    assert [result.objects for result in Pipeline().run(frames)] == [()] * 3


def test_masks_are_held_and_marked_when_nothing_can_be_seen():
    moving = [item for item in demo_start() if isinstance(item, EventBatch)]
    at_rest = random_events(np.random.default_rng(0), 2_000, 300_000, 500_000, DAVIS346)
    results = list(Pipeline().run([*moving, EventBatch(at_rest, DAVIS346)]))
    last_fresh = [result for result in results if not result.stale][-1]
    assert results[-1].stale
    assert results[-1].objects == last_fresh.objects != ()


def test_the_runtime_loads_no_training_or_ros_library():
    code = "import sys, evseg_ros.cli.main, evseg_ros.output.folder; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"torch", "mujoco", "scipy", "rclpy"} & set(loaded.stdout.split())


@pytest.mark.parametrize("mode", ["segnet", "egmm"])
def test_working_ahead_gives_the_same_results_even_before_a_failure(mode):
    def masks(ahead):
        def failing():
            yield from demo_start()
            raise EvsegError("cut short")

        found = []
        with pytest.raises(EvsegError, match="cut short"):
            found.extend(r.masks for r in Pipeline(Settings(mode=mode)).run(failing(), ahead=ahead))
        return np.array(found)

    assert masks(ahead=False).any()
    assert np.array_equal(masks(ahead=False), masks(ahead=True))


@pytest.mark.parametrize("mode", ["segnet", "egmm"])
def test_each_cup_of_a_real_blurred_recording_keeps_one_id(shared_data, mode):
    path = shared_data / "recordings" / "validate" / "cups.aedat4"
    results = list(Pipeline(Settings(mode=mode)).run(read_recording(path)))
    # These pixels lie on the two cups in the first window and in the last.
    first, last = results[0].masks[[115, 125], [115, 270]], results[-1].masks[[95, 115], [95, 250]]
    assert len({0, *first}) == 3
    assert list(first) == list(last)
    assert all(set(first) <= {found.id for found in result.objects} for result in results)


def test_a_jump_of_the_clock_drops_the_map_and_its_grasps():
    world, pipeline = World(lambda _: {1: Block(0.1, 0.05)}), Pipeline()

    def with_true_masks(window):
        return replace(world.result(window.end_us // WINDOW_US - 1), window=window)

    pipeline.perception.process = with_true_masks
    list(pipeline._rig.sift([LENS, *world.transforms(42)]))
    windows = (replace(world.result(index).window, epoch=index // 40) for index in range(42))
    results = [result for window in windows for result in pipeline.step(window)]
    assert results[39].grasps
    assert not results[-1].grasps
