"""What is known about one tracked object."""

from dataclasses import dataclass
from enum import Enum, auto

from evseg_ros.tracking.templates import MaskTemplate

MAX_ID = 65_535


class TrackState(Enum):
    # Too few keyframes have shown it yet. It has no id.
    TENTATIVE = auto()
    # It is reported.
    CONFIRMED = auto()
    # The tracker's network finds it covered, so keyframes are not expected to show it.
    HIDDEN = auto()
    # Keyframes no longer show it. It gets its id back if they do again in time.
    LOST = auto()


class Origin(Enum):
    DETECTOR = auto()
    PROMPT = auto()
    # It is followed but not reported, so that the detector does not bring it back as new.
    REMOVED = auto()


@dataclass(eq=False)
class Track:
    """One object's mask, and the keyframes' evidence about it.

    `evidence` sums the image quality of the keyframes that had its place in view, and fades.
    `support` is the share of that evidence which showed it, and `score` the detector's mean score.
    `seen_s` is when it was last detected or reported, on the table's clock, and `drift` is how many
    cells it may have strayed since it was last detected.
    """

    template: MaskTemplate
    score: float
    seen_s: float
    class_name: str = ""
    id: int = 0
    state: TrackState = TrackState.TENTATIVE
    origin: Origin = Origin.DETECTOR
    evidence: float = 0.0
    support: float = 0.0
    drift: float = 0.0
    # This is 0 if its place had changed at the last keyframe. The events of an object's going can
    # look like the object, so only the keyframe after that shows that it has gone.
    unchanged: float = 1.0
    # This is its mask from when it was last seen whole, which has since moved only with the scene.
    whole: MaskTemplate | None = None
    # This share of the evidence that showed it came from the large model.
    large_share: float = 0.0
    # The tracker's network finds a part of it covered.
    is_partly_hidden: bool = False
    # Whether the detector sees it as one object, which it does not if a user marked a part or a
    # person. It is None until a keyframe has shown which.
    is_detectable: bool | None = True

    @property
    def may_be_covered(self) -> bool:
        return self.is_partly_hidden or self.state in (TrackState.HIDDEN, TrackState.LOST)

    @property
    def is_reported(self) -> bool:
        return self.state is TrackState.CONFIRMED and self.origin is not Origin.REMOVED
