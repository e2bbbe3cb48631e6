"""Checks of the picking benchmark, which test_picking.py runs in processes of their own."""

from pathlib import Path

import numpy as np

from evseg_ros.offline.simulation.robot.parts import corners
from evseg_ros.offline.simulation.scenes.assets import Assets
from picks.cells import CellSetup, cell_scene
from picks.recordings import SceneKey
from picks.scenarios import ROWS
from picks.trials import PickCommand, run_trial


def check_the_closed_loop(cache):
    key = SceneKey("six", 1, Assets(), Path(cache))
    outcome = run_trial(key, key.recording(), ROWS["six"], "lit")
    assert (outcome.fate, outcome.fixture_hits, outcome.invalid) == ("lifted", 0, 0)
    assert np.median([errors.sideways for errors in outcome.errors if errors]) < 0.008
    assert outcome.map_error_m < 0.005
    assert run_trial(key, key.recording(), ROWS["arm2"], "lit")[:5] == outcome[:5]


def check_the_judge():
    scene = cell_scene(np.random.default_rng(0), Assets(), CellSetup(1))
    x, y, _ = corners(scene, 1).mean(axis=(0, 1))
    beside, above = PickCommand((x + 0.2, y, 0.005), 0, 0.085), PickCommand((x, y, 0.135), 0, 0.085)
    assert beside.fate(scene) == above.fate(scene) == "missed"
    assert not beside.hits(scene) | above.hits(scene)
    assert PickCommand((x + 0.2, y, -0.001), 0, 0.085).hits(scene) == {0}
    closed = PickCommand((x, y, 0.005), 0, 0.002)
    assert (closed.fate(scene), closed.hits(scene)) == ("bumped", {1})
