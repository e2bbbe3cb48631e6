"""Writes self-contained HTML pages, and prepares line plots and pictures for them."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.files import whole_file

_MAX_POINTS = 300

Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Plot:
    """A line plot.

    `lines` maps names to points, whose x and y are shares of `x_end` and `y_end`.
    """

    title: str
    x_label: str
    x_end: float
    y_end: float
    lines: dict[str, Points]


def plot(title: str, x_label: str, lines: Mapping[str, Points], y_end: float = 0) -> Plot:
    """Makes a plot whose axes start at zero. A long line is averaged down to fewer points."""
    means = {
        name: np.array(
            [part.mean(axis=0) for part in np.array_split(points, min(len(points), _MAX_POINTS))]
        )
        for name, points in lines.items()
        if len(points)
    }
    x_most, y_most = np.vstack([(0, 0), *means.values()]).max(axis=0)
    ends = float(x_most) or 1.0, y_end or _round_up(y_most)
    shares = {name: (points / ends).tolist() for name, points in means.items()}
    return Plot(title, x_label, *ends, shares)


def embedded_jpeg(picture: Array) -> str:
    """Returns BGR pixels as a JPEG in base 64."""
    jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return base64.b64encode(jpeg.tobytes()).decode()


def write_page(path: Path, template: str, **values: Any) -> None:
    """Renders a template to a file. Every value is escaped, so users' text stays text."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    with whole_file(path) as partial:
        partial.write_text(templates.get_template(template).render(values), "utf-8", "replace")


def _round_up(value: float) -> float:
    if value <= 0:
        return 1.0
    power = 10.0 ** np.floor(np.log10(value))
    return float(next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= value))
