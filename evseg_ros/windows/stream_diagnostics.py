"""Finds the problems of a stream from its synchroniser's counters."""

from dataclasses import asdict, astuple

from evseg_ros.health import Health, Problem
from evseg_ros.sensor.drivers import NO_TOPIC
from evseg_ros.settings import InputSettings
from evseg_ros.windows.counters import Counters
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import WINDOW_US

# This is a DAVIS346's peak event rate, divided by its number of pixels.
_PEAK_PIXEL_HZ = 12e6 / (346 * 260)
_HIGH_LOAD = 0.5
# A frame at the very start or end of a stream can be dropped or lost by chance.
_FRAMES_TOLERATED = 2
_EVENTS_TOLERATED = 0.01
_ENABLE_FRAMES_ADVICE = (
    "turn frames on (libcaer_driver: aps_enabled, as in config/libcaer_driver.yaml), "
    "or set frames_topic"
)
_LARGE_MESSAGES_ADVICE = "with Fast DDS, start the driver with config/fastdds.xml"


def check_stream(
    synchronizer: Synchronizer, earlier: Counters, seconds: float, *, wants_frames: bool = True
) -> Health:
    """Returns the stream's figures and problems.

    The counts are totals. The rates and problems cover the `seconds` since the `earlier` counters.
    """
    now, seconds = synchronizer.counters, max(seconds, 1e-3)
    new = Counters(*(a - b for a, b in zip(astuple(now), astuple(earlier), strict=True)))
    width, height = synchronizer.size or (1, 1)
    load = new.events / seconds / (_PEAK_PIXEL_HZ * width * height)
    skew_s = _scaled(synchronizer.frame_skew_us, 1e-6)
    values = asdict(now) | {
        "sensor": str(synchronizer.size or "unknown"),
        "event_rate_hz": round(new.events / seconds),
        "event_load": round(load, 3),
        "frame_rate_hz": round(new.frames / seconds, 1),
        "window_rate_hz": round(new.windows / seconds, 1),
        "clock_offset_s": _scaled(synchronizer.clock.sensor_offset_ns, 1e-9),
        "clock_drift_ppm": _scaled(synchronizer.clock.drift_ppm, 1, digits=1),
        "frame_skew_s": skew_s,
    }
    findings = {
        "no frames": (
            wants_frames and new.events and not new.frames,
            f"no frames, so only what moves can be seen: {_ENABLE_FRAMES_ADVICE}",
        ),
        "frames dropped": (
            new.frames_dropped > _FRAMES_TOLERATED,
            f"{new.frames_dropped} of {new.frames} frames do not fit the events and are not used; "
            f"their stamps are off by {skew_s} s: both must come from one camera and its clock "
            "(libcaer_driver needs 1.5.4 or later)",
        ),
        "frames lost": (
            new.frames_lost > _FRAMES_TOLERATED,
            f"{new.frames_lost} frames were lost on the way: publish them reliably, or, "
            f"{_LARGE_MESSAGES_ADVICE}",
        ),
        "packets lost": (
            new.packets_lost,
            f"{new.packets_lost} event packets were lost on the way: free some CPU, or, "
            f"{_LARGE_MESSAGES_ADVICE}",
        ),
        "events dropped": (
            new.events_dropped > _EVENTS_TOLERATED * new.events,
            f"{new.events_dropped:,} of {new.events:,} events were late, too many, or off the "
            "sensor or its clock: check that one driver alone publishes them",
        ),
        "clock": (
            new.clock_jumps,
            "the sensor's clock jumped, so objects got new ids: expected only when a driver "
            "starts or a bag loops",
        ),
        "load": (
            load > _HIGH_LOAD,
            f"{new.events / seconds / 1e6:.1f} M events/s is near the sensor's limit: look for "
            "a flickering lamp, or raise the camera's contrast thresholds",
        ),
    }
    problems = [Problem(kind, text) for kind, (holds, text) in findings.items() if holds]
    return Health(problems, values)


def check_whole_stream(synchronizer: Synchronizer, settings: InputSettings) -> Health:
    """Checks a whole recording, with rates measured on the recording's own clock."""
    seconds = synchronizer.counters.windows * WINDOW_US / 1e6
    wants_frames = settings.frames_topic != NO_TOPIC
    return check_stream(synchronizer, Counters(), seconds, wants_frames=wants_frames)


def _scaled(value: float | None, factor: float, digits: int = 4) -> float | str:
    return "unknown" if value is None else round(value * factor, digits)
