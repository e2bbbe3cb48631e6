"""Decides in which windows a map is worth building."""

from evseg_ros.mapping.keyframes import KeyframeBuffer

# These baselines are shares of the distance to the scene. The shorter one must do once the camera
# has stopped, and a camera that moves on waits for the longer one.
LEAST_BASELINE_SHARE, _GOOD_BASELINE_SHARE = 1 / 12, 1 / 6
_MIN_KEYFRAMES = 3
_EVERY_WINDOWS, _RETRY_WINDOWS = 40, 8
# A map that left no usable grasp is built again early, so many times in each rest or move.
_MOST_RETRIES = 3
# A fixed camera watches this long for motion before it trusts a picture.
_FIXED_WINDOWS = 16


class Schedule:
    """Takes windows in order. A scene and a camera at rest cost no maps at all."""

    def __init__(self, *, allows_fixed_camera: bool) -> None:
        self._allows_fixed_camera = allows_fixed_camera
        self.restart()

    def restart(self) -> None:
        """Call this when the keyframes have been dropped."""
        self._since_build, self._since_restart = _EVERY_WINDOWS, 0
        self.builds = self._builds_at_rest = self._builds_on_the_move = 0

    def note_window(self, *, at_rest: bool) -> None:
        self._since_build += 1
        self._since_restart += 1
        if at_rest:
            self._builds_on_the_move = 0
        else:
            self._builds_at_rest = 0

    def is_due(
        self, buffer: KeyframeBuffer, distance_m: float, *, at_rest: bool, is_complete: bool
    ) -> bool:
        """`is_complete` says that the last map left nothing open."""
        may_retry = not is_complete and self._since_build >= _RETRY_WINDOWS
        if at_rest:
            is_time = not self._builds_at_rest or (
                may_retry and self._builds_at_rest <= _MOST_RETRIES
            )
        else:
            is_hurried = not is_complete and self._builds_on_the_move <= _MOST_RETRIES
            wait = _EVERY_WINDOWS // 2 if is_hurried else _EVERY_WINDOWS
            is_time = self._since_build >= wait or (may_retry and self.builds == 1)
        if not (is_time and buffer.keyframes):
            return False
        share = LEAST_BASELINE_SHARE if at_rest else _GOOD_BASELINE_SHARE
        if has_parallax(buffer, distance_m, share):
            return True
        return self._allows_fixed_camera and at_rest and self._since_restart >= _FIXED_WINDOWS

    def note_build(self, *, at_rest: bool) -> None:
        self._since_build = 0
        self.builds += 1
        self._builds_on_the_move += not at_rest
        self._builds_at_rest += at_rest


def has_parallax(
    buffer: KeyframeBuffer, distance_m: float, share: float = LEAST_BASELINE_SHARE
) -> bool:
    return len(buffer.keyframes) >= _MIN_KEYFRAMES and buffer.baseline_m >= share * distance_m
