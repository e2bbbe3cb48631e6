"""Turns trials into JSON, tables and a page."""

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
    """Other tools also write files of these names, and those are never replaced."""
    marks = {JSON_NAME: b'"thresholds_missed":', PAGE_NAME: _PAGE_TITLE}
    for name, mark in marks.items():
        if (path := folder / name).exists() and not (path.is_file() and mark in path.read_bytes()):
            raise EvsegError(f"{path} is not a report of evseg: move it, or choose another --out")
    if not overwrite and any((folder / name).exists() for name in marks):
        raise EvsegError(f"{folder} already holds a report; --overwrite replaces it")


class Report:
    """`trials` and `training` are by the model's name, and each model has the same cases."""

    def __init__(
        self, trials: Mapping[str, list[CaseRun]], training: Mapping[str, TrainingData]
    ) -> None:
        self._trials, self._training = trials, training
        self.errors = list(dict.fromkeys(t.error for ts in trials.values() for t in ts if t.error))
        self.figures = {
            model: _sum_up_model(of_model) | _sum_up_training(of_model, training[model])
            for model, of_model in trials.items()
        }
        self._marks = {t.case.group: t.case.marks for each in trials.values() for t in each}
        # Paths are too long for tables and legends, which call two models A and B.
        self._labels = dict(zip(trials, "AB" if len(trials) > 1 else [""], strict=True))

    @property
    def models(self) -> dict[str, str]:
        """The models' names, by what the tables call them."""
        return {f"Model {label}".strip(): model for model, label in self._labels.items()}

    @property
    def notes(self) -> list[str]:
        used = {mark for marks in self._marks.values() for mark in marks}
        trials = (trial for of_model in self._trials.values() for trial in of_model)
        notices = dict.fromkeys(f"{t.case.name}: {text}" for t in trials for text in t.notices)
        held_out = [
            f"No scored picture or frame is among the {len(data.digests):,} that {model} records "
            "of its training."
            for model, data in self._training.items()
            if self.figures[model]["trained_on"] == []
        ]
        marks = (f"[{mark}]: {text}" for mark, text in NOTES.items() if mark in used)
        return [*marks, *notices, *held_out]

    def verdict(self, thresholds: Sequence[str], missed: Sequence[str]) -> Verdict:
        """`thresholds` are all that were set, and `missed` tells of those that were not met."""
        unrecorded = (file for data in self._training.values() for file in data.unrecorded)
        trials = next(iter(self._trials.values()))
        return judge(
            list(self.figures.values()),
            cases=len({tuple(t.case.pictures) or t.case.name for t in trials if t.rows}),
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
        return [t for title, part in parts.items() for t in tabulate(title, "", groups, part)]

    def write(
        self, folder: Path, details: Mapping[str, Any], verdict: Verdict, missed: list[str]
    ) -> None:
        """`missed` tells of the thresholds that were not met."""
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
            worst={self._labels[model]: _worst(trials) for model, trials in self._trials.items()},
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
        for model, trials in self._trials.items():
            for trial in trials:
                if trial.rows and not trial.case.is_still:
                    rows[trial.case.name][self._labels[model]] = trial.rows
        return {name: _plots(each) for name, each in list(rows.items())[:_MAX_TIMELINES]}


def _sum_up_model(trials: list[CaseRun]) -> dict[str, Any]:
    by_input: dict[str, list[list[WindowRow]]] = defaultdict(list)
    by_condition: dict[str, dict[str, list[list[WindowRow]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for trial in trials:
        by_input[trial.case.group].append(trial.rows)
        for factor, value in trial.case.conditions.items():
            by_condition[factor][value].append(trial.rows)
        if not {FILMED, SPARSE} & set(trial.case.marks):
            for light in {row.light for row in trial.rows}:
                by_condition["Frames"][light].append([r for r in trial.rows if r.light == light])
    return {
        "overall": sum_up([trial.rows for trial in trials]),
        "by_condition": {
            factor: {value: sum_up(values[value]) for value in sorted(values, key=natural_order)}
            for factor, values in by_condition.items()
        },
        "by_input": {group: sum_up(sequences) for group, sequences in by_input.items()},
    }


def _sum_up_training(trials: list[CaseRun], data: TrainingData) -> dict[str, Any]:
    """Both values are None if there was nothing to compare: no record, or no frames."""
    if not (data.digests and any(trial.digests for trial in trials)):
        return {"trained_on": None, "held_out": None}
    trained, held_out = split_by_training(trials, data)
    return {
        "trained_on": list(dict.fromkeys(trial.case.group for trial in trained)),
        "held_out": sum_up([trial.rows for trial in held_out]),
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
                for number, row in enumerate(each, start=1)
                if (value := value_of(row)) is not None
            ]
            for model, each in rows.items()
        }
        if any(lines.values()):
            plots.append(plot(title, "seconds", lines, y_end=float(title == "Overlap F")))
    return plots


def _worst(trials: list[CaseRun]) -> list[tuple[str, str]]:
    ranked = sorted((*each, trial.case.name) for trial in trials for each in trial.worst)
    return [
        (f"{name} at {stamp_us} µs: overlap F {score:.2f}", jpeg)
        for score, stamp_us, jpeg, name in ranked[:_WORST_SHOWN]
    ]
