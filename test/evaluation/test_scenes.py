from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

from support.optional import require_renderer

require_renderer()

from cases.scenes import SceneConditions, bare_case, table_case
from cases.scoring import score_case
from evseg_ros.offline.evaluation.photos import CONDITIONS
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.settings import Settings


@pytest.fixture(scope="module")
def pool():
    # Mesa and torch cannot share a process.
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        yield executor


@pytest.mark.parametrize("trajectory", ["linear", "rotating"])
def test_the_shipped_model_finds_rendered_objects_from_a_moving_camera(pool, trajectory):
    conditions = SceneConditions(objects=4, trajectory=trajectory, speed_m_per_s=0.3)
    jobs = [
        pool.submit(score_case, table_case(conditions, Assets(), seed), Settings())
        for seed in range(3)
    ]
    assert np.mean([job.result()[-1].score.overlap_f for job in jobs]) > 0.75


@pytest.mark.parametrize("light", ["mono", "dark", "flicker"])
def test_bare_tables_and_empty_bins_have_no_objects(pool, light):
    jobs = [
        pool.submit(score_case, bare_case(CONDITIONS[light], Assets(), seed), Settings())
        for seed in range(5)
    ]
    windows = np.array([row.objects > 0 for job in jobs for row in job.result()])
    assert len(windows) >= 40
    assert windows.mean() <= 0.05
