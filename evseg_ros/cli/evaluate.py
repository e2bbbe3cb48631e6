"""Defines the `evseg evaluate` command."""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from evseg_ros.cli.arguments import Commands, add_command, add_settings, positive, settings_from
from evseg_ros.errors import EvsegError, report
from evseg_ros.resources import SHIPPED
from evseg_ros.workers import cores, parallel_map

if TYPE_CHECKING:
    from evseg_ros.offline.evaluation.case_runs import CaseRun
    from evseg_ros.offline.evaluation.cases import Case
    from evseg_ros.offline.evaluation.tables import FigureTable
    from evseg_ros.settings import Settings

_THRESHOLD_MISSED = 3
_MAX_USUAL_WORKERS = 8


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "evaluate", "Score a model, and write a report.")
    parser.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="DATA",
        help="recordings, folders of labelled pictures, or the DAVIS, ESD or LLE layouts",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for report.json and report.html"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier report")
    add_settings(parser)
    parser.add_argument(
        "--against", metavar="ONNX", help=f"compare with this model, or with `{SHIPPED}`"
    )
    parser.add_argument("--truth", type=Path, metavar="DIR", help="true masks, as <stamp_us>.png")
    parser.add_argument(
        "--truth-topic", default="", help="true masks in the bag (default: /truth/masks)"
    )
    parser.add_argument(
        "--masks-from",
        type=Path,
        metavar="BAG",
        help="score the masks that a live node published into this bag, and run no model",
    )
    parser.add_argument(
        "--first-mask", action="store_true", help="give the tracker the first true mask"
    )
    parser.add_argument(
        "--video", action="store_true", help="each folder of pictures is one video's frames"
    )
    parser.add_argument(
        "--filmed-as",
        nargs="+",
        default=["mono", "dark"],
        choices=("colour", "mono", "dark", "events", "blur", "flicker"),
        help="how pictures are filmed (default: mono dark)",
    )
    for flag, example in (("--min", "miou=0.7"), ("--max", "id_switches=0")):
        parser.add_argument(
            flag,
            type=_threshold,
            action="append",
            default=[],
            metavar="FIGURE=VALUE",
            help=f"exit with {_THRESHOLD_MISSED} past this overall figure, such as {example}",
        )
    parser.add_argument("--workers", type=positive, help="processes (default: the cores, up to 8)")
    parser.set_defaults(command=_evaluate)


def _threshold(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        if math.isfinite(float(value)):
            return name.strip(), float(value)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text} is not like miou=0.7")


def _evaluate(options: argparse.Namespace) -> int:
    from evseg_ros.offline.evaluation.discovery import find_cases
    from evseg_ros.offline.evaluation.figures import FIGURES
    from evseg_ros.offline.evaluation.leakage import TrainingData, training_data
    from evseg_ros.offline.evaluation.report import PAGE_NAME, Report, check_replaceable

    for name, _ in options.min + options.max:
        if name not in FIGURES:
            raise EvsegError(f"{name} is none of the figures: {', '.join(FIGURES)}")
    check_replaceable(options.out, overwrite=options.overwrite)
    is_shared = options.truth and not (options.truth / "instance").is_dir()
    if len(options.inputs) > 1 and (is_shared or options.masks_from):
        raise EvsegError("--masks-from, and a --truth of bare stamps, go with one recording")
    models = _models(options)
    cases = [
        case
        for path in dict.fromkeys(options.inputs)
        for case in find_cases(
            path,
            list(dict.fromkeys(options.filmed_as)),
            is_video=options.video,
            truth=options.truth,
            truth_topic=options.truth_topic,
            masks_from=options.masks_from,
        )
    ]
    # A folder that cannot be made should stop the command now, and not after the work.
    options.out.mkdir(parents=True, exist_ok=True)
    workers = options.workers or min(cores(), _MAX_USUAL_WORKERS)
    workers = min(workers, len(cases) * len(models))
    training = {
        name: TrainingData() if options.masks_from else training_data(settings)
        for name, settings in models.items()
    }
    with_digests = any(data.digests for data in training.values())
    runs = _run(cases, models, workers, first_mask=options.first_mask, with_digests=with_digests)
    evaluation = Report(runs, training)
    for error in evaluation.errors:
        report("evseg", error)
    overall = next(iter(evaluation.figures.values()))["overall"]
    if not overall:
        return 1
    missed = list(_missed(overall, options))
    settings = next(iter(models.values())).model_dump()
    details = {"settings": settings, "first_mask": options.first_mask, "workers": workers}
    thresholds = [f"{name} at least {limit:g}" for name, limit in options.min]
    thresholds += [f"{name} at most {limit:g}" for name, limit in options.max]
    verdict = evaluation.verdict(thresholds, missed)
    evaluation.write(options.out, details, verdict, missed)
    for label, name in evaluation.models.items():
        print(f"{label}: {name}")
    for table in evaluation.overall():
        _print(table)
    print(*evaluation.notes, verdict.headline, sep="\n")
    for text in (*verdict.warnings, *verdict.findings):
        print(f"  {text}")
    print(f"See {options.out / PAGE_NAME}")
    for text in missed:
        report("evseg", text)
    return 1 if evaluation.errors else _THRESHOLD_MISSED if missed else 0


def _models(options: argparse.Namespace) -> dict[str, "Settings"]:
    """Returns each model's settings by its name.

    Each model is loaded here once, so that a bad file is refused before any work.
    """
    from evseg_ros.pipeline import Pipeline

    settings = settings_from(options)
    if options.masks_from:
        if options.against or options.model or options.first_mask:
            raise EvsegError(
                "--masks-from runs no model: leave out --model, --against, --first-mask"
            )
        return {f"recorded in {options.masks_from}": settings}
    if options.first_mask:
        if options.mode == "segnet":
            raise EvsegError("--first-mask needs --mode egmm")
        settings = settings.model_copy(update={"mode": "egmm"})
    paths = [settings.model]
    if options.against:
        paths.append("" if options.against == SHIPPED else options.against)
    models = {
        path or f"{SHIPPED} {settings.mode}": settings.model_copy(update={"model": path})
        for path in paths
    }
    if len(models) < len(paths):
        raise EvsegError("--model and --against name the same model")
    for model_settings in models.values():
        Pipeline(model_settings)
    return models


def _run(
    cases: list["Case"],
    models: dict[str, "Settings"],
    workers: int,
    *,
    first_mask: bool,
    with_digests: bool,
) -> dict[str, list["CaseRun"]]:
    from functools import partial

    from tqdm import tqdm

    from evseg_ros.offline.evaluation.case_runs import run_case

    tasks = [(case, settings) for case in cases for settings in models.values()]
    done = parallel_map(
        partial(run_case, first_mask=first_mask, with_digests=with_digests), tasks, workers
    )
    runs = list(tqdm(done, total=len(tasks), unit=" runs", leave=False, disable=None))
    return {name: runs[index :: len(models)] for index, name in enumerate(models)}


def _missed(overall: dict[str, float], options: argparse.Namespace) -> Iterator[str]:
    for limits, sign, word in ((options.min, 1, "below"), (options.max, -1, "above")):
        for name, limit in limits:
            if name not in overall:
                yield f"{name} has a threshold, but this data does not give it"
            elif sign * overall[name] < sign * limit:
                yield f"{name} is {overall[name]:g}, {word} {limit:g}"


def _print(table: "FigureTable") -> None:
    lines = table.groups[""]
    rows = [
        [line.label, *(f"{cell.text} {cell.change}".strip() for cell in line.cells)]
        for line in lines
    ]
    rows.insert(0, ["", *(figure.heading for figure in table.columns)])
    widths = [max(map(len, row)) for row in rows]
    print(table.title)
    # A figure takes a line, so that the table fits a terminal.
    for heading, *cells in list(zip(*rows, strict=True))[len(lines) == 1 :]:
        values = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        print(" ", heading.ljust(widths[0]), *values, sep="  ")
