"""Turns trials into JSON, tables and a page."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from evseg_ros.errors import EvsegError
from evseg_ros.evaluation.cases import FILMED, NOTES, SPARSE
from evseg_ros.evaluation.figures import ACCURACY, GRASPS, RUNNING, Figures, sum_up
from evseg_ros.evaluation.trials import Row, Trial
from evseg_ros.files import natural_order, whole_file
from evseg_ros.output.page import Plot, plot, write_page
from evseg_ros.windows.window import WINDOW_US

FORMAT_VERSION = 1
JSON_NAME, PAGE_NAME = "report.json", "report.html"

_PAGE_TITLE = b"style-src 'unsafe-inline'\">\n<title>Evaluation</title>"
_WORST_SHOWN = 6
_MAX_TIMELINES = 50


class Table(NamedTuple):
    """The first `names` columns are text."""

    title: str
    head: list[str]
    rows: list[list[str]]
    names: int


def check_replaceable(folder: Path, *, overwrite: bool) -> None:
    """Other tools also write files of these names, and those are never replaced."""
    marks = {JSON_NAME: b'"thresholds_missed":', PAGE_NAME: _PAGE_TITLE}
    for name, mark in marks.items():
        if (path := folder / name).exists() and not (path.is_file() and mark in path.read_bytes()):
            raise EvsegError(f"{path} is not a report of evseg: move it, or choose another --out")
    if not overwrite and any((folder / name).exists() for name in marks):
        raise EvsegError(f"{folder} already holds a report; --overwrite replaces it")


class Report:
    """`trials` are by the model's name, and each model has the same cases."""

    def __init__(self, trials: Mapping[str, list[Trial]]) -> None:
        self._trials = trials
        self.errors = list(dict.fromkeys(t.error for ts in trials.values() for t in ts if t.error))
        self.figures = {model: _sum_up_model(each) for model, each in trials.items()}
        self._marks = {t.case.group: t.case.marks for each in trials.values() for t in each}

    @property
    def notes(self) -> list[str]:
        used = {mark for marks in self._marks.values() for mark in marks}
        trials = (trial for of_model in self._trials.values() for trial in of_model)
        notices = dict.fromkeys(f"{t.case.name}: {text}" for t in trials for text in t.notices)
        return [*(f"[{mark}]: {text}" for mark, text in NOTES.items() if mark in used), *notices]

    def overall(self) -> list[Table]:
        rows = {(model,): figures["overall"] for model, figures in self.figures.items()}
        parts = {"Accuracy": ACCURACY, "Grasp errors, as medians": GRASPS, "Running": RUNNING}
        return [t for title, part in parts.items() for t in _table(title, ["Model"], rows, part)]

    def write(self, folder: Path, details: Mapping[str, Any], failures: list[str]) -> None:
        """`failures` are the thresholds that were not met."""
        folder.mkdir(parents=True, exist_ok=True)
        write_page(
            folder / PAGE_NAME,
            "report.html",
            models=list(self._trials),
            notes=self.notes,
            failures=self.errors + failures,
            tables=[*self.overall(), *self._breakdowns()],
            timelines=self._timelines(),
            worst={model: _worst(trials) for model, trials in self._trials.items()},
        )
        document = {
            "format_version": FORMAT_VERSION,
            **details,
            "marks": self._marks,
            "errors": self.errors,
            "notes": self.notes,
            "thresholds_missed": failures,
            "models": [{"name": model, **figures} for model, figures in self.figures.items()],
        }
        with whole_file(folder / JSON_NAME) as partial:
            partial.write_text(json.dumps(document, indent=2) + "\n")

    def _breakdowns(self) -> Iterator[Table]:
        first = next(iter(self.figures.values()))
        has_labels = "labelled_windows" in first["overall"]
        for factor, values in first["by_condition"].items():
            rows = {
                (value, model): figures["by_condition"].get(factor, {}).get(value, {})
                for value in values
                for model, figures in self.figures.items()
            }
            columns = ACCURACY if has_labels else RUNNING
            if len(values) > 1:
                yield from _table(f"By condition: {factor}", [factor, "Model"], rows, columns)
        rows = {
            (" ".join([group, *(f"[{mark}]" for mark in marks)]), model): each["by_input"][group]
            for group, marks in self._marks.items()
            for model, each in self.figures.items()
        }
        for title, columns in (("Accuracy by input", ACCURACY), ("Running by input", RUNNING)):
            yield from _table(title, ["Input", "Model"], rows, columns)

    def _timelines(self) -> dict[str, list[Plot]]:
        rows: dict[str, dict[str, list[Row]]] = defaultdict(dict)
        for model, trials in self._trials.items():
            for trial in trials:
                if trial.rows and not trial.case.is_still:
                    rows[trial.case.name][model] = trial.rows
        return {name: _plots(each) for name, each in list(rows.items())[:_MAX_TIMELINES]}


def _sum_up_model(trials: list[Trial]) -> dict[str, Any]:
    by_input: dict[str, list[list[Row]]] = defaultdict(list)
    by_condition: dict[str, dict[str, list[list[Row]]]] = defaultdict(lambda: defaultdict(list))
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


def _table(
    title: str,
    names: list[str],
    rows: Mapping[Any, Figures],
    columns: Mapping[str, tuple[str, int]],
) -> Iterator[Table]:
    """Nothing, if no row has any of these figures."""
    used = {name: how for name, how in columns.items() if any(name in r for r in rows.values())}
    cells = [
        [*key, *(f"{row[n]:,.{digits}f}" if n in row else "" for n, (_, digits) in used.items())]
        for key, row in rows.items()
    ]
    if used:
        yield Table(title, names + [heading for heading, _ in used.values()], cells, len(names))


def _plots(rows: Mapping[str, list[Row]]) -> list[Plot]:
    quantities: dict[str, Callable[[Row], float | None]] = {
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


def _worst(trials: list[Trial]) -> list[tuple[str, str]]:
    ranked = sorted((*each, trial.case.name) for trial in trials for each in trial.worst)
    return [
        (f"{name} at {stamp_us} µs: overlap F {score:.2f}", jpeg)
        for score, stamp_us, jpeg, name in ranked[:_WORST_SHOWN]
    ]
