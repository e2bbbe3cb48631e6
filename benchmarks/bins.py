"""Empties simulated bins with a calibrated rig, and prints the table of docs/picking.md."""

import argparse
import json
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from calibration import BOARDS, SOUND, calibrate_cell

from evseg_ros.offline.simulation.scenes.opengl import open_opengl
from evseg_ros.workers import cores, parallel_map
from tables import print_header, print_row

# MuJoCo chooses its OpenGL as it is imported.
open_opengl()

from evseg_ros.cell_defaults import BIN_FLOOR_M, for_simulated_cell  # noqa: E402
from evseg_ros.files import whole_file  # noqa: E402
from evseg_ros.offline.calibration.rig_files import calibrated_values  # noqa: E402
from evseg_ros.offline.evaluation.bins.report import percent  # noqa: E402
from evseg_ros.offline.evaluation.bins.runs import BinRun, run_bin, summarise  # noqa: E402
from evseg_ros.offline.simulation.bins.world import World  # noqa: E402
from evseg_ros.offline.simulation.robot.boards import BoardCell  # noqa: E402
from evseg_ros.offline.simulation.robot.camera import CALIBRATION, CAMERA_ON_TOOL  # noqa: E402
from evseg_ros.offline.simulation.scenes.assets import Assets  # noqa: E402
from evseg_ros.offline.simulation.sensor.driver_bags import CAMERA_FRAME  # noqa: E402
from evseg_ros.settings import Settings, parse_settings  # noqa: E402

# Each row has a title, the cell's settings, and further settings for the perception alone.
ROWS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "jaws": ("10 mixed objects, jaws", {}, {}),
    "dark": ("The same in the dark", {"sim_dark": True}, {}),
    "both": ("Lit, jaws and suction", {"gripper": "both"}, {}),
    "heap": ("20 identical parts, jaws", {"sim_objects": 20, "sim_identical": True}, {}),
    "measured": ("10 mixed objects, jaws, no `bin_height`", {}, {"bin_height": 0.0}),
}
# The bins take turns among this many calibrations.
RIGS = 3


def calibrate(seed: int, results: Path) -> dict[str, Any]:
    """Returns the settings that `evseg calibrate` finds for the cell's rig."""
    path = results / f"rig_{seed}.json"
    if not path.exists():
        rng = np.random.default_rng(seed)
        cell = replace(
            BoardCell.draw(rng, BOARDS[seed % 2]),
            lens=CALIBRATION,
            mount=CAMERA_ON_TOOL,
            board_pose=np.diag([1.0, -1, -1, 1]),
        )
        outcome, _ = calibrate_cell(cell, SOUND["wrist"], rng)
        if outcome.problems or not outcome.result:
            raise RuntimeError(f"seed {seed}: {outcome.problems}")
        values = calibrated_values(outcome.result, outcome.setup, CAMERA_FRAME, Settings())
        # The cell's clocks agree, so it gets only what the calibration has left of its offset.
        values["time_offset"] -= cell.offset_s
        values["support_height"] += BIN_FLOOR_M
        path.write_text(json.dumps(values))
    return dict(json.loads(path.read_text()))


def empty_with_oracle(
    name: str, seed: int, assets: Assets, rig: dict[str, Any], results: Path
) -> tuple[str, tuple[BinRun, BinRun]]:
    cv2.setNumThreads(1)
    path, (_, cell, overrides) = results / f"{name}_{seed}.pickle", ROWS[name]
    if not path.exists():
        settings = parse_settings(cell | {"sim_seed": seed})
        calibrated = parse_settings(for_simulated_cell(settings).model_dump() | rig | overrides)
        run = run_bin(World(settings, assets), calibrated)
        oracle = run_bin(World(settings, assets), is_oracle=True)
        with whole_file(path) as partial:
            partial.write_bytes(pickle.dumps((run, oracle)))
    run, oracle = pickle.loads(path.read_bytes())
    print(
        f"{name}, seed {seed}: {run.left} left, {run.fixture_hits} hits, {run.state.value};",
        f"the oracle leaves {oracle.left};",
        *(attempt.outcome[0] for attempt in run.attempts),
        flush=True,
    )
    return name, (run, oracle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path, help="as for `evseg simulate`")
    parser.add_argument(
        "results", type=Path, help="a folder of your own, from which a stopped run carries on"
    )
    parser.add_argument("--bins", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0, help="it was tuned from 1000")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--workers", type=int, default=cores())
    options = parser.parse_args()

    options.results.mkdir(parents=True, exist_ok=True)
    assets = Assets.find(options.assets, held_out=True)
    rigs = [calibrate(seed, options.results) for seed in range(RIGS)]
    seeds = range(options.first_seed, options.first_seed + options.bins)
    tasks = [
        (name, seed, assets, rigs[seed % RIGS], options.results)
        for seed in seeds
        for name in options.rows
    ]
    done = list(parallel_map(empty_with_oracle, tasks, options.workers))
    figures = "Attempts that succeed", "Objects removed", "Table or wall hit"
    print_header("Bin", "Seen by", "Attempts", *figures, "Wrongly called empty")
    for name in options.rows:
        runs = [pair for row_name, pair in done if row_name == name]
        for column, seen_by in enumerate(("evseg", "Oracle")):
            row = summarise([pair[column] for pair in runs])
            shares = (percent(row[key]) for key in ("attempts_that_succeed", "objects_removed"))
            counts = row["table_or_wall_hits"], row["wrongly_called_empty"]
            print_row(ROWS[name][0] * (column == 0), seen_by, row["attempts"], *shares, *counts)


if __name__ == "__main__":
    main()
