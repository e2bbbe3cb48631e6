"""Films labelled photos in motion, and measures how soon changes are noticed and ids kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from cases.clips import Clip, window_ends_us
from cases.swaying_still import Sway, SwayingStill
from evseg_ros.arrays import Array
from evseg_ros.inference.detector import Detector
from evseg_ros.inference.empty_scene import EmptySceneGate
from evseg_ros.inference.inputs import InputEncoder
from evseg_ros.offline.evaluation.cases import Truth
from evseg_ros.offline.evaluation.photos import Condition, labels_on_sensor, light_of_picture
from evseg_ros.offline.simulation.datasets.pictures import Picture
from evseg_ros.offline.simulation.sensor.davis import DARK, DavisSettings
from evseg_ros.resources import SEGNET_MODEL, chosen_file
from evseg_ros.settings import Settings
from evseg_ros.tracking.drawing import draw_instances
from evseg_ros.tracking.templates import MaskTemplate, masks_of_logits
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import WINDOW_US
from matching import matching_id

CLIP_WINDOWS = 80
# Overlap F leaves out the first second. Objects also come and go then, and the arm brakes.
SETTLED_WINDOWS = 40
_BRAKING_WINDOWS, _RESTING_WINDOWS = 8, 400
# This is 0.5 m/s at 0.6 m from a DAVIS346 with the usual lens.
_OWN_SPEED_PX = 6.4
# The object that is copied to move, come or go is the one whose area is nearest to this.
_MOVER_AREA_PX = 2000
_LIT = Condition(DavisSettings(), speed_px=5)
_EVENTS = replace(_LIT, frame_interval_us=None)


@dataclass(frozen=True)
class Scenario:
    """A way to film a photo. `action` is what one object or the camera does besides swaying."""

    condition: Condition
    action: str = ""


SCENARIOS = {
    "sharp": Scenario(_LIT),
    "blurred": Scenario(replace(_LIT, frame_interval_us=125_000, exposure_us=104_000)),
    "25 Hz": Scenario(replace(_LIT, frame_interval_us=40_000, exposure_us=20_000)),
    "dark": Scenario(replace(_LIT, sensor=DARK)),
    "events": Scenario(_EVENTS),
    "mover": Scenario(replace(_LIT, speed_px=1), "moves"),
    "descent": Scenario(replace(_LIT, speed_px=1), "descends"),
    "enters": Scenario(replace(_LIT, speed_px=3), "enters"),
    "taken": Scenario(replace(_LIT, speed_px=3), "is taken"),
    "brakes": Scenario(_EVENTS, "brakes"),
}


def sway_clip(picture: Picture, scenario: Scenario, rng: Generator) -> Clip:
    instances, valid = labels_on_sensor(picture)
    sway, windows = Sway.draw(rng, scenario.condition.speed_px), CLIP_WINDOWS
    still = SwayingStill(light_of_picture(picture), instances.astype(np.uint16), sway)
    areas = np.bincount(instances.ravel(), minlength=2)[1:]
    mover = int(np.abs(np.log((areas + 1) / _MOVER_AREA_PX)).argmin()) + 1
    change_us = (SETTLED_WINDOWS + 0.5) * WINDOW_US
    if scenario.action == "moves":
        still = replace(still, mover=mover, mover_sway=Sway.draw(rng, _OWN_SPEED_PX))
    elif scenario.action == "descends":
        still = replace(still, zoom_per_s=1.4)
    elif scenario.action == "enters":
        still = replace(still, mover=mover, present_us=(change_us, np.inf))
    elif scenario.action == "is taken":
        still = replace(still, mover=mover, present_us=(-np.inf, change_us))
    elif scenario.action == "brakes":
        turns = np.cumsum([SETTLED_WINDOWS, _BRAKING_WINDOWS, _RESTING_WINDOWS, _BRAKING_WINDOWS])
        still = replace(still, times_us=tuple(turns * WINDOW_US), speed_shares=(1, 0, 0, 1))
        windows += _RESTING_WINDOWS
    items = list(scenario.condition.film(still, rng, windows * WINDOW_US))
    truths = []
    for end_us in window_ends_us(windows):
        labels = still.labels(end_us)
        # The copied object has the highest id, and its label is valid wherever it goes.
        is_valid = (still.moved(valid.view(np.uint8), end_us) > 0) | (labels > instances.max())
        truths.append(Truth(end_us, labels, is_valid))
    return Clip(items, truths)


def masks_of_every_window(clip: Clip, settings: Settings) -> list[Array]:
    """Runs the detector on every window, with no tracking, so the masks' ids mean nothing."""
    detector = Detector(chosen_file(settings.model, SEGNET_MODEL), settings)
    gate = EmptySceneGate(settings)
    encoder, masks = InputEncoder(detector.model.input_size), []
    for window in Synchronizer(settings).cut(clip.items):
        detection = detector.detect(encoder.encode(window), settings.score_threshold)
        found = masks_of_logits(gate.admit(detection.candidates).logits)
        templates = dict(enumerate(map(MaskTemplate.of, found), start=1))
        masks.append(draw_instances(templates, window.size, settings.min_area_px)[0])
    return masks


def windows_to_notice(clip: Clip, masks: Sequence[Array]) -> int | None:
    """Counts the windows until the object that came has a mask, or the one that went has none.

    The first window that shows the change is window 1. None means that the object had no mask
    before it went, or never got one after it came.
    """
    truths = [truth.labels for truth in clip.truths]
    before, after = truths[SETTLED_WINDOWS - 1 : SETTLED_WINDOWS + 1]
    changed = max(before.max(), after.max())
    later = range(SETTLED_WINDOWS, len(masks))
    if changed in after:
        is_noticed = [matching_id(truths[index] == changed, masks[index]) != 0 for index in later]
        return is_noticed.index(True) + 1 if any(is_noticed) else None
    if not (old_id := matching_id(before == changed, masks[SETTLED_WINDOWS - 1])):
        return None
    return [*(old_id in masks[index] for index in later), False].index(False) + 1


def held_through_rest(clip: Clip, masks: Sequence[Array]) -> tuple[int, int]:
    """Counts the objects that had a mask as the arm began to brake, and those that kept their id.

    An object has kept its id if that id was reported in every later window that showed the object.
    """
    truths = [truth.labels for truth in clip.truths]
    truth, found = truths[SETTLED_WINDOWS - 1], masks[SETTLED_WINDOWS - 1]
    ids = {
        true_id: matching_id(truth == true_id, found)
        for true_id in np.unique(truth[truth > 0]).tolist()
    }
    later = list(zip(truths, masks, strict=True))[SETTLED_WINDOWS:]
    is_held = [
        all(found_id in labels for true, labels in later if true_id in true)
        for true_id, found_id in ids.items()
        if found_id
    ]
    return len(is_held), sum(is_held)
