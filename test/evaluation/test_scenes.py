from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

from support.optional import require_renderer

require_renderer()

from evseg_ros.offline.evaluation.photos import CONDITIONS
from evseg_ros.offline.evaluation.scenes import SceneConditions, false_alarms, score_trial
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.settings import Settings


@pytest.fixture(scope="module")
def pool():
    # Mesa and torch cannot share a process.
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        yield executor


@pytest.mark.parametrize("trajectory", ["linear", "rotating"])
def test_the_shipped_model_finds_rendered_objects_from_a_moving_camera(pool, trajectory):
    trial = SceneConditions(objects=4, trajectory=trajectory, speed_m_per_s=0.3)
    jobs = [pool.submit(score_trial, trial, Assets(), Settings(), seed) for seed in range(3)]
    assert np.mean([job.result().f for job in jobs]) > 0.75


@pytest.mark.parametrize("light", ["mono", "dark", "flicker"])
def test_bare_tables_and_empty_bins_have_no_objects(pool, light):
    jobs = [
        pool.submit(false_alarms, CONDITIONS[light], Assets(), Settings(), seed)
        for seed in range(5)
    ]
    windows = np.concatenate([job.result() for job in jobs])
    assert len(windows) >= 40
    assert windows.mean() <= 0.05
