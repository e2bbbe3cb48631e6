"""Decides when a planner's request can be answered, and from which result. It needs no ROS."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from evseg_ros.errors import EvsegError
from evseg_ros.nodes.requests import ASK, FAILED, IS_GONE, START_SCAN, Request
from evseg_ros.picking.answers import Answer, State
from evseg_ros.picking.picker import Picker
from evseg_ros.pipeline import GraspStage, Result
from evseg_ros.settings import Settings

# A request waits this long in ROS time. A simulated clock may be slow or stopped, so the real
# clock has a limit too.
WAIT_NS, LONGEST_WAIT_S = 2 * 10**9, 10.0
MAX_WAITING = 32

# A result that is older than this, by the real clock, means that the windows have stopped.
_MAX_RESULT_AGE_S = 0.5
_INACTIVE = "the inference node is not active"
_NO_WINDOWS = "no windows come from the camera: /diagnostics says why"


class Reply(NamedTuple):
    """The reply to one request.

    An `answer` comes from the window whose stamp is `stamp_ns`. Other replies have only `values`.
    """

    values: dict[str, Any]
    answer: Answer | None = None
    stamp_ns: int = 0


class _StampedResult(NamedTuple):
    result: Result
    stamp_ns: int
    at_s: float


class _WaitingRequest(NamedTuple):
    request: Request
    respond: Callable[[Reply], None]
    asked_ns: int
    at_s: float


class RequestQueue:
    """The requests that wait for a result that shows the scene after they were made.

    The node's threads call `activate`, `deactivate` and `note`. The planner server's thread calls
    the other methods.
    """

    def __init__(self, settings: Settings, now_ns: Callable[[], int]) -> None:
        self._settings, self._now_ns = settings, now_ns
        # The picker outlives an activation, so that an offer's id never comes to mean another
        # grasp.
        self._picker = Picker(settings)
        self._waiting: list[_WaitingRequest] = []
        self._grasping: GraspStage | None = None
        self._newest: _StampedResult | None = None
        # This holds the grasp stage in which a scan was last started, and that scan's number.
        self._scan: tuple[GraspStage | None, int] = None, 0

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def activate(self, grasping: GraspStage) -> None:
        self._grasping = grasping

    def deactivate(self) -> None:
        self._grasping = self._newest = None

    def note(self, result: Result, stamp_ns: int) -> None:
        self._newest = _StampedResult(result, stamp_ns, time.monotonic())

    def take(self, request: Request, respond: Callable[[Reply], None]) -> None:
        """Accepts a request. `respond` is called once, either now or from a later `serve_next`."""
        if request.verb not in (ASK, IS_GONE):
            respond(self._carry_out(request))
        elif len(self._waiting) < MAX_WAITING:
            self._waiting.append(
                _WaitingRequest(request, respond, self._now_ns(), time.monotonic())
            )
        else:
            respond(self._no_result(request, f"{MAX_WAITING} requests are waiting already"))

    def serve_next(self) -> bool:
        """Answers the first request that need wait no longer, and says whether there was one."""
        for index, waiting in enumerate(self._waiting):
            try:
                reply = self._reply_to(waiting)
            except EvsegError as error:
                reply = Reply({"error": str(error)})
            if reply:
                self._waiting.pop(index).respond(reply)
                return True
        return False

    def _carry_out(self, request: Request) -> Reply:
        try:
            if request.verb == FAILED:
                self._picker.report_failure(request.offer_id)
            elif not (grasping := self._grasping):
                raise EvsegError(_INACTIVE)
            elif request.verb == START_SCAN:
                self._scan = grasping, grasping.start_scan()
            elif not _is_recent(self._newest):
                raise EvsegError(_NO_WINDOWS)
            else:
                return Reply({"frame": self._settings.target_frame, "tools": self._settings.tools})
        except EvsegError as error:
            return Reply({"error": str(error)})
        return Reply({})

    def _reply_to(self, waiting: _WaitingRequest) -> Reply | None:
        request, newest = waiting.request, self._newest
        if not self._grasping:
            return self._no_result(request, _INACTIVE)
        is_overdue = (
            self._now_ns() - waiting.asked_ns > WAIT_NS
            or time.monotonic() - waiting.at_s > LONGEST_WAIT_S
        )
        outdated = self._why_outdated(newest, waiting) if newest else _NO_WINDOWS
        if outdated or not newest:
            return self._no_result(request, outdated) if is_overdue else None
        if not (newest.result.situation.is_settled or is_overdue):
            return None
        if request.verb == IS_GONE:
            return Reply({"is_gone": self._picker.is_gone(request.offer_id, newest.result)})
        answer = self._picker.answer(newest.result, request.object_id, request.class_name)
        return Reply({}, answer, newest.stamp_ns)

    def _why_outdated(self, stamped: _StampedResult, waiting: _WaitingRequest) -> str:
        """Says why this result may show the scene from before the request, or returns ""."""
        if stamped.at_s < waiting.at_s or not _is_recent(stamped):
            return _NO_WINDOWS
        seen_ns = stamped.stamp_ns - round(1e9 * self._settings.time_offset)
        if seen_ns < waiting.asked_ns:
            behind_s = (self._now_ns() - seen_ns) / 1e9
            return f"the windows are {behind_s:.1f} s old: check use_sim_time and the clocks"
        if self._scan[0] is self._grasping and stamped.result.situation.scan < self._scan[1]:
            return "no window has come since the scan was started"
        return ""

    def _no_result(self, request: Request, reason: str) -> Reply:
        if request.verb == IS_GONE:
            return Reply({"is_gone": None, "reason": reason})
        return Reply({}, Answer(State.FAULT, reason), self._now_ns())


def _is_recent(stamped: _StampedResult | None) -> bool:
    return stamped is not None and time.monotonic() - stamped.at_s < _MAX_RESULT_AGE_S
