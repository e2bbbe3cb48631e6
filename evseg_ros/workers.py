"""Runs work in background threads and in other processes."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice, starmap
from multiprocessing import active_children, get_context
from typing import Any, TypeVar

from evseg_ros.errors import EvsegError

_Item = TypeVar("_Item")
_PREFETCHED_ITEMS = 3
# Masks wait for the detector, so only the thread that processes windows has a higher priority.
DETECTOR_NICENESS, _SLOW_WORK_NICENESS = 5, 10


def cores() -> int:
    """Returns the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def background_worker(niceness: int = _SLOW_WORK_NICENESS) -> ThreadPoolExecutor:
    """Returns a pool of one thread, whose priority is lowered by `niceness`."""

    def lower_priority() -> None:
        # Only Linux gives each thread a priority of its own.
        if sys.platform == "linux":
            thread = threading.get_native_id()
            own = os.getpriority(os.PRIO_PROCESS, thread)
            os.setpriority(os.PRIO_PROCESS, thread, own + niceness)

    return ThreadPoolExecutor(1, "evseg_background", lower_priority)


def prefetched(items: Generator[_Item, None, None]) -> Iterator[_Item]:
    """Yields the same items, while another thread produces the next few in advance."""
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(list, islice(items, 1)) for _ in range(_PREFETCHED_ITEMS))
        try:
            while upcoming := pending.popleft().result():
                pending.append(pool.submit(list, islice(items, 1)))
                yield from upcoming
        finally:
            for future in pending:
                future.cancel()
            # A bag's database may be closed only by the thread that opened it.
            pool.submit(items.close)


def in_bursts(items: Iterable[_Item], count: int) -> Iterator[_Item]:
    """Yields the same items, but produces so many at a time.

    Stages that take turns less often find more of their code and data in the CPU's caches. If
    `items` fails, the items before the failure still come first.
    """
    remaining = iter(items)
    while True:
        burst: list[_Item] = []
        try:
            burst.extend(islice(remaining, count))
        except BaseException:
            yield from burst
            raise
        if not burst:
            return
        yield from burst


def parallel_map(
    work: Callable[..., _Item], tasks: Sequence[tuple[Any, ...]], workers: int
) -> Iterator[_Item]:
    """Yields the result of `work` for each task's arguments, in order, from worker processes."""
    if workers <= 1:
        yield from starmap(work, tasks)
        return
    # The workers ignore Ctrl-C, which this process handles. They are spawned, because a fork would
    # copy locks that the libraries' threads hold.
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
