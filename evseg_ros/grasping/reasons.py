"""Says why an object has no grasp, and what would give it one."""

import math
from collections import Counter

MOVING = "it is moving: let it come to rest, and scan again"
UNSETTLED = (
    "it is not yet known to stand still: go on with the scan, or stop the camera for a moment"
)
UNMEASURED = "its height is not measured: scan again along an arc, or give it more light"
CHANGED = "the scene has changed here, or is moving: let it come to rest, and scan again"
SLID = "it or a neighbour is moving from its mapped place: let it come to rest, and scan again"
NEW_MASK = "the fingers might hit something that the map does not have yet: wait, or scan again"
CROPPED = "the edge of the picture cuts it off: scan again with it nearer the middle"
TOO_FLAT = (
    "it is too flat for fingers: it does not rise above the table by more than the map's error"
)
BLOCKED = "the fingers or the palm would hit a wall or a neighbour, from every direction"
UNSEEN = (
    "the space beside it could not be measured: scan along an arc, so that the camera also moves "
    "across its last direction"
)
UNSEEN_FIXED = "the edges beside it may be obstacles, and a fixed camera cannot measure them"
RANGE_TOO_WIDE = "object_height spans more than the fingers can reach: narrow it"
NO_HOLD = "its sides give the fingers no hold at the depth that they can safely reach"
OUTSIDE = "it is outside the workspace"
LOW_SCORE = "its score is below min_grasp_score"
NOT_IN_VIEW = "this window does not show it where the map has it"
NO_FLAT_PATCH = "the map shows no flat patch on it that is large enough for the suction cup"
CUP_BLOCKED = "the suction cup or its holder would hit a wall or a neighbour"
TOO_FLAT_FOR_CUP = "it may be a print: it rises above the table by less than the map's error"
CUP_NEEDS_SCAN = "a fixed camera cannot show that a surface is flat enough for a suction cup"
FAILED = "its grasps were reported to have failed"
STALE = "there are no frames and no motion, so nothing can be seen: turn frames on"
BUILDING = "the map is being built"


def summarise(reasons: list[str]) -> str:
    """Says why there is no best grasp, given the reason of each object in view."""
    counts = Counter(reason or NOT_IN_VIEW for reason in reasons)
    reason, count = counts.most_common(1)[0]
    if len(reasons) == 1 or not reason.startswith(("it", "this", "the fingers", "the space")):
        return reason
    return f"for {count} of {len(reasons)} objects, {reason}"


def too_wide(width_m: float, gap_m: float) -> str:
    return (
        f"it is too wide: {1000 * width_m:.0f} mm, and the rig's tolerances need "
        f"{1000 * gap_m:.0f} mm beside each finger"
    )


def too_low(clearance_m: float, *, is_table_given: bool) -> str:
    remedy = "tighter tolerances" if is_table_given else "support_frame and support_height"
    return (
        f"it is too low: the fingertips must stay {1000 * clearance_m:.0f} mm above the lowest "
        f"level that was measured here; {remedy} would allow lower objects"
    )


def needs_baseline(lacking_m: float) -> str:
    return (
        f"move the camera {math.ceil(100 * lacking_m - 0.1)} cm sideways, or set support_frame and "
        "object_height if it is fixed"
    )


def does_not_look_down(level_frame: str, camera_frame: str) -> str:
    return (
        f"TF says that the camera does not look down in {level_frame}: is {camera_frame} its "
        "optical frame, with z forward?"
    )
