from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from support.optional import require_renderer

require_renderer()

from evseg_ros.evaluation.picks.recordings import Take
from evseg_ros.evaluation.picks.rows import ROWS
from evseg_ros.evaluation.picks.trials import Command, run_trial
from evseg_ros.simulation.assets import Assets
from evseg_ros.simulation.cell import Setup, cell_scene, corners


def test_the_closed_loop_lifts_an_object_and_a_cached_scan_gives_the_same(tmp_path):
    take = Take("six", 1, Assets(), tmp_path)
    # Mesa and torch cannot share a process.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        recording = pool.submit(take.recording).result()
    outcome = run_trial(take, recording, ROWS["six"], "lit")
    assert (outcome.fate, outcome.fixture_hits, outcome.invalid) == ("lifted", 0, 0)
    assert np.median([errors.sideways for errors in outcome.errors if errors]) < 0.008
    assert outcome.map_error_m < 0.005
    assert run_trial(take, take.recording(), ROWS["arm2"], "lit")[:5] == outcome[:5]


def test_the_judge_sees_what_a_badly_aimed_gripper_hits():
    scene = cell_scene(np.random.default_rng(0), Assets(), Setup(1))
    x, y, _ = corners(scene, 1).mean(axis=(0, 1))
    beside, above = Command((x + 0.2, y, 0.005), 0, 0.085), Command((x, y, 0.135), 0, 0.085)
    assert beside.fate(scene) == above.fate(scene) == "missed"
    assert not beside.hits(scene) | above.hits(scene)
    assert Command((x + 0.2, y, -0.001), 0, 0.085).hits(scene) == {0}
    closed = Command((x, y, 0.005), 0, 0.002)
    assert (closed.fate(scene), closed.hits(scene)) == ("bumped", {1})
