from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from support.optional import require_renderer

require_renderer()

from evseg_ros.evaluation.picking import Command, run_trials
from evseg_ros.simulation.assets import Assets
from evseg_ros.simulation.cell import cell_scene, corners


def test_the_closed_loop_lifts_an_object_and_locates_the_others():
    # Mesa and torch cannot share a process.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        outcomes = pool.submit(run_trials, Assets(), 3, 0, ["segnet"]).result()
    for row in ("3 | segnet", "3 | true masks"):
        fate, errors = outcomes[row]
        assert fate == "lifted"
        assert np.median([each.sideways for each in errors if each]) < 0.006


def test_a_gripper_that_is_badly_aimed_fails():
    scene = cell_scene(np.random.default_rng(0), Assets(), 1)
    points = corners(scene, 1).reshape(-1, 3)
    low = np.append(points.mean(axis=0)[:2], 0.005)
    assert Command(np.add(low, (0.2, 0, 0)), 0, 0.085).outcome(scene) == "missed"
    assert Command(np.add(low, (0, 0, 0.13)), 0, 0.085).outcome(scene) == "missed"
    assert Command(low, 0, 0.002).outcome(scene).startswith("bumped")
