import struct
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import DAVIS346, EventBatch
from evseg_ros.sensor.images import decode_pixels
from evseg_ros.sensor.messages import MessageDecoder
from evseg_ros.sensor.packets import PacketDecoder
from support.streams import grey_frame, random_events
from support.wire import DRIVERS, encode_libcaer

FORMATS = [*DRIVERS.values(), *(replace(DRIVERS[name], ros1=True) for name in ("dvs", "libcaer"))]


def batch_of(count, seed=0, start_us=5_000_000):
    events = random_events(
        np.random.default_rng(seed), count, start_us, start_us + 30_000, DAVIS346
    )
    return EventBatch(events, DAVIS346)


def decode_payload(encoding, payload, base_ns=0):
    return PacketDecoder().decode(encoding, np.frombuffer(payload, np.uint8), base_ns, DAVIS346)


@given(
    st.sampled_from(FORMATS),
    st.integers(0, 50),
    st.integers(0, 99),
    st.text("abc/", max_size=9),
    st.booleans(),
)
def test_every_format_round_trips(driver, count, seed, frame_id, little_endian):
    batch = batch_of(count, seed)
    _, kind, raw = replace(driver, frame_id=frame_id).message(batch, little_endian)
    decoded = MessageDecoder(0, ros1=driver.ros1).decode(raw, kind, 0)
    assert decoded.events.tolist() == batch.events.tolist()
    assert (decoded.size, decoded.arrival.frame_id) == (DAVIS346, frame_id)


@given(st.sampled_from(FORMATS), st.booleans(), st.data())
def test_a_message_cut_short_is_refused(driver, is_frame, data):
    _, kind, raw = driver.message(grey_frame(10**6) if is_frame else batch_of(5))
    with pytest.raises(EvsegError):
        MessageDecoder(0, ros1=driver.ros1).decode(
            raw[: data.draw(st.integers(0, len(raw) - 1))], kind, 0
        )


@given(
    st.sampled_from(FORMATS),
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 255)), max_size=6),
)
def test_damage_never_makes_up_more_events_than_the_bytes_can_hold(driver, damage):
    _, kind, raw = driver.message(batch_of(10))
    damaged = bytearray(raw)
    for position, value in damage:
        damaged[position] = value
    with suppress(EvsegError):
        decoded = MessageDecoder(0, ros1=driver.ros1).decode(bytes(damaged), kind, 0)
        assert len(decoded.events) <= 6 * len(raw)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 0xFFF)), max_size=60))
def test_libcaer_cmp_agrees_with_a_word_by_word_reading(words):
    expected, high, low, x, base_y, base_on = [], 0, 0, 0, 0, 0
    for kind, value in words:
        t_us = 7 + (high << 12 | low)
        if kind == 0:
            high = value
        elif kind == 1:
            low = value
        elif kind == 2:
            x = value & 0x7FF
        elif kind == 3:
            expected.append((t_us, x, value & 0x7FF, value >> 11))
        elif kind == 4:
            base_y, base_on = value & 0x7FF, value >> 11
        else:
            expected += [(t_us, x, base_y + bit, base_on) for bit in range(8) if value >> bit & 1]
            base_y += 8
    payload = b"".join(struct.pack("<H", kind << 12 | value) for kind, value in words)
    assert decode_payload("libcaer_cmp", payload, 7_000).tolist() == expected


def test_libcaer_counts_on_past_31_bits_and_skips_invalid_events():
    events = batch_of(20, start_us=2**31 - 15_000).events
    assert (
        decode_payload("libcaer", encode_libcaer(events, 0) + bytes(8)).tolist() == events.tolist()
    )


def test_an_unknown_encoding_is_named():
    with pytest.raises(EvsegError, match="evt2"):
        decode_payload("evt2", b"")


@given(
    st.sampled_from(["mono", "rgb", "bgr", "rgba", "bgra"]),
    st.sampled_from([8, 16]),
    st.integers(0, 5),
    st.booleans(),
)
def test_every_image_layout_gives_the_same_picture(layout, bits, padding, is_bigendian):
    rgba = np.random.default_rng(0).integers(1 << bits, size=(3, 5, 4))
    stored = rgba[..., [0] if layout == "mono" else ["rgba".index(name) for name in layout]]
    stored = stored.astype(f"{'>' if is_bigendian else '<'}u{bits // 8}")
    data = b"".join(row.tobytes() + b"\xff" * padding for row in stored)
    message = SimpleNamespace(
        height=3,
        width=5,
        encoding=f"{layout}{bits}",
        is_bigendian=is_bigendian,
        step=len(data) // 3,
        data=data,
    )
    assert (decode_pixels(message) == (rgba[..., 0] if layout == "mono" else rgba[..., :3])).all()
    message.data = data[:-1]
    with pytest.raises(EvsegError, match="5x3"):
        decode_pixels(message)
