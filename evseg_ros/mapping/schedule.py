"""Decides in which windows a map is worth building."""

from dataclasses import dataclass

from evseg_ros.mapping.keyframes import KeyframeBuffer


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # A camera that moves on waits for a baseline of this share of its distance to the scene.
    good_baseline_share: float = 1 / 6
    min_keyframes: int = 3
    # A moving camera's map is renewed after this many windows.
    interval_windows: int = 40
    # A map that left no usable grasp is built again early, though not within this many windows.
    # That happens at most this many times in each rest or move.
    retry_windows: int = 8
    max_retries: int = 3
    # A fixed camera watches this long for motion before it trusts a picture.
    fixed_camera_windows: int = 16
    # An announced scan is expected to end within this many windows.
    longest_scan_windows: int = 200


TUNING = Tuning()
# Stereo needs a baseline of at least this share of the distance to the scene.
MIN_BASELINE_SHARE = 1 / 12


class Schedule:
    """Counts windows and maps. No map is due while a mapped scene and the camera both rest.

    The first map of an announced scan waits for the scan's end. The planner needs only that map,
    and one that was begun just before the stop would delay it.
    """

    def __init__(self, *, allows_fixed_camera: bool) -> None:
        self._allows_fixed_camera = allows_fixed_camera
        self._scan_windows_left = 0
        self.restart()

    def announce_scan(self) -> None:
        self._scan_windows_left = TUNING.longest_scan_windows

    def restart(self) -> None:
        """Starts the counts again, as is needed when the keyframes have been dropped."""
        self._since_build, self._since_restart = TUNING.interval_windows, 0
        self.builds = self._builds_at_rest = self._builds_on_the_move = 0

    def note_window(self, *, at_rest: bool) -> None:
        self._since_build += 1
        self._since_restart += 1
        self._scan_windows_left -= 1
        if at_rest:
            self._builds_on_the_move = 0
        else:
            self._builds_at_rest = 0

    def is_due(
        self, buffer: KeyframeBuffer, distance_m: float, *, at_rest: bool, has_usable_grasp: bool
    ) -> bool:
        """Says whether a map should be begun in this window.

        `has_usable_grasp` says whether the last map gave a grasp that can still be used.
        """
        may_retry = not has_usable_grasp and self._since_build >= TUNING.retry_windows
        if at_rest:
            is_time = not self._builds_at_rest or (
                may_retry and self._builds_at_rest <= TUNING.max_retries
            )
        elif self._scan_windows_left > 0:
            return False
        else:
            is_hurried = not has_usable_grasp and self._builds_on_the_move <= TUNING.max_retries
            wait = TUNING.interval_windows // 2 if is_hurried else TUNING.interval_windows
            is_time = self._since_build >= wait or (may_retry and self.builds == 1)
        if not (is_time and buffer.keyframes):
            return False
        share = MIN_BASELINE_SHARE if at_rest else TUNING.good_baseline_share
        if has_parallax(buffer, distance_m, share):
            return True
        return (
            self._allows_fixed_camera
            and at_rest
            and self._since_restart >= TUNING.fixed_camera_windows
        )

    def note_build(self, *, at_rest: bool) -> None:
        self._since_build = self._scan_windows_left = 0
        self.builds += 1
        self._builds_on_the_move += not at_rest
        self._builds_at_rest += at_rest


def has_parallax(
    buffer: KeyframeBuffer, distance_m: float, share: float = MIN_BASELINE_SHARE
) -> bool:
    return len(buffer.keyframes) >= TUNING.min_keyframes and buffer.baseline_m >= share * distance_m
