"""What is wrong, and the figures behind it, for `/diagnostics` and `evseg doctor` alike."""

from typing import NamedTuple


class Problem(NamedTuple):
    """`text` has the cause and the fix. `kind` stays the same while its figures change.

    One that `is_fatal` stops the output. One that `is_logged` is in the log already.
    """

    kind: str
    text: str
    is_fatal: bool = False
    is_logged: bool = False


class Health(NamedTuple):
    problems: list[Problem]
    values: dict[str, object]

    def __or__(self, other: "Health") -> "Health":
        return Health(self.problems + other.problems, self.values | other.values)
