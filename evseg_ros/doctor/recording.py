"""Checks a recording by reading it as `evseg run` would, but without running the networks."""

from pathlib import Path

from evseg_ros.errors import EvsegError
from evseg_ros.health import Health, Problem
from evseg_ros.pipeline import GraspStage, Result
from evseg_ros.sensor.recordings import for_recording, read_recording
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings
from evseg_ros.windows.stream_diagnostics import check_whole_stream
from evseg_ros.windows.synchronizer import Synchronizer

# Calibration and TF need be good for only this share of the windows, because TF may start a little
# after the camera and end a little before it.
_MIN_GOOD_SHARE = 0.8


def check_recording(path: Path, settings: Settings) -> Health:
    rig = Rig(for_recording(settings, path).events_topic)
    synchronizer, failure = Synchronizer(settings), Health([], {})
    items = read_recording(
        path, settings, lambda text: failure.problems.append(Problem(text, text))
    )
    checked, good, rig_health = 0, 0, Health([], {})
    try:
        grasping = GraspStage(settings, rig)
        for window in synchronizer.cut(rig.sift(items)):
            for _ in grasping.push(Result.empty(window)):
                checked, good = checked + 1, good + (not grasping.health.problems)
                if grasping.health.problems:
                    rig_health = grasping.health
        if not checked:
            list(grasping.finish())
            rig_health = grasping.health
        failure.problems.extend(grasping.mount_problems)
    except EvsegError as error:
        failure.problems.append(Problem("unreadable", str(error), is_fatal=True))
    if not synchronizer.counters.windows:
        nothing = Problem("empty", f"{path}: no events or frames fit the sensor", is_fatal=True)
        return Health(failure.problems or [nothing], {})
    if good > _MIN_GOOD_SHARE * checked:
        rig_health = Health([], {"calibration": "ok", "tf": "ok"})
    return failure | check_whole_stream(synchronizer, settings) | rig_health
