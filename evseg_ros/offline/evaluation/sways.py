"""Films labelled photos in motion, and scores how well masks and ids hold over the whole clip."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.inference.detector import Detector
from evseg_ros.inference.empty_scene import EmptySceneGate
from evseg_ros.inference.inputs import InputEncoder
from evseg_ros.offline.evaluation.metrics import overlap
from evseg_ros.offline.evaluation.photos import Condition, light_on_sensor, on_sensor
from evseg_ros.offline.evaluation.scores import id_switches
from evseg_ros.offline.evaluation.tracking import Clip
from evseg_ros.offline.evaluation.vos import SAME_IOU, matching_id
from evseg_ros.offline.simulation.datasets.pictures import Picture
from evseg_ros.offline.simulation.radiance.sways import Sway, SwayingStill
from evseg_ros.offline.simulation.sensor.davis import DARK, DavisSettings
from evseg_ros.resources import SEGNET_MODEL, chosen_file
from evseg_ros.settings import Settings
from evseg_ros.tracking.drawing import draw_instances
from evseg_ros.tracking.templates import MaskTemplate, masks_of_logits
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import WINDOW_US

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
    """`action` says what one object, or the camera, does besides swaying."""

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


class ClipScore(NamedTuple):
    """`objects` counts the true objects that had a matching mask in any window."""

    overlap_f: float
    id_switches: int
    objects: int


def sway_clip(picture: Picture, scenario: Scenario, rng: Generator) -> Clip:
    instances, valid = on_sensor(picture)
    sway, windows = Sway.draw(rng, scenario.condition.speed_px), CLIP_WINDOWS
    still = SwayingStill(light_on_sensor(picture), instances.astype(np.uint16), sway)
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
    ends_us = range(WINDOW_US, (windows + 1) * WINDOW_US, WINDOW_US)
    truths = [still.labels(end_us) for end_us in ends_us]
    valids = [
        (still.moved(valid.view(np.uint8), end_us) > 0) | (truth > instances.max())
        for end_us, truth in zip(ends_us, truths, strict=True)
    ]
    return Clip(items, truths, valids)


def masks_of_every_window(clip: Clip, settings: Settings) -> list[Array]:
    """Runs the detector on every window, with no tracking. Its ids mean nothing."""
    detector = Detector(chosen_file(settings.model, SEGNET_MODEL), settings)
    presence = EmptySceneGate(settings)
    encoder, masks = InputEncoder(detector.model.input_size), {}
    for window in Synchronizer(settings).cut(clip.items):
        detection = detector.detect(encoder.encode(window), settings.score_threshold)
        found = masks_of_logits(presence.admit(detection.candidates).logits)
        templates = dict(enumerate(map(MaskTemplate.of, found), start=1))
        masks[window.end_us] = draw_instances(templates, window.size, settings.min_area_px)[0]
    return clip.in_order(masks)


def score_clip(clip: Clip, masks: Sequence[Array]) -> ClipScore:
    """An id switches when a true object's matching mask has another id than its last match."""
    scores, matches = [], []
    for index, (truth, found) in enumerate(zip(clip.truths, masks, strict=True)):
        valid = clip.valid[index] if clip.valid else np.s_[:]
        score = overlap(truth[valid], found[valid])
        matches.append({k: v for k, v in score.matches.items() if score.found_ious[v] > SAME_IOU})
        scores.append(score.f)
    objects = len({true_id for found in matches for true_id in found})
    return ClipScore(float(np.mean(scores[SETTLED_WINDOWS:])), sum(id_switches(matches)), objects)


def windows_to_notice(clip: Clip, masks: Sequence[Array]) -> int | None:
    """Counts the windows until the object that came has a mask, or the one that went has none.

    The first window that shows the change is window 1. None means that the object had no mask
    before it went, or never got one after it came.
    """
    before, after = clip.truths[SETTLED_WINDOWS - 1 : SETTLED_WINDOWS + 1]
    changed = max(before.max(), after.max())
    later = range(SETTLED_WINDOWS, len(masks))
    if changed in after:
        is_noticed = [matching_id(clip.truths[at] == changed, masks[at]) != 0 for at in later]
        return is_noticed.index(True) + 1 if any(is_noticed) else None
    if not (old_id := matching_id(before == changed, masks[SETTLED_WINDOWS - 1])):
        return None
    return [*(old_id in masks[at] for at in later), False].index(False) + 1


def held_through_rest(clip: Clip, masks: Sequence[Array]) -> tuple[int, int]:
    """Counts the objects that had a mask as the arm began to brake, and those of them whose id
    was then reported in every window in which they were in view.
    """
    truth, found = clip.truths[SETTLED_WINDOWS - 1], masks[SETTLED_WINDOWS - 1]
    ids = {n: matching_id(truth == n, found) for n in np.unique(truth[truth > 0]).tolist()}
    later = list(zip(clip.truths, masks, strict=True))[SETTLED_WINDOWS:]
    is_held = [
        all(found_id in labels for true, labels in later if true_id in true)
        for true_id, found_id in ids.items()
        if found_id
    ]
    return len(is_held), sum(is_held)
