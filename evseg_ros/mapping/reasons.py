"""Says why a map allows no grasp at all, and what to do about it."""

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cameras import DELAY, FOCAL, ROTATION

NEEDS_ARC = "events do not show edges along the motion: scan along an arc, or turn frames on"


def scene_moves(speed_m_s: float) -> str:
    return f"the scene is moving, at about {1000 * speed_m_s:.0f} mm/s: stop it, and scan again"


def rig_is_worse(errors: list[tuple[slice, Array]]) -> str:
    """Names the causes. `errors` pairs each group that is over its tolerance with its estimate."""
    return "the rig is worse than its tolerances: " + "; ".join(_cause(*error) for error in errors)


def table_is_lower(by_m: float) -> str:
    return (
        f"the table is measured {1000 * by_m:.0f} mm below support_height: check that setting, "
        "and the calibration"
    )


def _cause(group: slice, values: Array) -> str:
    size = float(np.linalg.norm(values))
    if group == DELAY:
        side = "late" if values[0] > 0 else "early"
        return f"the camera's stamps seem {1000 * size:.0f} ms {side}, so adjust time_offset"
    if group == ROTATION:
        return (
            f"the camera seems turned by {np.degrees(size):.1f} degrees from its TF, so repeat the "
            "hand-eye calibration, unless the scene is moving"
        )
    if group == FOCAL:
        return f"the focal length seems {size:.0%} off, so calibrate the lens again"
    return f"the camera seems {1000 * size:.0f} mm from its TF, so repeat the hand-eye calibration"
