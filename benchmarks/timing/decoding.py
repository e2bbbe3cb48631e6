"""Times the way from a driver's bytes to a voxel grid, beside the usual libraries."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import dv_processing as dv
import numpy as np
from rclpy.serialization import deserialize_message

from evseg_ros.arrays import Array
from evseg_ros.nodes.outputs import message_class
from evseg_ros.offline.simulation.sensor.driver_bags import FORMATS, events_message
from evseg_ros.resources import DEMO_CLIP, shipped_file
from evseg_ros.sensor.data import DAVIS346, EVENT_DTYPE, EventBatch, join_events
from evseg_ros.sensor.definitions import PACKET_TYPE, serialise, typestore
from evseg_ros.sensor.messages import MessageDecoder
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.windows.window import WINDOW_US, Window
from timing.bench import Bench, keep_to_one_core, print_table

RATES = 0.1, 2, 12
BINS = 5
WIRES = {
    "`libcaer`": "libcaer",
    "`libcaer_cmp`": "libcaer_cmp",
    "`evt3`": "evt3",
    "`EventArray`": "dvs",
}
# The slow peers are timed on a part of a large window.
SLOW_EVENTS = 5_000


def seconds_of(call: Callable[[], object], repeat: int = 100) -> float:
    return float(np.median(timeit.repeat(call, number=1, repeat=repeat)))


def window_at(rate: float) -> Array:
    """Returns a window of `rate` million events a second, at the demo clip's active pixels."""
    rng, items = np.random.default_rng(0), read_recording(shipped_file(DEMO_CLIP))
    seen = next(item.events for item in items if isinstance(item, EventBatch))
    events = rng.choice(seen, round(rate * WINDOW_US))
    events["t_us"] = np.sort(rng.integers(WINDOW_US, size=len(events)))
    return events


def message(wire: str, events: Array) -> bytes:
    if wire != "evt3":
        return events_message(wire, events, DAVIS346, 0, 0)
    t_us, x, y, on = (events[name].astype(np.int64) for name in ("t_us", "x", "y", "on"))
    words = np.column_stack([0x8000 | t_us >> 12, 0x6000 | t_us & 0xFFF, y, 0x2000 | on << 11 | x])
    is_new = np.diff(words, axis=0, prepend=-1) != 0
    is_new[:, -1] = True
    payload = words[is_new].astype("<u2").view(np.uint8)
    return serialise(PACKET_TYPE, DAVIS346._asdict() | {"encoding": wire, "events": payload})


def decode(kind: str, messages: list[bytes]) -> Array:
    decoder = MessageDecoder(0)
    batches = (decoder.decode(raw, kind, 0) for raw in messages)
    return join_events([batch.events for batch in batches if isinstance(batch, EventBatch)])


def voxel_grid(kind: str, messages: list[bytes]) -> Array:
    return Window(0, WINDOW_US, DAVIS346, decode(kind, messages), None).voxel_grid(BINS)


def deserialisers(events: Array) -> dict[str, float]:
    """Returns the seconds that each library takes to get an `EventArray` into numpy."""
    kind, raw = FORMATS["dvs"].events_type, message("dvs", events[:SLOW_EVENTS])
    readers: dict[str, Callable[[], object]] = {
        "rosbags": partial(typestore(ros1=False).deserialize_cdr, raw, kind),
        "rclpy": partial(deserialize_message, raw, message_class(kind)),
    }

    def to_numpy(read: Callable[[], object]) -> Array:
        rows = read().events  # type: ignore[attr-defined]
        values = [
            (event.ts.sec * 10**6 + event.ts.nanosec // 1000, event.x, event.y, event.polarity)
            for event in rows
        ]
        return np.array(values, EVENT_DTYPE)

    scale = max(len(events) / SLOW_EVENTS, 1)
    return {name: scale * seconds_of(partial(to_numpy, read), 5) for name, read in readers.items()}


def accumulator(events: Array) -> dict[str, float]:
    """Returns the seconds for dv-processing's event frame, which holds less than a voxel grid."""

    def filled(part: Array) -> dv.EventStore:
        store = dv.EventStore()
        for t_us, x, y, on in part.tolist():
            store.push_back(t_us, x, y, bool(on))
        return store

    def accumulate(store: dv.EventStore) -> None:
        frames.clear()
        frames.accept(store)
        frames.generateFrame()

    frames = dv.Accumulator(tuple(DAVIS346))
    frames.setDecayFunction(dv.Accumulator.Decay.STEP)
    alone = seconds_of(partial(accumulate, filled(events)), 20)
    filling = seconds_of(partial(filled, events), 3)
    return {"from its own store": alone, "from numpy": alone + filling}


def tonic(bench: Bench, events: Array) -> tuple[Array, float]:
    given, made = bench.work / "events.npz", bench.work / "voxels.npz"
    np.savez(given, events=events, bins=BINS, span_us=WINDOW_US, size=DAVIS346)
    bench.peer("python", Path(__file__).with_name("tonic_voxels.py"), given, made)
    with np.load(made) as result:
        return result["grid"], float(result["seconds"])


def measure(bench: Bench, rate: float) -> Iterator[tuple[str, str]]:
    events = window_at(rate)
    expected, tonic_s = tonic(bench, events) if bench.peers else (None, float("nan"))

    def speed(seconds: float) -> str:
        return f"{len(events) / seconds / 1e6:.3g}"

    slow = deserialisers(events)
    for name, wire in WIRES.items():
        form = FORMATS.get(wire, FORMATS["libcaer"])
        cuts = events["t_us"].searchsorted(range(form.packet_us, WINDOW_US, form.packet_us))
        given = form.events_type, [message(wire, part) for part in np.split(events, cuts)]
        if expected is not None:
            np.testing.assert_allclose(voxel_grid(*given), expected, atol=1e-3)
        own_s = seconds_of(partial(voxel_grid, *given))
        # No other library here reads the packets, so tonic is lent our decoder for them.
        read_s = min(slow.values()) if wire == "dvs" else seconds_of(partial(decode, *given))
        yield name, f"{speed(own_s)} ({(read_s + tonic_s) / own_s:.1f}x)"
    yield "tonic's voxel grid alone", speed(tonic_s)
    for name, seconds in slow.items():
        yield f"`EventArray` by {name}, then tonic", speed(seconds + tonic_s)
    for name, seconds in accumulator(events).items():
        yield f"dv-processing's accumulator, {name}", speed(seconds)


def report(bench: Bench) -> None:
    bench.work.mkdir(parents=True, exist_ok=True)
    keep_to_one_core()
    columns = [dict(measure(bench, rate)) for rate in RATES]
    head = "M events/s, one core", *(f"At {rate} M/s" for rate in RATES)
    print_table(
        "Decoding", head, ([name, *(column[name] for column in columns)] for name in columns[0])
    )
