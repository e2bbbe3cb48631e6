"""Turns the runs of an evaluation into JSON, tables and a page."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evseg_ros.errors import EvsegError
from evseg_ros.files import natural_order, whole_file
from evseg_ros.offline.evaluation.case_runs import CaseRun, WindowRow
from evseg_ros.offline.evaluation.cases import FILMED, NOTES, SPARSE
from evseg_ros.offline.evaluation.figures import (
    ACCURACY,
    GRASPS,
    OBJECTS,
    RUNNING,
    differences,
    sum_up,
)
from evseg_ros.offline.evaluation.leakage import TrainingData, split_by_training
from evseg_ros.offline.evaluation.tables import FigureTable, tabulate
from evseg_ros.offline.evaluation.verdict import Verdict, judge
from evseg_ros.output.page import Plot, plot, write_page
from evseg_ros.windows.window import WINDOW_US

FORMAT_VERSION = 1
JSON_NAME, PAGE_NAME = "report.json", "report.html"

_PAGE_TITLE = b"style-src 'unsafe-inline'\">\n<title>Evaluation</title>"
_WORST_SHOWN = 6
_MAX_TIMELINES = 50


def check_replaceable(folder: Path, *, overwrite: bool) -> None:
    """Refuses a folder whose report may not be replaced.

    Other tools also write files of these names, and theirs are never replaced.
    """
    marks = {JSON_NAME: b'"thresholds_missed":', PAGE_NAME: _PAGE_TITLE}
    for name, mark in marks.items():
        if (path := folder / name).exists() and not (path.is_file() and mark in path.read_bytes()):
            raise EvsegError(f"{path} is not a report of evseg: move it, or choose another --out")
    if not overwrite and any((folder / name).exists() for name in marks):
        raise EvsegError(f"{folder} already holds a report; --overwrite replaces it")


class Report:
    """The figures of one model, or of two models that ran the same cases.

    `runs` and `training` are keyed by the model's name.
    """

    def __init__(
        self, runs: Mapping[str, list[CaseRun]], training: Mapping[str, TrainingData]
    ) -> None:
        self._runs, self._training = runs, training
        all_runs = [run for of_model in runs.values() for run in of_model]
        self.errors = list(dict.fromkeys(run.error for run in all_runs if run.error))
        self.figures = {
            model: _sum_up_model(of_model) | _sum_up_training(of_model, training[model])
            for model, of_model in runs.items()
        }
        self._marks = {run.case.group: run.case.marks for run in all_runs}
        # Paths are too long for tables and legends, which call two models A and B.
        self._labels = dict(zip(runs, "AB" if len(runs) > 1 else [""], strict=True))

    @property
    def models(self) -> dict[str, str]:
        """Maps each model's label in the tables to its name."""
        return {f"Model {label}".strip(): model for model, label in self._labels.items()}

    @property
    def notes(self) -> list[str]:
        used = {mark for marks in self._marks.values() for mark in marks}
        runs = (run for of_model in self._runs.values() for run in of_model)
        notices = dict.fromkeys(f"{run.case.name}: {text}" for run in runs for text in run.notices)
        held_out = [
            f"No scored picture or frame is among the {len(data.digests):,} that {model} records "
            "of its training."
            for model, data in self._training.items()
            if self.figures[model]["trained_on"] == []
        ]
        marks = (f"[{mark}]: {text}" for mark, text in NOTES.items() if mark in used)
        return [*marks, *notices, *held_out]

    def verdict(self, thresholds: Sequence[str], missed: Sequence[str]) -> Verdict:
        """Judges the figures. `thresholds` lists all that were set, and `missed` those not met."""
        unrecorded = (file for data in self._training.values() for file in data.unrecorded)
        runs = next(iter(self._runs.values()))
        return judge(
            list(self.figures.values()),
            cases=len({tuple(run.case.pictures) or run.case.name for run in runs if run.rows}),
            errors=self.errors,
            thresholds=thresholds,
            missed=missed,
            unrecorded=list(dict.fromkeys(unrecorded)),
        )

    def overall(self) -> list[FigureTable]:
        groups = {"": [figures["overall"] for figures in self.figures.values()]}
        parts = {
            "Accuracy": ACCURACY | OBJECTS,
            "Grasp errors, as medians": GRASPS,
            "Running": RUNNING,
        }
        return [
            table for title, part in parts.items() for table in tabulate(title, "", groups, part)
        ]

    def write(
        self, folder: Path, details: Mapping[str, Any], verdict: Verdict, missed: list[str]
    ) -> None:
        """Writes the page and the JSON file. `missed` describes the thresholds not met."""
        folder.mkdir(parents=True, exist_ok=True)
        write_page(
            folder / PAGE_NAME,
            "report.html",
            verdict=verdict,
            models=self.models,
            notes=self.notes,
            overall=self.overall(),
            breakdowns=list(self._breakdowns()),
            timelines=self._timelines(),
            worst={self._labels[model]: _worst(runs) for model, runs in self._runs.items()},
        )
        overall = [figures["overall"] for figures in self.figures.values()]
        document = {
            "format_version": FORMAT_VERSION,
            "verdict": verdict._asdict(),
            **details,
            "marks": self._marks,
            "errors": self.errors,
            "notes": self.notes,
            "thresholds_missed": missed,
            "models": [{"name": model, **figures} for model, figures in self.figures.items()],
            "difference": differences(*overall) if len(overall) > 1 else None,
        }
        with whole_file(folder / JSON_NAME) as partial:
            partial.write_text(json.dumps(document, indent=2) + "\n")

    def _breakdowns(self) -> Iterator[FigureTable]:
        models = list(self.figures.values())
        columns = ACCURACY if "labelled_windows" in models[0]["overall"] else RUNNING
        for factor, values in models[0]["by_condition"].items():
            groups = {
                value: [model["by_condition"].get(factor, {}).get(value, {}) for model in models]
                for value in values
            }
            if len(values) > 1:
                yield from tabulate(f"By condition: {factor}", factor, groups, columns)
        groups = {
            self._marked(group): [model["by_input"][group] for model in models]
            for group in self._marks
        }
        parts = {"Accuracy": ACCURACY, "Objects and grasps": OBJECTS | GRASPS, "Running": RUNNING}
        for title, part in parts.items():
            yield from tabulate(f"{title} by input", "Input", groups, part)

    def _marked(self, group: str) -> str:
        trained = [
            f"{label} trained on it" if label else "trained on"
            for model, label in self._labels.items()
            if group in (self.figures[model]["trained_on"] or ())
        ]
        return " ".join([group, *(f"[{mark}]" for mark in (*self._marks[group], *trained))])

    def _timelines(self) -> dict[str, list[Plot]]:
        rows: dict[str, dict[str, list[WindowRow]]] = defaultdict(dict)
        for model, runs in self._runs.items():
            for run in runs:
                if run.rows and not run.case.is_still:
                    rows[run.case.name][self._labels[model]] = run.rows
        return {name: _plots(by_model) for name, by_model in list(rows.items())[:_MAX_TIMELINES]}


def _sum_up_model(runs: list[CaseRun]) -> dict[str, Any]:
    by_input: dict[str, list[list[WindowRow]]] = defaultdict(list)
    by_condition: dict[str, dict[str, list[list[WindowRow]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for run in runs:
        by_input[run.case.group].append(run.rows)
        for factor, value in run.case.conditions.items():
            by_condition[factor][value].append(run.rows)
        if not {FILMED, SPARSE} & set(run.case.marks):
            for light in {row.light for row in run.rows}:
                by_condition["Frames"][light].append(
                    [row for row in run.rows if row.light == light]
                )
    return {
        "overall": sum_up([run.rows for run in runs]),
        "by_condition": {
            factor: {value: sum_up(values[value]) for value in sorted(values, key=natural_order)}
            for factor, values in by_condition.items()
        },
        "by_input": {group: sum_up(sequences) for group, sequences in by_input.items()},
    }


def _sum_up_training(runs: list[CaseRun], data: TrainingData) -> dict[str, Any]:
    """Returns the inputs that were trained on, and the figures of the others.

    Both are None if nothing could be compared, because the model has no record or the data no
    frames.
    """
    if not (data.digests and any(run.digests for run in runs)):
        return {"trained_on": None, "held_out": None}
    trained, held_out = split_by_training(runs, data)
    return {
        "trained_on": list(dict.fromkeys(run.case.group for run in trained)),
        "held_out": sum_up([run.rows for run in held_out]),
    }


def _plots(rows: Mapping[str, list[WindowRow]]) -> list[Plot]:
    quantities: dict[str, Callable[[WindowRow], float | None]] = {
        "Overlap F": lambda row: row.score.overlap_f if row.score else None,
        "Objects": lambda row: row.objects,
        "Latency, ms": lambda row: row.latency_ms,
    }
    plots = []
    for title, value_of in quantities.items():
        lines = {
            model: [
                (number * WINDOW_US / 1e6, value)
                for number, row in enumerate(of_model, start=1)
                if (value := value_of(row)) is not None
            ]
            for model, of_model in rows.items()
        }
        if any(lines.values()):
            plots.append(plot(title, "seconds", lines, y_end=float(title == "Overlap F")))
    return plots


def _worst(runs: list[CaseRun]) -> list[tuple[str, str]]:
    ranked = sorted((*window, run.case.name) for run in runs for window in run.worst)
    return [
        (f"{name} at {stamp_us} µs: overlap F {score:.2f}", jpeg)
        for score, stamp_us, jpeg, name in ranked[:_WORST_SHOWN]
    ]
