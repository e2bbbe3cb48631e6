"""Keeps the last seconds of flow and ids, so that a prompt can be about an earlier window."""

from collections import deque
from dataclasses import dataclass
from itertools import islice

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.inference.inputs import resize
from evseg_ros.sensor.data import Size
from evseg_ros.tracking.flow_fits import follow, move
from evseg_ros.tracking.prompts import PROMPT_REACH_US
from evseg_ros.tracking.pyramids import enlargement
from evseg_ros.windows.window import WINDOW_US

_KEPT_WIDTH = 176


@dataclass
class _Entry:
    """One window of the history. `flow` is None if nothing moved in it."""

    stamp_us: int
    flow: Array | None = None
    labels: Array | None = None


class FlowHistory:
    """The latest windows' flows and ids. The flows are in the cells of masks of `mask_size`."""

    def __init__(self, mask_size: Size) -> None:
        self._mask_size = mask_size
        self._entries: deque[_Entry] = deque(maxlen=PROMPT_REACH_US // WINDOW_US + 1)

    def begin(self, stamp_us: int) -> None:
        self._entries.append(_Entry(stamp_us))

    def note_flow(self, flow: Array, windows: int) -> None:
        """Shares a flow evenly among the newest so many windows."""
        share = flow / np.float32(windows)
        for entry in islice(reversed(self._entries), windows):
            entry.flow = share

    def end(self, labels: Array) -> None:
        """Keeps the ids that the window was published with, at about half a DAVIS346's size."""
        pitch = max(1, round(labels.shape[1] / _KEPT_WIDTH))
        self._entries[-1].labels = labels[pitch // 2 :: pitch, pitch // 2 :: pitch].copy()

    def id_at(self, stamp_us: int | None, x: float, y: float) -> int:
        """Takes a place as shares of the picture. Gives zero for none, and in the open window."""
        labels = self._entries[self._index(stamp_us)].labels
        return 0 if labels is None else int(labels[int(y * len(labels)), int(x * labels.shape[1])])

    def bring_forward(self, mask: Array, stamp_us: int | None) -> Array:
        """Moves a mask of any size from the window of that stamp into the newest."""
        later = islice(self._entries, self._index(stamp_us) + 1, None)
        flows = [entry.flow for entry in later if entry.flow is not None]
        if not flows:
            return mask
        enlarge = enlargement(self._mask_size, Size(*mask.shape[::-1]))
        motion = follow(resize(mask, self._mask_size), flows)
        return move(mask, enlarge @ motion @ np.linalg.inv(enlarge))

    def _index(self, stamp_us: int | None) -> int:
        if stamp_us is None:
            return len(self._entries) - 1
        stamps = np.array([entry.stamp_us for entry in self._entries])
        if stamp_us < stamps[0] - WINDOW_US:
            raise EvsegError(
                f"its stamp is {(stamps[-1] - stamp_us) / 1e6:.2f} s old, and the tracker "
                f"remembers {(stamps[-1] - stamps[0]) / 1e6:.2f} s"
            )
        return int(np.abs(stamps - stamp_us).argmin())
