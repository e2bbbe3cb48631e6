"""Sums up an evaluation's figures in a few sentences."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from evseg_ros.offline.evaluation.figures import FIGURES, Figures

# This is the type of one model's entry in `report.json`.
Scores = Mapping[str, Any]

# Overlap F leads, because it counts false objects as well as missed ones, and mIoU does not.
_LEAD = "overlap_f"
_FEW_INPUTS = 5
_MAX_NAMED = 5


class Verdict(NamedTuple):
    """The conclusion that opens a report.

    `level` is `fail`, `warning` or `pass`. It is `info` where nothing was asked of the model.
    """

    level: str
    headline: str
    warnings: list[str]
    findings: list[str]


def judge(
    models: Sequence[Scores],
    *,
    cases: int,
    errors: Sequence[str],
    thresholds: Sequence[str],
    missed: Sequence[str],
    unrecorded: Sequence[str],
) -> Verdict:
    """Judges one model, or models A and B. `cases` counts the recordings and pictures run."""
    names = ["The model"] if len(models) == 1 else ["Model A", "Model B"]
    named = list(zip(names, models, strict=True))
    leaks = [_leak(name, model) for name, model in named if model["trained_on"]]
    warnings = [*errors, *(f"{text}." for text in missed), *leaks]
    warnings += [
        f"{file} does not record its training data, so check yourself that it saw none of this."
        for file in unrecorded
    ]
    if not all(_LEAD in model["overall"] for model in models):
        result = "Accuracy was not measured, because no window had a true mask."
        findings = []
    elif len(models) == 1:
        result, findings = _accuracy(models[0]["overall"]), list(_weakest(models[0]))
    else:
        result, findings = _winner(*models), list(_comparison(models[0], models[1], cases))
    findings += [
        _summary(name, model["overall"], is_only=len(models) == 1)
        for name, model in named
        if model["overall"]
    ]
    if thresholds and not missed:
        findings.append(f"{names[0]} is within every threshold: {', '.join(thresholds)}.")

    if errors:
        level, headline = "fail", "Incomplete: some of the data could not be scored."
    elif missed:
        level, headline = "fail", f"Fail: {len(missed)} of {len(thresholds)} thresholds missed."
    elif leaks:
        level, headline = "warning", "Not a fair test: it includes data that was trained on."
    elif thresholds:
        level, headline = "pass", "Pass: every threshold is met."
    else:
        return Verdict("info", result, warnings, findings)
    return Verdict(level, headline, warnings, [result, *findings])


def _leak(name: str, model: Scores) -> str:
    inputs = model["trained_on"]
    listed = ", ".join(inputs[:_MAX_NAMED])
    more = f" and {len(inputs) - _MAX_NAMED} more" if len(inputs) > _MAX_NAMED else ""
    text = f"{name} was trained on pictures of {listed}{more}, so expect less of it on new data."
    if _LEAD not in model["held_out"]:
        return f"{text} Score labelled data that was kept out of training."
    return f"{text} On the rest, its overlap F is {_shown(_LEAD, model['held_out'])}."


def _accuracy(figures: Figures) -> str:
    overlap_f = _shown(_LEAD, figures)
    if "above_75" not in figures:
        return f"The true masks hold no objects, and overlap F is {overlap_f}."
    share = figures["above_75"]
    return f"{share:.0f}% of the true objects get a good mask, and overlap F is {overlap_f} of 1."


def _weakest(model: Scores) -> Iterator[str]:
    scored = {name: figures for name, figures in model["by_input"].items() if _LEAD in figures}
    if len(scored) > 1:
        name = min(scored, key=lambda name: scored[name][_LEAD])
        yield f"The weakest input is {name}, with an overlap F of {_shown(_LEAD, scored[name])}."


def _winner(first: Scores, second: Scores) -> str:
    a, b = first["overall"], second["overall"]
    lead, miou = _change(_LEAD, a, b), _change("miou", a, b)
    scores = f"overlap F is {_shown(_LEAD, a)} against {_shown(_LEAD, b)}"
    if miou:
        scores += f", and mIoU is {_shown('miou', a)} against {_shown('miou', b)}"
    if {lead, miou} == {"better", "worse"}:
        return f"Neither model is clearly more accurate: {scores}."
    if not (change := lead or miou):
        return f"Models A and B are about as accurate: {scores}."
    return f"Model A is {'more' if change == 'better' else 'less'} accurate than B: {scores}."


def _comparison(first: Scores, second: Scores, cases: int) -> Iterator[str]:
    pairs = {
        name: (a, b)
        for name, a in first["by_input"].items()
        if _LEAD in a and _LEAD in (b := second["by_input"][name])
    }
    changes = [_change(_LEAD, a, b) for a, b in pairs.values()]
    if len(pairs) > 1:
        better, worse, same = map(changes.count, ("better", "worse", ""))
        yield (
            f"By overlap F, A is better on {better} of the {len(pairs)} inputs, worse on {worse}, "
            f"and about the same on {same}."
        )
        if worse:
            name = min(pairs, key=lambda name: pairs[name][0][_LEAD] - pairs[name][1][_LEAD])
            ours, theirs = (_shown(_LEAD, figures) for figures in pairs[name])
            yield f"A loses most on {name}: {ours} against {theirs}."
    if cases < _FEW_INPUTS:
        yield f"With fewer than {_FEW_INPUTS} recordings or pictures, a difference may be chance."


def _summary(name: str, figures: Figures, *, is_only: bool) -> str:
    """Tells what goes wrong with objects and grasps, or what is known without true masks."""

    def shown(figure: str) -> str:
        return _shown(figure, figures)

    subject = name.lower() if is_only else name[0].lower() + name[1:]
    if "true_objects" not in figures:
        return (
            f"{name} reports {shown('objects')} objects in an average window, and "
            f"{shown('new_ids_per_s')} new ids a second."
        )
    text = (
        f"In an average window, {subject} misses {shown('missed_objects')} of "
        f"{shown('true_objects')} true objects, and reports {shown('false_objects')} false ones."
    )
    if "grasps_found" in figures:
        text += f" It has a grasp for {figures['grasps_found']:.0f}% of the true objects"
        has_error = "grasp_sideways_mm" in figures
        text += f", typically {shown('grasp_sideways_mm')} mm off sideways." if has_error else "."
    return text


def _change(name: str, a: Figures, b: Figures) -> str:
    return FIGURES[name].change(a[name], b[name]) if name in a and name in b else ""


def _shown(name: str, figures: Figures) -> str:
    return FIGURES[name].show(figures[name])
