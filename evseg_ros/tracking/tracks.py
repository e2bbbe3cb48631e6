"""What is known about one tracked object, beside the network's memory of it."""

from dataclasses import dataclass
from enum import Enum, auto


class Origin(Enum):
    SEGMENTER = auto()
    PROMPT = auto()
    # Followed but not reported, so that the segmenter does not bring it back as new.
    REMOVED = auto()


@dataclass
class Track:
    """`score` is how good its mask should still be. `clarity` is that of the view that gave it."""

    id: int
    origin: Origin
    score: float
    clarity: float
    class_name: str = ""
    is_whole: bool = True
    hidden_windows: int = 0
    # Whether the segmenter sees it as one object. It does not see a part, or a person, that way.
    # None until it has looked.
    is_confirmed: bool | None = True
