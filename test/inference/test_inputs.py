import numpy as np

from evseg_ros.inference.inputs import InputEncoder
from evseg_ros.sensor.data import Frame, make_events
from evseg_ros.windows.window import Window
from support.streams import SMALL, grey_frame


def test_the_third_event_channel_is_the_change_since_the_frame():
    encoder, frame = InputEncoder(SMALL), grey_frame(10_000)
    first = make_events(np.array([5_000, 15_000]), [1, 2], 0, 1)
    encoder.encode(Window(0, 25_000, SMALL, first, frame))
    second = make_events(np.array([30_000]), 3, 0, 0)
    events = encoder.encode(Window(25_000, 50_000, SMALL, second, frame))["events"]
    assert np.sign(events[:, 0, 1:4]).tolist() == [[0, 0, 1], [0, 0, 0], [0, 1, -1]]


def test_exposure_does_not_change_the_image():
    pixels = np.random.default_rng(0).integers(20, 60, SMALL.shape, dtype=np.uint8)
    dim, bright = (
        InputEncoder(SMALL).encode(
            Window(0, 25_000, SMALL, make_events([], 0, 0, 0), Frame.from_pixels(pixels * gain, 0))
        )
        for gain in (1, 4)
    )
    np.testing.assert_allclose(dim["image"], bright["image"], atol=1e-5)
