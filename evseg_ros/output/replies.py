"""Converts an answer for a planner to JSON and to messages, and reads the JSON back."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.picking.answers import Answer, Offer, ScanAdvice, State
from evseg_ros.sensor.definitions import Fields, pose_fields
from evseg_ros.sensor.poses import matrix_of, quaternion_of


def answer_to_json(answer: Answer) -> dict[str, Any]:
    advice = answer.advice and {
        "target": answer.advice.target.tolist(),
        "direction": answer.advice.direction.tolist(),
        "is_close_up": bool(answer.advice.is_close_up),
    }
    offers = [asdict(offer) | {"pose": pose_to_json(offer.pose)} for offer in answer.offers]
    state = answer.state.value
    return {"state": state, "reason": answer.reason, "advice": advice, "offers": offers}


def answer_from_json(reply: Mapping[str, Any]) -> Answer:
    offers = (Offer(**offer | {"pose": pose_from_json(offer["pose"])}) for offer in reply["offers"])
    if advice := reply["advice"]:
        vectors = np.array(advice["target"]), np.array(advice["direction"])
        advice = ScanAdvice(*vectors, advice["is_close_up"])
    return Answer(State(reply["state"]), reply["reason"], tuple(offers), advice)


def pose_to_json(matrix: Array) -> list[float]:
    """Returns the position's x, y and z, followed by the orientation's x, y, z and w."""
    return [*matrix[:3, 3].tolist(), *quaternion_of(matrix)]


def pose_from_json(numbers: Sequence[float]) -> Array:
    return matrix_of(numbers[:3], numbers[3:])


def offers_message(head: Fields, offers: Sequence[Offer]) -> Fields:
    detections = []
    for offer in offers:
        link = pose_fields(offer.pose[:3, 3], quaternion_of(offer.pose))
        hypothesis = {"class_id": offer.tool, "score": offer.score}
        size = {"x": offer.opening, "y": offer.width, "z": offer.approach_m}
        detections.append(
            {
                "header": head,
                "id": offer.id,
                "results": [{"hypothesis": hypothesis, "pose": {"pose": link}}],
                "bbox": {"center": link, "size": size},
            }
        )
    return {"header": head, "detections": detections}


def advice_message(head: Fields, advice: ScanAdvice) -> Fields:
    half_yaw = np.arctan2(advice.direction[1], advice.direction[0]) / 2
    orientation = 0, 0, np.sin(half_yaw), np.cos(half_yaw)
    return {"header": head, "pose": pose_fields(advice.target, orientation)}
