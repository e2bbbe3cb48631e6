"""Hands the benchmarks' cases to the evaluator that `evseg evaluate` uses."""

from collections.abc import Callable

from evseg_ros.errors import EvsegError
from evseg_ros.offline.evaluation.case_runs import WindowRow, run_case
from evseg_ros.offline.evaluation.cases import Case
from evseg_ros.pipeline import Result
from evseg_ros.settings import Settings


def score_case(
    case: Case, settings: Settings, on_result: Callable[[Result], None] = lambda _: None
) -> list[WindowRow]:
    """Returns a row for each window. A case that fails raises, so that no figure is partial."""
    run = run_case(case, settings, on_result=on_result)
    if run.error:
        raise EvsegError(run.error)
    return run.rows
