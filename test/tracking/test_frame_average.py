import numpy as np
import pytest

from evseg_ros.sensor.data import DAVIS346, Frame
from evseg_ros.tracking.flow_fits import shift
from evseg_ros.tracking.frame_average import DarkFrames, averaged
from evseg_ros.tracking.pyramids import GRID, frame_pyramid, shrink_frame
from evseg_ros.tracking.scene_path import ScenePath
from evseg_ros.windows.window import WINDOW_US

STEP_PX, COUNT = 3, 12
Y, X = np.indices(DAVIS346.shape)


def levels(index, *, has_box):
    light = 8 + 3 * np.sin((X - STEP_PX * index) / 5)
    return np.where(has_box & (abs(X - 170) < 20) & (abs(Y - 130) < 20), 22, light)


def average_of(gain=1, channels=(), box_until=0):
    rng, frames, path = np.random.default_rng(0), DarkFrames(), ScenePath(40)
    for index in range(COUNT):
        light = gain * levels(index, has_box=index < box_until)
        noisy = rng.normal(light.T, 1.2, (*channels, *DAVIS346)).T
        frame = Frame((256 * noisy.clip(0)).astype(np.uint16), WINDOW_US * index)
        path.add(WINDOW_US * index, shift(np.array([STEP_PX * GRID.width / DAVIS346.width, 0])))
        frames.note_window(frame, frame_pyramid(shrink_frame(frame), frame.mid_exposure_us))
    errors = averaged(frame, frames.earlier(path)).image.T / 256 - light.T
    return errors.T, len(frames)


@pytest.mark.parametrize("channels", [(), (3,)])
def test_dark_frames_lose_most_of_their_noise_although_the_view_moves(channels):
    errors, count = average_of(channels=channels)
    assert count == COUNT
    assert errors[:, 40:].std() < 0.45


def test_an_object_that_was_just_taken_leaves_no_ghost():
    errors, _ = average_of(box_until=COUNT - 1)
    assert abs(errors[115:145, 160:190].mean()) < 1


def test_lit_frames_are_left_alone():
    errors, count = average_of(gain=10)
    assert count == 0
    assert errors.std() == pytest.approx(1.2, abs=0.05)
