"""Gives both nodes their lifecycle and their diagnostics."""

from collections.abc import Callable
from typing import Protocol

from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from evseg_ros.errors import EvsegError
from evseg_ros.health import Health, Problem
from evseg_ros.nodes.diagnostics import Diagnostics
from evseg_ros.nodes.rclpy_internals import refuse_impossible_transitions


class Job(Protocol):
    """The work that a node does. `configure` and `activate` fail by raising `EvsegError`."""

    def configure(self) -> None: ...
    def activate(self) -> None: ...
    def deactivate(self) -> None: ...
    def clean_up(self) -> None: ...
    def health(self) -> dict[str, Health]: ...


class ManagedNode(LifecycleNode):  # type: ignore[misc]
    """A lifecycle node that passes each transition on to its job."""

    def __init__(self, name: str) -> None:
        super().__init__(
            name, namespace="evseg", automatically_declare_parameters_from_overrides=True
        )
        self._state = "unconfigured"
        self._failure: Exception | None = None
        refuse_impossible_transitions(self)

    def set_job(self, job: Job) -> None:
        self._job = job
        Diagnostics(self, self._health)

    def start(self) -> None:
        """Configures and activates the node, and raises the cause if either step fails."""
        for trigger in (self.trigger_configure, self.trigger_activate):
            if trigger() != TransitionCallbackReturn.SUCCESS:
                raise self._failure or EvsegError(f"{self.get_name()} could not start")

    def stop(self) -> None:
        if self._state != "finalized":
            self.trigger_shutdown()

    def on_configure(self, _: LifecycleState) -> TransitionCallbackReturn:
        return self._enter("inactive", self._job.configure)

    def on_activate(self, _: LifecycleState) -> TransitionCallbackReturn:
        return self._enter("active", self._job.activate)

    def on_deactivate(self, _: LifecycleState) -> TransitionCallbackReturn:
        return self._enter("inactive", self._job.deactivate)

    def on_cleanup(self, _: LifecycleState) -> TransitionCallbackReturn:
        return self._enter("unconfigured", self._job.clean_up)

    def on_shutdown(self, _: LifecycleState) -> TransitionCallbackReturn:
        return self._enter("finalized", self._job.deactivate, self._job.clean_up)

    def _enter(self, state: str, *steps: Callable[[], None]) -> TransitionCallbackReturn:
        try:
            for step in steps:
                step()
        except Exception as error:  # rclpy would swallow the error without reporting it.
            self._failure = error
            return TransitionCallbackReturn.FAILURE
        self._state, self._failure = state, None
        return TransitionCallbackReturn.SUCCESS

    def _health(self) -> dict[str, Health]:
        state = Health([], {"state": self._state})
        if self._failure:
            state.problems.append(Problem("failure", str(self._failure), is_fatal=True))
        if self._state == "active":
            parts = self._job.health()
            return parts | {"": state | parts[""]}
        step = {"unconfigured": "configure", "inactive": "activate"}.get(self._state)
        fix = f"`ros2 lifecycle set {self.get_fully_qualified_name()} {step}`"
        text = f"{self._state}, so it publishes nothing: {fix if step else 'launch it again'}"
        return {"": state | Health([Problem(self._state, text)], {})}
