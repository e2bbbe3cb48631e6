import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import Frame, Size
from evseg_ros.sensor.poses import Transform
from evseg_ros.windows.messages import WindowMessage, pack, unpack
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import Window
from support.blocks import LENS
from support.streams import demo_start, random_events


@st.composite
def window_messages(draw):
    rng = np.random.default_rng(draw(st.integers(0, 9)))
    size = draw(st.sampled_from([Size(1, 1), Size(32, 24), Size(2048, 3), Size(3, 2048)]))
    start_us = draw(st.sampled_from([-25_000, 0, 1_800_000_000_000_000]))
    end_us = start_us + draw(st.integers(12_500, 37_500))
    events = rng.permutation(random_events(rng, draw(st.integers(0, 60)), start_us, end_us, size))
    channels = draw(st.sampled_from([None, (), (3,)]))
    frame = None
    if channels is not None:
        frame = Frame(rng.integers(1 << 16, size=size.shape + channels, dtype="u2"), end_us, 900)
    window = Window(start_us, end_us, size, events, frame, 10**18, 10**18 + 1, "caméra")
    link = Transform("a", "b", (0.1, 0.2, float("inf")), (0, 0, 0, 1), draw(st.integers(0, 10**18)))
    rig = draw(st.sampled_from([(), (LENS, (link,))]))
    return WindowMessage(window, 10**18, *rig, number=5)


def plain(message):
    window, frame = message.window, message.window.frame
    frame = frame and replace(frame, image=frame.image.tolist())
    return replace(message, window=replace(window, events=window.events.tolist(), frame=frame))


@given(window_messages())
def test_a_message_arrives_as_it_was_sent(message):
    assert plain(unpack(pack(message))) == plain(message)


@given(window_messages(), st.data())
def test_a_message_cut_short_is_refused(message, data):
    raw = pack(message)
    with pytest.raises(EvsegError):
        unpack(raw[: data.draw(st.integers(0, len(raw) - 1))])


@given(
    window_messages(),
    st.sampled_from(["events", "span_us", "start_us", "stamp_ns", "size", "frame"]),
    st.sampled_from([-1, 0, 1, 61, 10**6, 10**30, None, [2, 2], [9999, 9], [True, 0, 0]]),
)
def test_a_false_header_never_gives_events_off_the_window(message, name, lie):
    signature, rest = pack(message).split(b"\n", 1)
    end = 4 + int.from_bytes(rest[:4], "little")
    header = json.dumps(json.loads(rest[4:end]) | {name: lie}).encode()
    with suppress(EvsegError):
        raw = signature + b"\n" + len(header).to_bytes(4, "little") + header + rest[end:]
        window = unpack(raw).window
        assert window.event_frame.sum() == len(window.events)
        assert all(window.start_us <= t_us < window.end_us for t_us in window.events["t_us"])


def test_a_window_is_sent_in_less_than_half_of_the_drivers_bytes():
    for window in list(Synchronizer().cut(demo_start()))[1:]:
        driver_bytes = 8 * len(window.events) + window.frame.image.nbytes
        assert len(pack(WindowMessage(window, 0))) < driver_bytes / 2
