"""Reads what a calibration needs from a stream: frames on the nodes' clock, and all of TF."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError, Notify
from evseg_ros.offline.calibration.arm import ArmPath
from evseg_ros.sensor.data import Size
from evseg_ros.sensor.poses import PoseHistory
from evseg_ros.sensor.rig import Item, Rig
from evseg_ros.settings import Settings
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import WINDOW_US

MAX_SECONDS = 120
MAX_FRAMES = 400

_MAX_PIXELS = 200_000_000


@dataclass(frozen=True)
class BoardRecording:
    """The frames and the TF of a recording of a board.

    `images` are grey frames, whose middles of exposure lie `times_s` after `start_ns`. Those stamps
    are what the nodes would give them, with the settings' `time_offset`.
    """

    images: list[Array]
    times_s: Array
    start_ns: int
    camera_frame: str
    has_events: bool
    rig: Rig

    @property
    def size(self) -> Size:
        return Size(*self.images[0].shape[::-1])

    def path(self, frame: str, in_frame: str) -> ArmPath:
        return ArmPath(self.rig.poses, frame, in_frame, self.start_ns, float(self.times_s.max()))


def read_board_recording(
    items: Iterable[Item], settings: Settings, notify: Notify
) -> BoardRecording:
    """Keeps up to `MAX_FRAMES` frames, spread evenly over the first `MAX_SECONDS`."""
    rig = Rig(settings.events_topic)
    rig.poses = PoseHistory(memory_s=2 * MAX_SECONDS)
    # Events serve only to tie the clocks together.
    unfiltered = settings.model_copy(update={"hot_pixel_filter": False, "noise_filter": False})
    synchronizer = Synchronizer(unfiltered)
    kept: list[tuple[int, Array]] = []
    count, stride, last_us, camera_frame = 0, 1, None, ""
    for number, window in enumerate(synchronizer.cut(rig.sift(items))):
        if number * WINDOW_US >= MAX_SECONDS * 10**6:
            notify(f"only the first {MAX_SECONDS} s of the recording are used")
            break
        if not (frame := window.frame) or frame.mid_exposure_us == last_us:
            continue
        if count % stride == 0:
            is_grey = frame.image.ndim == 2
            grey = frame.image if is_grey else cv2.cvtColor(frame.image, cv2.COLOR_RGB2GRAY)
            kept.append((window.frame_host_ns, grey))
            if len(kept) > min(MAX_FRAMES, _MAX_PIXELS // grey.size):
                kept, stride = kept[::2], 2 * stride
        count, last_us, camera_frame = count + 1, frame.mid_exposure_us, window.frame_id
    if not kept:
        raise EvsegError(
            "the recording has no frames on the events' clock: turn the camera's frames on and "
            "record them, or name their topic with --frames-topic"
        )
    # A clock that was set during the recording leaves some stamps far from the rest.
    middle_ns = kept[len(kept) // 2][0]
    kept = [pair for pair in kept if abs(pair[0] - middle_ns) < MAX_SECONDS * 10**9]
    start_ns = min(stamp_ns for stamp_ns, _ in kept)
    return BoardRecording(
        [image for _, image in kept],
        np.array([(stamp_ns - start_ns) / 1e9 for stamp_ns, _ in kept]),
        start_ns,
        camera_frame,
        synchronizer.counters.events > 0,
        rig,
    )
