"""Writes a video, and checks that it was written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.files import whole_file
from evseg_ros.windows.window import WINDOW_US


@contextmanager
def new_video(path: Path, size: tuple[int, int]) -> Iterator[Callable[[Array], None]]:
    """Yields a function that adds one window's BGR picture to the video."""
    with whole_file(path) as partial:
        writer = cv2.VideoWriter(
            str(partial), cv2.VideoWriter.fourcc(*"mp4v"), 1e6 / WINDOW_US, size
        )
        count = 0

        def add(picture: Array) -> None:
            nonlocal count
            writer.write(picture)
            count += 1

        try:
            if not writer.isOpened():
                raise EvsegError(f"{path}: OpenCV cannot write an MPEG-4 video here")
            yield add
        finally:
            writer.release()
        # OpenCV's writer reports no errors, so only reading the file shows them.
        reader = cv2.VideoCapture(str(partial))
        written = reader.get(cv2.CAP_PROP_FRAME_COUNT)
        reader.release()
        if count and written != count:
            raise EvsegError(f"{path}: the video could not be written: is the disk full?")
