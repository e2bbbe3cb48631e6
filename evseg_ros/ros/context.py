"""Starts and ends ROS for one of this package's executables."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import rclpy
from rclpy.signals import SignalHandlerOptions

from evseg_ros.errors import EvsegError
from evseg_ros.settings_file import check_for_ros

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


def parameter_files() -> list[Path]:
    return [Path(path) for flag, path in pairwise(sys.argv) if flag == "--params-file"]


@contextmanager
def ros_context() -> Iterator[threading.Event]:
    """Starts ROS, and yields an event that is set once the process is told to stop."""
    # rclpy's own signal handlers would end the context while another thread still publishes.
    stopping = threading.Event()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: stopping.set())
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        for path in parameter_files():
            check_for_ros(path)
        raise EvsegError(f"ROS could not start: {error}") from error
    try:
        yield stopping
    finally:
        rclpy.shutdown()
        # Python drops its signal handlers as it exits, and `ros2 launch` may repeat the terminal's
        # signal, which would then kill the process.
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
