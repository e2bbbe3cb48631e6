import struct
import sys
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame
from evseg_ros.sensor.images import decode_pixels
from evseg_ros.sensor.messages import MessageDecoder
from evseg_ros.sensor.packets import PacketDecoder
from evseg_ros.sensor.poses import Transform
from support.blocks import LENS
from support.streams import grey_frame, random_events
from support.wire import DRIVERS, ENCODERS, OLD_PACKET, encode_libcaer

FORMATS = [*DRIVERS.values(), *(replace(DRIVERS[name], ros1=True) for name in ("dvs", "libcaer"))]
FORMATS.append(replace(DRIVERS["mono"], events_type=OLD_PACKET, ros1=True))
MOUNT = Transform("tool0", "camera", (0, 0, 0.1), (0, 0, 0, 1))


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


@pytest.mark.parametrize(
    ("encoding", "word"), [("libcaer", 1), ("libcaer_cmp", 0x50FF), ("evt3", 0x4FFF)]
)
def test_a_packet_of_too_many_events_is_refused_before_it_is_expanded(encoding, word):
    payload = np.full(30_000_000, word, "<u2").tobytes()
    tracemalloc.start()
    with pytest.raises(EvsegError, match="over 4,194,304 events"):
        decode_payload(encoding, payload)
    assert tracemalloc.get_traced_memory()[1] < 20e6
    tracemalloc.stop()


@given(st.sampled_from(list(ENCODERS)), st.binary(max_size=200), st.integers(0, 2**64 - 1))
def test_any_payload_gives_events_or_a_refusal(encoding, payload, base_ns):
    with suppress(EvsegError):
        assert len(decode_payload(encoding, payload, base_ns)) <= 6 * len(payload)


@given(
    st.sampled_from(FORMATS),
    st.sampled_from([batch_of(5), grey_frame(10**6), LENS, MOUNT]),
    st.integers(0, 30),
    st.sampled_from([0, 1, 255, 2049, 2**16, 2**31, 2**32 - 1]),
    st.integers(0, 200),
)
@settings(max_examples=600)
def test_no_lying_length_or_cut_gets_past_a_decoder(driver, item, word, lie, cut):
    _, kind, raw = driver.message(item)
    start = 4 * word % (len(raw) - 4)
    raw = (raw[:start] + struct.pack("<I", lie) + raw[start + 4 :])[: None if cut > 80 else cut]
    decoder = MessageDecoder(0, ros1=driver.ros1)
    with suppress(EvsegError):
        if item is LENS:
            decoder.decode_calibration(raw).check(DAVIS346)
        elif item is MOUNT:
            assert len(decoder.decode_transforms(raw, is_static=True)) <= 1
        else:
            decoded = decoder.decode(raw, kind, 0)
            data = decoded.events if isinstance(decoded, EventBatch) else decoded.image
            assert data.nbytes <= 100 * len(raw)
            assert max(decoded.size) <= 2048


def test_gaps_in_seq_are_counted_but_a_restart_is_not():
    driver, decoder = DRIVERS["libcaer"], MessageDecoder(0)
    messages = [driver.message(batch_of(1), seq=seq) for seq in (7, 8, 11, 0, 2, 2**40, 3)]
    lost = [decoder.decode(raw, kind, 0).packets_lost for _, kind, raw in messages]
    assert lost == [0, 0, 2, 0, 1, 0, 0]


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


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_a_bayer_image_gives_its_colour(pattern, bits):
    colour = {"r": 200, "g": 120, "b": 30}
    mosaic = np.tile(np.reshape([colour[name] for name in pattern], (2, 2)), (8, 8))
    mosaic = mosaic.astype(f">u{bits // 8}")
    data, name = np.frombuffer(mosaic.tobytes(), np.uint8), f"bayer_{pattern}{bits}"
    message = SimpleNamespace(
        encoding=name, width=16, height=16, step=2 * bits, is_bigendian=True, data=data
    )
    png = cv2.imencode(".png", mosaic.astype(f"u{bits // 8}"))[1].ravel()
    for encoded in (message, SimpleNamespace(format=f"{name}; png compressed ", data=png)):
        assert (decode_pixels(encoded) == list(colour.values())).all()


@pytest.mark.parametrize(("encoding", "tolerance"), [("png", 0), ("jpeg", 3 * 257)])
def test_a_compressed_frame_keeps_its_colours_and_stamp(encoding, tolerance):
    frame = Frame.from_pixels(np.full((24, 32, 3), (200, 120, 30), np.uint8), 10**6, 0)
    _, kind, raw = replace(DRIVERS["libcaer"], frame_encoding=encoding).message(frame)
    decoded = MessageDecoder(0).decode(raw, kind, 0)
    assert np.abs(decoded.image.astype(int) - frame.image).max() <= tolerance
    assert decoded.mid_exposure_us == 10**6


@given(st.sampled_from([".png", ".jpg"]), st.integers(0, 200), st.binary(max_size=8))
def test_a_damaged_compressed_image_gives_pixels_or_a_refusal(suffix, place, junk):
    data = cv2.imencode(suffix, np.eye(32, dtype=np.uint8))[1].tobytes()
    data = np.frombuffer(data[:place] + junk + data[place + 4 :], np.uint8)
    with suppress(EvsegError):
        assert max(decode_pixels(SimpleNamespace(format="", data=data)).shape) <= 2048


def test_a_huge_compressed_image_is_refused_by_its_header():
    data = cv2.imencode(".png", np.zeros((3000, 3000), np.uint8))[1].ravel()
    with pytest.raises(EvsegError, match="3000"):
        decode_pixels(SimpleNamespace(format="png", data=data))


def test_only_the_evt3_encoding_needs_that_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "evt3", None)
    assert len(decode_payload("libcaer", encode_libcaer(batch_of(3).events, 0))) == 3
    with pytest.raises(EvsegError, match="pip install evt3"):
        decode_payload("evt3", bytes(8))
