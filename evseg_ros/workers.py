"""Spreads work over the cores."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice, starmap
from multiprocessing import active_children, get_context
from typing import Any, TypeVar

from evseg_ros.errors import EvsegError

_Done = TypeVar("_Done")
_AHEAD = 3
# Masks wait for the detector, so it gives way only to the windows themselves.
DETECTOR_NICENESS, _SLOW_WORK_NICENESS = 5, 10


def cores() -> int:
    """That this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def background_worker(niceness: int = _SLOW_WORK_NICENESS) -> ThreadPoolExecutor:
    """Returns one thread that gives way to the others on its core."""

    def give_way() -> None:
        # Only Linux gives each thread a priority of its own.
        if sys.platform == "linux":
            thread = threading.get_native_id()
            own = os.getpriority(os.PRIO_PROCESS, thread)
            os.setpriority(os.PRIO_PROCESS, thread, own + niceness)

    return ThreadPoolExecutor(1, "evseg_background", give_way)


def prefetched(items: Generator[_Done, None, None]) -> Iterator[_Done]:
    """Gives the same items, which one other thread makes a few ahead."""
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(list, islice(items, 1)) for _ in range(_AHEAD))
        try:
            while upcoming := pending.popleft().result():
                pending.append(pool.submit(list, islice(items, 1)))
                yield from upcoming
        finally:
            for future in pending:
                future.cancel()
            # A bag's database may be closed only by the thread that opened it.
            pool.submit(items.close)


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
