"""Defines a case: a stream to evaluate on, with its true masks if it has any."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from evseg_ros.arrays import Array
from evseg_ros.offline.evaluation.true_grasps import TrueGrasp
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import Settings
from evseg_ros.tracking.prompts import MaskPrompt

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
    """The true masks and grasps at one time.

    `labels` is an (H, W) image of ids, and `grasps` maps those ids to their grasps. If there is an
    (H, W) `valid` mask, only its pixels are scored.
    """

    stamp_us: int
    labels: Array
    valid: Array | None = None
    grasps: dict[int, TrueGrasp] = field(default_factory=dict)


class RecordedMask(NamedTuple):
    """The (H, W) ids that a live node or another method gave. Both times are in ROS time."""

    stamp_ns: int
    received_ns: int
    labels: Array


class CaseData(NamedTuple):
    """The loaded streams of a case, each in order of time.

    If there are `recorded` masks, they are scored and no model is run. `notices` fills with lines
    on what was left out as `items` is read. `events_topic` is the topic that a bag's events come
    from. A `prompt` is given to the tracker, and the reported ids must then be the true ones.
    """

    items: Iterable[Item]
    truths: Iterator[Truth]
    recorded: Iterator[RecordedMask] | None = None
    notices: Sequence[str] = ()
    events_topic: str = ""
    prompt: MaskPrompt | None = None


@dataclass(frozen=True)
class Case:
    """One stream to evaluate on, which `load` reads or films, perhaps in another process.

    Cases of one `group` share a row in the tables. `conditions` maps each factor, such as the
    lighting, to its value. `marks` are keys of `NOTES`. If the case is not a recording, `pictures`
    are the files that training would read from it.
    """

    name: str
    group: str
    load: Callable[[Settings], CaseData]
    conditions: dict[str, str] = field(default_factory=dict)
    marks: tuple[str, ...] = ()
    is_still: bool = False
    pictures: Sequence[Path] = ()
