"""Holds prompts until the windows that they are about."""

import threading

from evseg_ros.errors import EvsegError
from evseg_ros.tracking.prompts import PROMPT_REACH_US, Prompt
from evseg_ros.windows.window import WINDOW_US

MAX_WAITING_PROMPTS = 100


class PromptQueue:
    def __init__(self) -> None:
        self._prompts: list[Prompt] = []
        self._lock = threading.Lock()

    def put(self, prompt: Prompt) -> None:
        with self._lock:
            if len(self._prompts) >= MAX_WAITING_PROMPTS:
                raise EvsegError(f"{MAX_WAITING_PROMPTS} prompts are already waiting for a window")
            self._prompts.append(prompt)

    def take_due(self, window_end_us: int) -> tuple[list[Prompt], list[str]]:
        """Returns the prompts that are due, in order of arrival, and why any were refused."""
        due, refusals = [], []
        with self._lock:
            waiting, self._prompts = self._prompts, []
            for prompt in waiting:
                ahead_us = 0 if prompt.stamp_us is None else prompt.stamp_us - window_end_us
                if ahead_us <= WINDOW_US // 2:
                    due.append(prompt)
                elif ahead_us <= PROMPT_REACH_US:
                    self._prompts.append(prompt)
                else:
                    refusals.append(f"its stamp is {ahead_us / 1e6:.0f} s ahead of the camera")
        return due, refusals
