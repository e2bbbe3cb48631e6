"""Finds objects that moved for a part of the scan, as one does that rolls and comes to rest.

Stereo gives such an object wrong heights, which explain most of its motion. The velocity that is
left is too low for `motion.py` to call it moving, but it may still be far beyond its uncertainty.
Also, in some keyframe the object's edges match better at a common shift than where their heights
put them. An object that is merely hidden in a keyframe matches at no shift.
"""

from dataclasses import dataclass

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.measurement import Measurement
from evseg_ros.mapping.motion import EdgeMotion
from evseg_ros.mapping.stereo import Matcher


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated bins, and on scans of blocks that slide."""

    # An object is judged by at least and at most this many of its edges.
    min_edges: int = 12
    max_edges: int = 40
    # A keyframe counts if it has this share of those edges in its picture.
    min_seen_share: float = 0.8
    # Shifts of up to this size are tried, in this many of the keyframes that match worst.
    max_shift_px: int = 20
    keyframes: int = 2
    # A shift must lower the mean cost by this much. Few objects in settled bins gain that much.
    min_cost_gain: float = 0.35
    # An object drifts if it seems to move at this speed, and this many standard deviations from
    # rest. A shift then needs to gain only this much.
    drift_m_s: float = 0.0025
    drift_sigmas: float = 2.5
    drift_cost_gain: float = 0.2
    # A drift of this many standard deviations needs no gain, but only a keyframe with this mean
    # cost. A still object can seem to drift as much, but it then matches well in every keyframe.
    sure_drift_sigmas: float = 5
    sure_drift_cost: float = 0.35


TUNING = Tuning()
_STEPS_PX = np.arange(-TUNING.max_shift_px, TUNING.max_shift_px + 1, dtype=np.float32)
_SHIFTS_PX = np.reshape(np.meshgrid(_STEPS_PX, _STEPS_PX), (2, 1, -1))


def displaced_objects(measurement: Measurement, owners: Array, motion: EdgeMotion) -> set[int]:
    """Returns the ids of the objects that moved. `owners` has each edge's object, or 0."""
    clear_owners = owners * ~measurement.edges.is_faint
    counts = np.bincount(clear_owners)
    object_ids = (np.flatnonzero(counts[1:] >= TUNING.min_edges) + 1).tolist()
    if not (measurement.matches and object_ids):
        return set()
    matcher = measurement.matches.matcher
    edge_costs, is_seen = _costs_at_heights(matcher, measurement.matches.inverse_drops)
    displaced = set()
    for object_id in object_ids:
        own = np.flatnonzero(clear_owners == object_id)
        own = own[:: len(own) // TUNING.max_edges + 1]
        seen = is_seen[:, own].sum(axis=1)
        costs = (edge_costs[:, own] * is_seen[:, own]).sum(axis=1) / np.maximum(seen, 1)
        costs *= seen >= TUNING.min_seen_share * len(own)
        velocity = motion.velocity((owners == object_id) & measurement.is_measured)
        sigmas = velocity.sigmas_from_rest if velocity.speed_m_s > TUNING.drift_m_s else 0
        min_gain = TUNING.drift_cost_gain if sigmas > TUNING.drift_sigmas else TUNING.min_cost_gain
        surely_drifts = sigmas > TUNING.sure_drift_sigmas and costs.max() > TUNING.sure_drift_cost
        if surely_drifts or any(
            costs[index] - _best_shifted_cost(matcher, index, own) > min_gain
            for index in np.argsort(-costs)[: TUNING.keyframes].tolist()
            if costs[index] > min_gain
        ):
            displaced.add(object_id)
    return displaced


def _costs_at_heights(matcher: Matcher, inverse_drops: Array) -> tuple[Array, Array]:
    """Returns the edges' (K, N) costs where their heights put them, and marks those in view."""
    offsets, costs, is_seen = matcher.parallax.offsets(inverse_drops), [], []
    for index, descriptor in enumerate(matcher.descriptors):
        u, v = matcher.parallax.places(index, offsets)
        residuals, is_in_picture = matcher.templates.compare(descriptor, u[:, None], v[:, None])
        costs.append(residuals[:, 0] ** 2)
        is_seen.append(is_in_picture[:, 0])
    return np.array(costs), np.array(is_seen, np.float32)


def _best_shifted_cost(matcher: Matcher, index: int, own: Array) -> float:
    """Returns the least mean cost that these edges have in one picture, if they shift together."""
    u, v = matcher.parallax.pixels[:2, own, None] + _SHIFTS_PX
    templates = matcher.templates.repeated(u.shape[1], own)
    residuals, is_seen = templates.compare(matcher.descriptors[index], u, v)
    return float(np.where(is_seen, residuals**2, 1).mean(axis=0).min())
