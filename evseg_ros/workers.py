"""Spreads work over the cores."""

import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import starmap
from multiprocessing import active_children, get_context
from typing import Any, TypeVar

from evseg_ros.errors import EvsegError

_Done = TypeVar("_Done")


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
