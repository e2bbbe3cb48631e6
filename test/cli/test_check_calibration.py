from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from evseg_ros.cli.main import main
from evseg_ros.sensor.data import DAVIS346, Frame
from evseg_ros.sensor.poses import Transform
from support.blocks import HOST_US, LENS, MOUNT, World, blank, looking_down, paint, received_us
from support.wire import DRIVERS, write_bag

WINDOWS = 80


def waving(window):
    a, b = np.sin(window / 12), np.cos(window / 9)
    return looking_down(0.1 * a, 0.05 * b, 0.4, (-0.1 * b, -0.3 * a, 0.3 * b))


@cache
def frames():
    filmed = []
    for window in range(1, WINDOWS, 4):
        canvas = blank(200, np.uint8)
        for x, y in np.argwhere(np.indices((8, 6)).sum(axis=0) % 2) - (4, 3):
            square = 0.03 * (
                np.array([(0, 0, 0), (0, 1, 0), (1, 0, 0), (1, 1, 0)]) + np.array([x, y, 0])
            )
            paint(canvas, square, waving(window), 30)
        pixels = cv2.resize(canvas, DAVIS346, interpolation=cv2.INTER_AREA)
        filmed.append(Frame.from_pixels(pixels, 25_000 * window))
    return filmed


SHIFTED = Transform.from_matrix(
    "tool0", "event_camera", MOUNT @ looking_down(0, 0.02, 0, (np.pi, 0, 0))
)


@pytest.mark.parametrize(
    ("fault", "late_us", "verdict"),
    [
        (LENS, 0, "the calibration is good"),
        (LENS, 30_000, "time_offset 0.03"),
        (SHIFTED, 0, "hand-eye"),
        (replace(LENS, distortion=(0.6, 0, 0, 0)), 0, "calibrate the lens"),
    ],
)
def test_each_fault_is_told_apart(tmp_path, capsys, fault, late_us, verdict):
    transforms = World(dict, waving).transforms(WINDOWS, HOST_US + late_us)
    items = sorted([LENS, *transforms, fault, *frames()], key=received_us)
    driver = replace(DRIVERS["libcaer"], frame_id="")
    bag = write_bag(tmp_path / "bag", driver, items, received_us=received_us)
    status = main(["check-calibration", str(bag), "--board", "7x5", "--square", "0.03"])
    assert verdict in "".join(capsys.readouterr())
    assert (status == 0) == ("good" in verdict)
