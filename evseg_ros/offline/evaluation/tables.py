"""Lays figures out as tables, with the difference where there are two models."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from evseg_ros.offline.evaluation.figures import Figure, Figures

_DIFFERENCE = "A - B"


class TableCell(NamedTuple):
    """One cell's text. `change` is `better` or `worse` for a difference large enough to matter."""

    text: str
    change: str = ""


class Line(NamedTuple):
    """A table row with one model's figures, or the differences. A lone model has no `label`."""

    label: str
    cells: list[TableCell]


class FigureTable(NamedTuple):
    """A table with a column for each figure.

    `groups` has the lines of each input or condition, and `subject` is the heading above their
    names.
    """

    title: str
    subject: str
    columns: list[Figure]
    groups: dict[str, list[Line]]


def tabulate(
    title: str, subject: str, groups: Mapping[str, Sequence[Figures]], columns: Mapping[str, Figure]
) -> Iterator[FigureTable]:
    """Yields one table, or none if no figure of `columns` is given.

    `groups` maps each input or condition to the figures of each model.
    """
    given = {name for models in groups.values() for figures in models for name in figures}
    if used := {name: figure for name, figure in columns.items() if name in given}:
        lines = {group: list(_lines(models, used)) for group, models in groups.items()}
        yield FigureTable(title, subject, list(used.values()), lines)


def _lines(models: Sequence[Figures], columns: Mapping[str, Figure]) -> Iterator[Line]:
    for label, values in zip("AB" if len(models) > 1 else [""], models, strict=True):
        texts = (
            figure.show(values[name]) if name in values else "" for name, figure in columns.items()
        )
        yield Line(label, [TableCell(text) for text in texts])
    if len(models) > 1:
        a, b = models
        cells = [
            _difference(figure, a[name], b[name]) if name in a and name in b else TableCell("")
            for name, figure in columns.items()
        ]
        yield Line(_DIFFERENCE, cells)


def _difference(figure: Figure, first: float, second: float) -> TableCell:
    difference = figure.difference(first, second)
    sign = "+" if difference > 0 else "-" if difference < 0 else ""
    return TableCell(sign + figure.show(abs(difference)), figure.change(first, second))
