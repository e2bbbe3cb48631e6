"""Decodes the payloads of `event_camera_msgs/EventPacket`."""

from functools import cache
from typing import Any

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import MAX_MESSAGE_EVENTS, Size, make_events, make_packed_events

# These are the kinds of word in `libcaer_cmp`, which the top 4 bits of a word give.
_TIME_HIGH, _TIME_LOW, _COLUMN, _EVENT, _MASK_BASE, _MASK = range(6)
_WORD_BYTES = {"libcaer": 8, "libcaer_cmp": 2, "evt3": 2, "mono": 8}
# For each 16-bit encoding, this gives the kind of word that holds a single event, and the number of
# bits in each kind of mask word.
_EVENT_WORDS = {"libcaer_cmp": (_EVENT, {_MASK: 8}), "evt3": (2, {4: 12, 5: 8})}
_MAX_EVENTS_A_WORD = 12
_COUNTING_CHUNK_WORDS = 1 << 20
# When the chosen words are rarer than this, a binary search for each of them is faster than a
# cumulative sum over all words.
_RARE_SHARE = 0.04


class PacketDecoder:
    """A decoder of event packets. Each stream needs its own, as evt3 decoding has state."""

    def __init__(self) -> None:
        self._evt3: tuple[Size, Any] | None = None

    def decode(self, encoding: str, payload: Array, time_base_ns: int, size: Size) -> Array:
        """Decodes an (N,) uint8 payload into an array of `EVENT_DTYPE`."""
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
        if encoding == "mono":
            return _decode_mono(payload.view("<u4"), time_base_ns)
        if not (self._evt3 and self._evt3[0] == size):
            self._evt3 = size, _evt3_decoder(size)
        try:
            events = self._evt3[1].feed(payload.tobytes())
        except (OSError, ValueError) as error:
            raise EvsegError(f"malformed evt3 packet ({error})") from error
        return make_events(events.t, events.x, events.y, events.p)


def _evt3_decoder(size: Size) -> Any:
    try:
        import evt3
    except ImportError as error:
        raise EvsegError(
            "the evt3 encoding of Prophesee cameras needs the package evt3: run "
            "`pip install evt3`, which on ARM Linux needs a Rust compiler"
        ) from error
    return evt3.Decoder(*size)


def _has_too_many_events(encoding: str, payload: Array) -> bool:
    """Counts the events without decoding them, as a 2-byte mask can expand to about 200 bytes."""
    if encoding not in _EVENT_WORDS:
        return len(payload) // _WORD_BYTES[encoding] > MAX_MESSAGE_EVENTS
    words, count = payload.view("<u2"), 0
    if len(words) * _MAX_EVENTS_A_WORD <= MAX_MESSAGE_EVENTS:
        return False
    for start in range(0, len(words), _COUNTING_CHUNK_WORDS):
        count += int(
            _events_of_word(encoding).take(words[start : start + _COUNTING_CHUNK_WORDS]).sum()
        )
        if count > MAX_MESSAGE_EVENTS:
            return True
    return False


@cache
def _events_of_word(encoding: str) -> Array:
    """Returns a lookup table of the number of events that each 16-bit word holds."""
    single, masks = _EVENT_WORDS[encoding]
    counts = np.zeros((16, 1 << 12), np.uint8)
    counts[single] = 1
    for kind, bits in masks.items():
        counts[kind] = [(value % (1 << bits)).bit_count() for value in range(1 << 12)]
    return counts.ravel()


def _decode_mono(words: Array, base_ns: int) -> Array:
    """Decodes events of 64 bits: 32 of nanoseconds, 16 of x, 15 of y and one of polarity."""
    base_us, rest_ns = divmod(base_ns, 1000)
    t_us = (words[0::2].astype(np.int64) + rest_ns) // 1000 + base_us
    return make_packed_events(t_us, words[1::2] & np.uint32(0x7FFFFFFF), words[1::2] >> 31)


def _decode_libcaer(words: Array, base_us: int) -> Array:
    """Decodes libcaer's own events, which have a 32-bit address and a time in microseconds.

    From the lowest bit up, the address holds a valid flag, the polarity, 15 bits of y and 15 of x.
    """
    address, ticks = words[0::2].copy(), words[1::2] & np.uint32(0x7FFFFFFF)
    if not np.bitwise_and.reduce(address) & 1:
        is_valid = (address & 1).astype(bool)
        address, ticks = address[is_valid], ticks[is_valid]
    t_us = ticks.astype(np.int64)
    # A small step back means events out of order. Only a large one is the 31-bit counter wrapping.
    if len(ticks) and np.ptp(ticks) > 1 << 30:
        t_us[1:] += np.cumsum(np.diff(t_us) < -(1 << 30)) << 31
    t_us += base_us
    return make_packed_events(
        t_us, address >> 17 | (address << 14) & 0x7FFF0000, (address >> 1) & 1
    )


def _decode_libcaer_cmp(words: Array, base_us: int) -> Array:
    """Decodes 16-bit words, each of which sets the time or the column, or gives events in it."""
    kinds, values = (words >> 12).astype(np.uint8), words & np.uint16(0xFFF)
    if (highest := kinds.max(initial=0)) > _MASK:
        raise EvsegError(f"a libcaer_cmp packet holds a word of unknown kind {highest}")
    # `sources` holds, for each event, the index of the word that gives it.
    sources = np.flatnonzero(kinds == _EVENT)
    rows = values.take(sources)
    y, on = rows & np.uint16(0x7FF), rows >> 11
    if highest == _MASK:
        masks, mask_y, mask_on = _expand_masks(kinds, values)
        at = sources.searchsorted(masks)
        sources, y, on = map(np.insert, (sources, y, on), [at] * 3, (masks, mask_y, mask_on))
    high, low, x = (
        _last_chosen_before(kinds == k, values, sources) for k in (_TIME_HIGH, _TIME_LOW, _COLUMN)
    )
    t_us = (high.astype(np.int32) << 12 | low).astype(np.int64) + base_us
    return make_events(t_us, x & np.uint16(0x7FF), y, on)


def _expand_masks(kinds: Array, values: Array) -> tuple[Array, Array, Array]:
    """Returns the word index, the y and the polarity of the event for each set bit of the masks."""
    words = np.flatnonzero(kinds >= _MASK_BASE)
    is_base, order = kinds.take(words) == _MASK_BASE, np.arange(len(words))
    masks = np.flatnonzero(~is_base)
    bases = _last_chosen_before(is_base, values.take(words), masks)
    advance = 8 * (masks - _last_chosen_before(is_base, order + 1, masks))
    bits = np.unpackbits(values.take(words.take(masks)).astype(np.uint8), bitorder="little")
    mask, bit = np.divmod(np.flatnonzero(bits.view(bool)), 8)
    # The rows are clipped, so that one past 16 bits cannot wrap back onto the sensor.
    y = (((bases & 0x7FF) + advance).take(mask) + bit).clip(max=0xFFFF)
    return words.take(masks).take(mask), y, (bases >> 11).take(mask)


def _last_chosen_before(is_chosen: Array, values: Array, positions: Array) -> Array:
    """Returns the last chosen value before each of the rising `positions`, or zero if none is."""
    chosen = np.flatnonzero(is_chosen)
    known = np.zeros(len(chosen) + 1, values.dtype)
    values.take(chosen, out=known[1:], mode="clip")
    if len(chosen) < _RARE_SHARE * len(positions):
        ends = np.concatenate([(0,), positions.searchsorted(chosen), (len(positions),)])
        return np.asarray(known.repeat(ends[1:] - ends[:-1]))
    return np.asarray(known.take(is_chosen.astype(np.int32).cumsum(dtype=np.int32).take(positions)))
