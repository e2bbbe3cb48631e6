"""Writes a run's losses as `losses.jsonl`, and as a page of curves."""

import json
from contextlib import suppress
from pathlib import Path

from evseg_ros.files import whole_file
from evseg_ros.output.page import plot, write_page


class Curves:
    """A run's log of losses.

    A killed run has logged steps past its checkpoint. Those lines are dropped when it resumes.
    """

    def __init__(self, run: Path, step: int, steps: int) -> None:
        self._run, self._steps, self._log = run, steps, run / "losses.jsonl"
        self._lines: list[dict[str, float]] = []
        for text in self._log.read_bytes().splitlines() if self._log.exists() else ():
            with suppress(ValueError):
                self._lines += [line for line in [json.loads(text)] if line["step"] <= step]

    def add(self, step: int, history: list[dict[str, float]]) -> None:
        means = {
            name: round(sum(h[name] for h in history) / len(history), 4) for name in history[0]
        }
        self._lines.append({"step": step, **means})
        with whole_file(self._log) as partial:
            partial.write_text("".join(f"{json.dumps(line)}\n" for line in self._lines))
        curves = {
            "total": [(line["step"], sum(line.values()) - line["step"]) for line in self._lines]
        }
        for name in means:
            curves[name] = [(line["step"], line[name]) for line in self._lines if name in line]
        plots = [plot(name, "step", {"": points}) for name, points in curves.items()]
        page = self._run / "curves.html"
        write_page(
            page, "curves.html", run=self._run.name, step=step, steps=self._steps, plots=plots
        )
