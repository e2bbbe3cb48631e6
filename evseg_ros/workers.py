"""Spreads work over the cores."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice, starmap
from multiprocessing import active_children, get_context
from typing import Any, TypeVar

from evseg_ros.errors import EvsegError

_Task = TypeVar("_Task")
_Done = TypeVar("_Done")
_AHEAD = 3
_BACKGROUND_NICENESS = 5


def cores() -> int:
    """That this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def background_worker() -> ThreadPoolExecutor:
    """Returns one thread that gives way to the others on its core."""

    def give_way() -> None:
        # Only Linux gives each thread a priority of its own.
        if sys.platform == "linux":
            thread = threading.get_native_id()
            niceness = os.getpriority(os.PRIO_PROCESS, thread) + _BACKGROUND_NICENESS
            os.setpriority(os.PRIO_PROCESS, thread, niceness)

    return ThreadPoolExecutor(1, "evseg_background", give_way)


def mapped_ahead(work: Callable[[_Task], _Done], tasks: Iterable[_Task]) -> Iterator[_Done]:
    """As `map`, with `work` in one other thread and a few tasks ahead.

    If `tasks` fails, those before the failure are still given. `Executor.map` would read all first.
    """
    pending: deque[Future[_Done]] = deque()
    upcoming, failure = iter(tasks), None
    with ThreadPoolExecutor(1) as pool:
        while True:
            try:
                pending.extend(
                    pool.submit(work, t) for t in islice(upcoming, _AHEAD - len(pending))
                )
            except EvsegError as error:
                failure = error
            if not pending:
                break
            yield pending.popleft().result()
    if failure:
        raise failure


def spread(
    work: Callable[..., _Done], tasks: Sequence[tuple[Any, ...]], workers: int
) -> Iterator[_Done]:
    """What `work` gives for each task's arguments, in order."""
    if workers <= 1:
        yield from starmap(work, tasks)
        return
    # Ctrl-C is for this process to handle. A fork would copy the runtimes' threads' locks.
    ignore = signal.SIGINT, signal.SIG_IGN
    pool = ProcessPoolExecutor(workers, get_context("spawn"), signal.signal, ignore)
    try:
        yield from pool.map(work, *zip(*tasks, strict=True))
    except BrokenProcessPool as error:
        raise EvsegError("a worker was killed, perhaps for memory: use fewer --workers") from error
    except BaseException:
        for child in active_children():
            child.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
