"""Runs the pick loop and its oracle on a user's bins, and writes the figures and a video."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2

from evseg_ros.errors import EvsegError
from evseg_ros.files import whole_file
from evseg_ros.offline.evaluation.bins.film import FILM_SIZE, Film
from evseg_ros.offline.evaluation.bins.runs import BinRun, run_bin, summarise
from evseg_ros.offline.simulation.bins.world import World
from evseg_ros.output.video import new_video
from evseg_ros.settings import Settings, parse_settings
from evseg_ros.workers import parallel_map

VIDEO_NAME, FIGURES_NAME = "picks.mp4", "picks.json"
FORMAT_VERSION = 1
MOST_BINS = 1000


def write_report(folder: Path, settings: Settings, bins: int, workers: int) -> Iterator[str]:
    """Empties the bins, and yields lines to show.

    The bins' seeds count up from `sim_seed`, and the first bin is filmed.
    """
    if bins > MOST_BINS:
        raise EvsegError(f"--picks takes at most {MOST_BINS} bins, of about a minute each")
    for name in (VIDEO_NAME, FIGURES_NAME):
        if (folder / name).exists():
            raise EvsegError(f"{folder / name} exists: choose another --out")
    folder.mkdir(parents=True, exist_ok=True)
    values = settings.model_dump()
    tasks = [
        (values | {"sim_seed": settings.sim_seed + index}, None if index else folder / VIDEO_NAME)
        for index in range(bins)
    ]
    runs, oracles = [], []
    for run, oracle in parallel_map(_run_with_oracle, tasks, workers):
        runs.append(run)
        oracles.append(oracle)
        yield (
            f"bin {len(runs)}: {run.objects - run.left} of {run.objects} objects out in "
            f"{len(run.attempts)} attempts; {run.state.value}: {run.reason}"
        )
    figures = {"evseg": summarise(runs), "oracle": summarise(oracles)}
    head = {"format_version": FORMAT_VERSION, "simulated": True, "settings": values}
    with whole_file(folder / FIGURES_NAME) as partial:
        partial.write_text(json.dumps(head | figures, indent=2) + "\n")
    yield f"{'':8}Attempts that succeed  Objects removed  Table or wall hit"
    for name, row in figures.items():
        shares = [percent(row[key]) for key in ("attempts_that_succeed", "objects_removed")]
        yield f"{name:8}{shares[0]:>21}{shares[1]:>17}{row['table_or_wall_hits']:>19}"


def percent(share: object) -> str:
    return "-" if share is None else f"{share:.0%}"


def _run_with_oracle(values: Mapping[str, object], video: Path | None) -> tuple[BinRun, BinRun]:
    cv2.setNumThreads(1)
    settings = parse_settings(values)
    oracle = run_bin(World(settings), is_oracle=True)
    if video is None:
        return run_bin(World(settings)), oracle
    with new_video(video, FILM_SIZE) as add:
        return run_bin(World(settings), watch=Film(add)), oracle
