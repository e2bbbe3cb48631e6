"""Compares the picks of a calibrated rig with those of the exact one, on the same scans.

Each scene's rig is calibrated from a recording of its own. The exact rig gets the same tolerances
and the true table, so that the two differ only by the calibration's errors.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from calibration import BOARDS, SOUND, calibrate_cell
from scipy.spatial.transform import Rotation

from evseg_ros.offline.simulation.scenes.opengl import open_opengl
from evseg_ros.workers import cores, parallel_map
from tables import print_header, print_row

# MuJoCo chooses its OpenGL as it is imported.
open_opengl()

from evseg_ros.offline.calibration.arm import pose_of  # noqa: E402
from evseg_ros.offline.calibration.rig_files import calibrated_values  # noqa: E402
from evseg_ros.offline.simulation.robot.boards import BASE_FRAME, BoardCell  # noqa: E402
from evseg_ros.offline.simulation.robot.camera import CALIBRATION  # noqa: E402
from evseg_ros.offline.simulation.scenes.assets import Assets  # noqa: E402
from evseg_ros.offline.simulation.sensor.driver_bags import CAMERA_FRAME  # noqa: E402
from evseg_ros.sensor.poses import Transform  # noqa: E402
from evseg_ros.settings import Settings  # noqa: E402
from picks.faults import rig_fault  # noqa: E402
from picks.recordings import LIGHTS, SceneKey  # noqa: E402
from picks.scenarios import PickScenario  # noqa: E402
from picks.trials import PickOutcome, run_trial  # noqa: E402

CELLS = {"one": "One object", "six": "Six objects"}


def score_seed(
    seed: int, assets: Assets, cache: Path | None
) -> dict[tuple[str, str, str], PickOutcome]:
    cv2.setNumThreads(1)
    keys = [SceneKey(cell, seed, assets, cache) for cell in CELLS]
    recordings = [key.recording() for key in keys]
    link = next(item for item in recordings[0].streams["lit"] if isinstance(item, Transform))
    rng = np.random.default_rng(seed)
    cell = replace(
        BoardCell.draw(rng, BOARDS[seed % 2]),
        lens=CALIBRATION,
        mount=pose_of(Rotation.from_quat(link.orientation), np.array(link.position)),
        board_pose=np.diag([1.0, -1, -1, 1]),
    )
    outcome, _ = calibrate_cell(cell, SOUND["wrist"], rng)
    if outcome.problems or not outcome.result:
        raise RuntimeError(f"seed {seed}: {outcome.problems}")
    values = calibrated_values(outcome.result, outcome.setup, CAMERA_FRAME, Settings())
    # The scans' clocks agree, so they get only what the calibration has left of its offset.
    late = rig_fault(late_s=values.pop("time_offset") - cell.offset_s)
    exact = outcome.result.tolerances._asdict() | {"support_frame": BASE_FRAME}
    scenarios = (
        PickScenario("Exact rig", "", settings=exact),
        PickScenario("Calibrated rig", "", late, values),
    )
    return {
        (key.cell, scenario.title, light): run_trial(key, recording, scenario, light)
        for key, recording in zip(keys, recordings, strict=True)
        for scenario in scenarios
        for light in LIGHTS
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path, help="as for `evseg simulate`")
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=225)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the scans between runs")
    parser.add_argument("--workers", type=int, default=cores())
    options = parser.parse_args()

    assets = Assets.find(options.assets, held_out=True)
    seeds = range(options.first_seed, options.first_seed + options.trials)
    totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for scene in parallel_map(
        score_seed, [(seed, assets, options.cache) for seed in seeds], options.workers
    ):
        for (cell, rig, light), outcome in scene.items():
            totals[cell, rig].update(
                {light: int(outcome.fate == "lifted")},
                offered=outcome.offered,
                fixtures=outcome.fixture_hits,
                objects=outcome.object_hits,
            )
    print_header(
        "Scene", "Rig", "Picks, lit", "Picks, dark", "Offered", "Hit the table", "Hit an object"
    )
    for (cell, rig), counts in totals.items():
        columns = *LIGHTS, "offered", "fixtures", "objects"
        print_row(CELLS[cell], rig, *(counts[name] for name in columns))


if __name__ == "__main__":
    main()
