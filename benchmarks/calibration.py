"""Calibrates simulated rigs, sound and faulty, and prints the tables of docs/calibration.md.

A result is bad if it is further from the truth than a tolerance that it writes, or if its table is
over 3 mm off anywhere within 0.3 m of the board.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.offline.calibration.arm import pose_of
from evseg_ros.offline.calibration.board import Board
from evseg_ros.offline.calibration.recording import read_board_recording
from evseg_ros.offline.calibration.result import (
    TABLE_REACH_M,
    CalibrationResult,
    CalibrationSetup,
    Tolerances,
)
from evseg_ros.offline.calibration.solver import SolverOutcome, calibrate
from evseg_ros.offline.simulation.robot.boards import BASE_FRAME, TOOL_FRAME, BoardCell
from evseg_ros.sensor.calibration import FISHEYE
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import Settings
from evseg_ros.workers import cores, parallel_map
from tables import print_header, print_row

BOARDS = Board((8, 6), 0.025), Board((8, 6), 0.025, "4X4_250")
BAD_TABLE_M = 0.003
HALFWAY_S = 8

# A distortion maps the tool's true pose and time in seconds to those that TF reports.
Distortion = Callable[[Array, float], tuple[Array, float]]


@dataclass(frozen=True)
class RigScenario:
    """One row of the table, which is a sound or a faulty way to record a board.

    `change` alters the true cell, and `tf` draws a random error for TF. `told_board` maps the true
    board to the one that the user describes.
    """

    title: str
    change: Callable[[BoardCell], BoardCell] = lambda cell: cell
    tf: Callable[[Generator], Distortion] | None = None
    told_board: Callable[[Board], Board] = lambda board: board
    is_fixed: bool = False


def waved(**changes: Any) -> Callable[[BoardCell], BoardCell]:
    return lambda cell: replace(cell, wave=replace(cell.wave, **changes))


def nudge(rng: Generator, metres: float, degrees: float) -> Array:
    shift, axis = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
    return pose_of(Rotation.from_rotvec(degrees * axis, degrees=True), metres * shift)


def inexact_arm(metres: float, degrees: float) -> Callable[[Generator], Distortion]:
    """Makes an arm error of this root mean square size, which varies smoothly with the pose."""

    def draw(rng: Generator) -> Distortion:
        rates = rng.normal(size=(6, 3, 4)) * (1, 1, 1, 6)
        phases, sizes = rng.uniform(0, 2 * np.pi, 6), np.repeat([np.radians(degrees), metres], 3)

        def distort(pose: Array, time_s: float) -> tuple[Array, float]:
            error = sizes * np.sqrt(2 / 3) * np.sin((rates * pose[:3]).sum(axis=(1, 2)) + phases)
            return pose @ pose_of(Rotation.from_rotvec(error[:3]), error[3:]), time_s

        return distort

    return draw


def board_slips(rng: Generator) -> Distortion:
    angle = rng.uniform(0, 2 * np.pi)
    slip = pose_of(Rotation.identity(), 0.002 * np.array([np.cos(angle), np.sin(angle), 0]))
    return lambda pose, time_s: (slip @ pose if time_s < HALFWAY_S else pose, time_s)


def camera_slips(rng: Generator) -> Distortion:
    slip = nudge(rng, 0, 0.5)
    return lambda pose, time_s: (pose @ slip if time_s < HALFWAY_S else pose, time_s)


def wrong_link(_: Generator) -> Distortion:
    """Makes the named frame lie before a joint that turns by 10 degrees either way."""

    def distort(pose: Array, time_s: float) -> tuple[Array, float]:
        joint = Rotation.from_euler("z", 10 * np.sin(time_s), degrees=True)
        return pose @ pose_of(joint, np.zeros(3)), time_s

    return distort


def clock_steps(_: Generator) -> Distortion:
    return lambda pose, time_s: (pose, time_s - 0.02 * (time_s < HALFWAY_S))


def fisheye(cell: BoardCell) -> BoardCell:
    matrix = 170, 0, 173, 0, 170, 130, 0, 0, 1
    return replace(cell, lens=replace(cell.lens, matrix=matrix, distortion=(0,) * 4, model=FISHEYE))


def propped(cell: BoardCell) -> BoardCell:
    tilt = pose_of(Rotation.from_euler("x", 3, degrees=True), np.zeros(3))
    return replace(cell, board_pose=cell.board_pose @ tilt)


SOUND = {
    "wrist": RigScenario("Camera on the wrist"),
    "fixed": RigScenario("Fixed camera", is_fixed=True),
}
FAULTY = {
    "one_axis": RigScenario("Turns about one axis only", waved(turns=(0.42, 0, 0))),
    "small_turns": RigScenario("Turns of 12 degrees either way", waved(turns=(0.21, 0.21, 0.21))),
    "middle": RigScenario("The board stays in the middle", waved(reach=0.2, zoom=0.05)),
    "far": RigScenario("The board is half as far again", waved(distance=2.7)),
    "slow_tf": RigScenario("TF at 10 Hz", lambda cell: replace(cell, tf_interval_us=100_000)),
    "defocus": RigScenario("Out of focus by 3 px", lambda cell: replace(cell, defocus_px=3)),
    "hurried": RigScenario(
        "The move in 4 s, exposed for 24 ms",
        lambda cell: replace(waved(seconds=4)(cell), exposure_us=24_000, frame_interval_us=25_000),
    ),
    "dim": RigScenario(
        "White at 5% of full scale",
        lambda cell: replace(cell, sensor=replace(cell.sensor, white_level=0.05)),
    ),
    "square": RigScenario(
        "`--square` is 3% off",
        told_board=lambda board: replace(board, square_m=1.03 * board.square_m),
    ),
    "count": RigScenario(
        "`--board` is 7x5, not 8x6", told_board=lambda board: replace(board, corners=(7, 5))
    ),
    "propped": RigScenario("The board is propped up by 3 degrees", propped),
    "fisheye": RigScenario("A fisheye lens", fisheye),
    "late": RigScenario("The clocks are 1 s apart", lambda cell: replace(cell, offset_s=1)),
    "step": RigScenario("The clock steps by 20 ms", tf=clock_steps),
    "link": RigScenario("`--mount-frame` is a joint too early", tf=wrong_link),
    "board_slips": RigScenario("The board slips by 2 mm", tf=board_slips),
    "camera_slips": RigScenario("The camera slips by 0.5 degrees", tf=camera_slips),
    "arm": RigScenario("The arm is off by 0.5 mm and 0.05 degrees", tf=inexact_arm(0.0005, 0.05)),
    "poor_arm": RigScenario("The arm is off by 2 mm and 0.2 degrees", tf=inexact_arm(0.002, 0.2)),
}
SCENARIOS = SOUND | FAULTY


class RigTrial(NamedTuple):
    """The result of calibrating one rig.

    `errors` has the four quantities of `Tolerances`, and then the table's error. It is empty after
    a refusal.
    """

    errors: list[float]
    is_bad: bool
    failed: list[str]
    cpu_s: float


def calibrate_cell(
    cell: BoardCell, scenario: RigScenario, rng: Generator
) -> tuple[SolverOutcome, float]:
    """Records and calibrates the cell. It also returns the calibration's CPU time in seconds."""
    distort = scenario.tf(rng) if scenario.tf else None

    def published() -> Iterator[Item]:
        for item in cell.stream(rng, has_events=False):
            if distort and isinstance(item, Transform):
                pose = pose_of(Rotation.from_quat(item.orientation), np.array(item.position))
                pose, time_s = distort(pose, (item.stamp_ns or 0) / 1e9)
                item = Transform.from_matrix(item.parent, item.child, pose, round(1e9 * time_s))
            yield item

    frames = (BASE_FRAME, TOOL_FRAME) if cell.is_fixed else (TOOL_FRAME, BASE_FRAME)
    setup = CalibrationSetup(scenario.told_board(cell.board), *frames, cell.is_fixed)
    recording, started = read_board_recording(published(), Settings(), print), time.process_time()
    return calibrate(recording, setup, Settings()), time.process_time() - started


def table_error_m(result: CalibrationResult, cell: BoardCell) -> float:
    if not result.table:
        return np.nan
    angles = np.linspace(0, 2 * np.pi, 36)
    ring = TABLE_REACH_M * cell.board_pose[:3, :2] @ (np.cos(angles), np.sin(angles))
    heights = result.table.normal @ (ring + cell.board_pose[:3, 3:])
    return float(np.abs(heights - result.table.height_m).max())


def run_trial(name: str, seed: int) -> RigTrial:
    cv2.setNumThreads(1)
    scenario, rng = SCENARIOS[name], np.random.default_rng(seed)
    sound = BoardCell.draw(rng, BOARDS[seed % 2], is_fixed=scenario.is_fixed)
    cell = scenario.change(sound)
    outcome, cpu_s = calibrate_cell(cell, scenario, rng)
    failed = [check.name for check in outcome.checks if not check.passed]
    if failed or not (result := outcome.result):
        return RigTrial([], False, failed, cpu_s)
    truth = replace(result.fit.rig, lens=cell.lens, mount=cell.mount, offset_s=cell.offset_s)
    errors = Tolerances.between(truth, result.fit.rig)
    table_m = table_error_m(result, sound)
    is_bad = bool(np.greater(errors, result.tolerances).any() or table_m > BAD_TABLE_M)
    if is_bad:
        print(f"{name}, seed {seed}: {errors.texts()} against {result.tolerances.texts()}")
    return RigTrial([*errors, table_m], is_bad, [], cpu_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--rigs", type=int, default=50, help="with the camera on the wrist")
    parser.add_argument("--fixed-rigs", type=int, default=20)
    parser.add_argument("--faulty-rigs", type=int, default=6, help="for each other case")
    parser.add_argument("--first-seed", type=int, default=100, help="it was tuned on 0 to 99")
    parser.add_argument("--workers", type=int, default=cores())
    options = parser.parse_args()

    errors_of = "Mount, mm", "Mount, degrees", "Focal length, %", "Clock, ms", "Table, mm"
    print_header("Case", "Accepted", "Bad", *errors_of, "CPU, s", "First check to fail")
    for name in options.cases:
        count = {"wrist": options.rigs, "fixed": options.fixed_rigs}.get(name, options.faulty_rigs)
        tasks = [(name, options.first_seed + number) for number in range(count)]
        trials = list(parallel_map(run_trial, tasks, options.workers))
        good = [trial.errors for trial in trials if trial.errors]
        errors = np.reshape(good, (-1, 5)) * (1000, 1, 100, 1000, 1000)
        reasons = Counter(trial.failed[0] for trial in trials if trial.failed)
        print_row(
            SCENARIOS[name].title,
            f"{len(good)} of {count}",
            sum(trial.is_bad for trial in trials),
            *(
                f"{np.median(column):.2f} ({column.max():.2f})" if np.isfinite(column).any() else ""
                for column in [*errors.T, np.array([trial.cpu_s for trial in trials])]
            ),
            "; ".join(f"{reason}: {number}" for reason, number in reasons.most_common()),
        )


if __name__ == "__main__":
    main()
