"""Defines the health report that both `/diagnostics` and `evseg doctor` show."""

from typing import NamedTuple


class Problem(NamedTuple):
    """One thing that is wrong.

    `text` gives the cause and the fix. `kind` names the problem, and stays the same while the
    numbers in the text change. `is_fatal` means that the problem stops the output, and `is_logged`
    means that it is in the log already.
    """

    kind: str
    text: str
    is_fatal: bool = False
    is_logged: bool = False


class Health(NamedTuple):
    """A list of problems, and the measured values behind them. `|` merges two reports."""

    problems: list[Problem]
    values: dict[str, object]

    def __or__(self, other: "Health") -> "Health":
        return Health(self.problems + other.problems, self.values | other.values)
