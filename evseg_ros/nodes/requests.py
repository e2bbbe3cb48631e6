"""Defines a planner's requests, and parses them from text."""

import re
from typing import NamedTuple

from evseg_ros.errors import EvsegError

ASK, START_SCAN, FAILED, IS_GONE, STATUS = "ask", "start_scan", "failed", "is_gone", "status"
MAX_TEXT = 200

_USAGE = "send ask, ask ID, ask CLASS, start_scan, failed OFFER, is_gone OFFER or status"
_TARGET = re.compile(r"(?P<id>[0-9]+)?(?:(?:^| +)class +(?P<name>.+))?")


class Request(NamedTuple):
    verb: str
    offer_id: str = ""
    object_id: int = 0
    class_name: str = ""


def parse_request(text: str) -> Request:
    if len(text) > MAX_TEXT or not text.strip().isprintable():
        raise EvsegError(f"a request must be one line of up to {MAX_TEXT} characters")
    verb, _, rest = (part.strip() for part in text.strip().partition(" "))
    if verb == ASK:
        # The word `class` is needed only before a name that could be taken for an id.
        if not (target := _TARGET.fullmatch(rest)):
            return Request(ASK, class_name=rest)
        if target["id"] and not int(target["id"]):
            raise EvsegError("0 is the background's id: leave the id out to ask for any object")
        return Request(ASK, object_id=int(target["id"] or 0), class_name=target["name"] or "")
    if verb in ((FAILED, IS_GONE) if rest else (START_SCAN, STATUS)):
        return Request(verb, offer_id=rest)
    raise EvsegError(f"{text!r} is not a request: {_USAGE}")
