"""Decodes the payloads of `event_camera_msgs/EventPacket`."""

from functools import cache

import evt3
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import MAX_MESSAGE_EVENTS, Size, make_events

_TIME_HIGH, _TIME_LOW, _COLUMN, _EVENT, _MASK_BASE, _MASK = range(6)
_WORD_BYTES = {"libcaer": 8, "libcaer_cmp": 2, "evt3": 2}
# Of the 16-bit encodings: the kind of word that is one event, and the bits of each kind of mask.
_EVENT_WORDS = {"libcaer_cmp": (_EVENT, {_MASK: 8}), "evt3": (2, {4: 12, 5: 8})}
_MAX_EVENTS_A_WORD = 12
_COUNTING_STEP = 1 << 20


class PacketDecoder:
    """One for each stream, because evt3 carries state from packet to packet."""

    def __init__(self) -> None:
        self._evt3: tuple[Size, evt3.Decoder] | None = None

    def decode(self, encoding: str, payload: Array, time_base_ns: int, size: Size) -> Array:
        """Events from (N,) uint8."""
        if encoding not in _WORD_BYTES:
            raise EvsegError(f"event encoding {encoding!r} is none of {', '.join(_WORD_BYTES)}")
        if len(payload) % _WORD_BYTES[encoding]:
            raise EvsegError(f"a {encoding} packet of {len(payload)} bytes is cut short")
        if _has_too_many_events(encoding, payload):
            raise EvsegError(f"a packet holds over {MAX_MESSAGE_EVENTS:,} events")
        if encoding == "libcaer":
            return _decode_libcaer(payload.view("<u4"), time_base_ns // 1000)
        if encoding == "libcaer_cmp":
            return _decode_libcaer_cmp(payload.view("<u2"), time_base_ns // 1000)
        if not (self._evt3 and self._evt3[0] == size):
            self._evt3 = size, evt3.Decoder(*size)
        try:
            events = self._evt3[1].feed(payload.tobytes())
        except (OSError, ValueError) as error:
            raise EvsegError(f"malformed evt3 packet ({error})") from error
        return make_events(events.t, events.x, events.y, events.p)


def _has_too_many_events(encoding: str, payload: Array) -> bool:
    """Counts without decoding: two bytes of a mask can become 200 bytes of events."""
    if encoding == "libcaer":
        return len(payload) // _WORD_BYTES[encoding] > MAX_MESSAGE_EVENTS
    words, count = payload.view("<u2"), 0
    if len(words) * _MAX_EVENTS_A_WORD <= MAX_MESSAGE_EVENTS:
        return False
    for start in range(0, len(words), _COUNTING_STEP):
        count += int(_events_of_word(encoding).take(words[start : start + _COUNTING_STEP]).sum())
        if count > MAX_MESSAGE_EVENTS:
            return True
    return False


@cache
def _events_of_word(encoding: str) -> Array:
    single, masks = _EVENT_WORDS[encoding]
    counts = np.zeros((16, 1 << 12), np.uint8)
    counts[single] = 1
    for kind, bits in masks.items():
        counts[kind] = [(value % (1 << bits)).bit_count() for value in range(1 << 12)]
    return counts.ravel()


def _decode_libcaer(words: Array, base_us: int) -> Array:
    address, t_us = words[0::2], (words[1::2] & 0x7FFFFFFF).astype(np.int64)
    is_valid = (address & 1).astype(bool)
    if not is_valid.all():
        address, t_us = address[is_valid], t_us[is_valid]
    # A small step back is disorder; only a large one is the 31-bit counter wrapping.
    wraps = np.diff(t_us) < -(1 << 30)
    if wraps.any():
        t_us[1:] += np.cumsum(wraps) << 31
    return make_events(t_us + base_us, address >> 17, (address >> 2) & 0x7FFF, (address >> 1) & 1)


def _decode_libcaer_cmp(words: Array, base_us: int) -> Array:
    kinds, values = (words >> 12).astype(np.uint8), (words & 0xFFF).astype(np.int32)
    if kinds.max(initial=0) > _MASK:
        raise EvsegError(f"a libcaer_cmp packet holds a word of unknown kind {kinds.max()}")
    is_mask = kinds == _MASK
    emitters = np.flatnonzero(is_mask | (kinds == _EVENT))

    def latest(kind: int, of: Array = values) -> Array:
        """For each emitter, `of` at the last word of this kind before it, or zero."""
        is_kind = kinds == kind
        return np.append(np.int32(0), of[is_kind])[np.cumsum(is_kind, dtype=np.int32)[emitters]]

    t_us = ((latest(_TIME_HIGH) << 12) | latest(_TIME_LOW)).astype(np.int64) + base_us
    x, row = latest(_COLUMN) & 0x7FF, values[emitters]
    if not is_mask.any():
        return make_events(t_us, x, row & 0x7FF, row >> 11)

    # A single event is treated as a mask of one bit, based at its own row.
    from_mask, masks_so_far = is_mask[emitters], np.cumsum(is_mask, dtype=np.int32)
    advance = 8 * (masks_so_far[emitters] - 1 - latest(_MASK_BASE, masks_so_far)) * from_mask
    bits = np.unpackbits(np.where(from_mask, row, 1).astype(np.uint8), bitorder="little")
    row = np.where(from_mask, latest(_MASK_BASE), row)
    set_bits = np.flatnonzero(bits.view(bool))
    word = set_bits >> 3
    # Clipped, so that a row past 16 bits cannot wrap back onto the sensor.
    y = (((row & 0x7FF) + advance)[word] + (set_bits & 7)).clip(max=0xFFFF)
    return make_events(t_us[word], x[word], y, (row >> 11)[word])
