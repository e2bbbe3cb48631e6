"""Runs the pick loop, which scans along an arc, asks for grasps, picks, checks and repeats."""

from collections.abc import Mapping
from dataclasses import dataclass

from evseg_ros.arrays import Array
from evseg_ros.picking.answers import Answer, Offer
from evseg_ros.picking.interfaces import Arm, Gripper, MotionError, Perceiver
from evseg_ros.picking.paths import scan_path


@dataclass(frozen=True)
class Station:
    """The robot and the places that the loop uses.

    `overview` is the camera's pose that shows the whole bin, and `drop` is the pose at which a tool
    lets go. `heights_m` has the camera's height above the bin's floor at `overview`, and then its
    height for a close-up.
    """

    arm: Arm
    grippers: Mapping[str, Gripper]
    overview: Array
    drop: Array
    heights_m: tuple[float, float] = 0.55, 0.4


def empty_bin(perceiver: Perceiver, station: Station, patience: int = 20) -> Answer:
    """Picks until it can do no more, and returns the last answer.

    It gives up after `patience` scans in a row without a successful pick.
    """
    advice, taken, scans_without_pick = None, None, 0
    while True:
        path = scan_path(station.overview, station.heights_m, advice)
        # The way to the start would give the map poor views, so it is left out.
        station.arm.scan(path[:1])
        perceiver.start_scan()
        station.arm.scan(path)
        if taken and perceiver.is_gone(taken.id) is False:
            perceiver.report_failure(taken.id)
        elif taken:
            scans_without_pick = 0
        answer, taken, scans_without_pick = perceiver.ask(), None, scans_without_pick + 1
        if scans_without_pick > patience or not (answer.offers or answer.advice):
            return answer
        advice = answer.advice
        for offer in answer.offers:
            is_held = pick(offer, station)
            if is_held:
                taken = offer
            else:
                perceiver.report_failure(offer.id)
            if is_held is not None:
                break


def pick(offer: Offer, station: Station) -> bool | None:
    """Carries out the offer, and says whether the tool carried something to the drop.

    It returns None if the grasp is out of the arm's reach.
    """
    arm, tool, gripper = station.arm, offer.tool, station.grippers[offer.tool]
    if not arm.move_to(offer.pregrasp, tool):
        return None
    gripper.open(offer.opening)
    if not arm.move_straight(offer.pose, tool):
        return None
    gripper.close()
    if not arm.move_straight(offer.pregrasp, tool):
        raise MotionError("the arm cannot go back the way that it came in")
    if gripper.is_holding() and not arm.move_to(station.drop, tool):
        raise MotionError("the arm finds no way to the drop")
    is_held = gripper.is_holding()
    gripper.open(offer.opening)
    return is_held
