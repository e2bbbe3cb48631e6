"""One thing to evaluate on: a stream, and its true masks if it has any."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from evseg_ros.arrays import Array
from evseg_ros.offline.evaluation.true_grasps import TrueGrasp
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import Settings

FILMED = "filmed"
MODEL_LABELLED = "model-labelled"
SIMULATED = "simulated"
RESCALED = "rescaled"
SPARSE = "sparse"
NOTES = {
    FILMED: "pictures filmed through the simulated sensor, so their events are simulated",
    MODEL_LABELLED: "the true masks were made by a model, so the scores measure agreement with it",
    SIMULATED: "written by evseg simulate",
    RESCALED: "each frame and its events were run as one 25 ms window",
    SPARSE: "labels are on events, so only pixels with an event are scored",
}


@dataclass(frozen=True)
class Truth:
    """`labels` is (H, W) ids. Where there is `valid`, only those pixels are scored."""

    stamp_us: int
    labels: Array
    valid: Array | None = None
    grasps: dict[int, TrueGrasp] = field(default_factory=dict)


class RecordedMask(NamedTuple):
    """From a live node. Both times are ROS's."""

    stamp_ns: int
    received_ns: int
    labels: Array


class CaseData(NamedTuple):
    """Each is in order of time. With `recorded`, those masks are scored, and no model is run.

    `notices` fills as `items` is read, with lines on what was left out. `events_topic` is a bag's.
    """

    items: Iterable[Item]
    truths: Iterator[Truth]
    recorded: Iterator[RecordedMask] | None = None
    notices: Sequence[str] = ()
    events_topic: str = ""


@dataclass(frozen=True)
class Case:
    """Cases of one `group` share a row in the tables. `conditions` has each factor's value.

    `load` is called in another process. `marks` are keys of `NOTES`. `pictures` are the files that
    training would read of this case, if it is not a recording.
    """

    name: str
    group: str
    load: Callable[[Settings], CaseData]
    conditions: dict[str, str] = field(default_factory=dict)
    marks: tuple[str, ...] = ()
    is_still: bool = False
    pictures: Sequence[Path] = ()
