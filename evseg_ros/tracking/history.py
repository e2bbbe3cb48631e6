"""The last seconds of flow and ids, so that a prompt can be about a window that has passed."""

from collections import deque
from dataclasses import dataclass
from itertools import islice

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import Size
from evseg_ros.tracking.motions import follow, move
from evseg_ros.tracking.prompts import PROMPT_REACH_US
from evseg_ros.windows.window import WINDOW_US

_KEPT_SIZE = Size(176, 128)


@dataclass
class _Moment:
    stamp_us: int
    flow: Array
    labels: Array | None = None


class History:
    def __init__(self) -> None:
        self._moments: deque[_Moment] = deque(maxlen=PROMPT_REACH_US // WINDOW_US + 1)

    def begin(self, stamp_us: int, flow: Array) -> None:
        self._moments.append(_Moment(stamp_us, flow))

    def end(self, labels: Array) -> None:
        """Keeps the ids that the window was published with, at about half a DAVIS346's size."""
        pitch = max(1, round(labels.shape[1] / _KEPT_SIZE.width))
        self._moments[-1].labels = labels[pitch // 2 :: pitch, pitch // 2 :: pitch].copy()

    def id_at(self, stamp_us: int | None, x: float, y: float) -> int:
        """At a place given as shares of the picture. Zero for none, and for the open window."""
        labels = self._moments[self._index(stamp_us)].labels
        return 0 if labels is None else int(labels[int(y * len(labels)), int(x * labels.shape[1])])

    def bring_forward(self, masks: Array, stamp_us: int | None) -> Array:
        """Moves (K, h, w) masks from the window of that stamp into the newest."""
        flows = [moment.flow for moment in islice(self._moments, self._index(stamp_us) + 1, None)]
        if not flows or len(masks) == 0:
            return masks
        return np.array([move(*each) for each in zip(masks, follow(masks, flows), strict=True)])

    def _index(self, stamp_us: int | None) -> int:
        if stamp_us is None:
            return len(self._moments) - 1
        stamps = np.array([moment.stamp_us for moment in self._moments])
        if stamp_us < stamps[0] - WINDOW_US:
            raise EvsegError(
                f"its stamp is {(stamps[-1] - stamp_us) / 1e6:.2f} s old, and the tracker "
                f"remembers {(stamps[-1] - stamps[0]) / 1e6:.2f} s"
            )
        return int(np.abs(stamps - stamp_us).argmin())
