"""Holds what the timing parts share: a folder, the peers, processes and tables."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

from evseg_ros.errors import EvsegError
from evseg_ros.resources import shipped_file

SEGNET, EGMM = {"mode": "segnet"}, {"mode": "egmm"}
SLIM = SEGNET | {"model": str(shipped_file("models/segnet_slim.onnx"))}

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Bench:
    work: Path
    peers: Path | None
    seed: int
    rows: Sequence[str] = ()
    rounds: int = 1

    def choose(self, rows: Mapping[str, _Result]) -> list[_Result]:
        """Returns the rows that were asked for by name, or else all of them."""
        return [row for name, row in rows.items() if name in self.rows or not self.rows]

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with TemporaryDirectory(dir=self.work) as folder:
            yield Path(folder)

    def in_subprocess(self, job: Callable[..., _Result], *arguments: Any) -> _Result:
        """Calls the job with this bench, in a process that has its own memory and libraries."""
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(job, self, *arguments).result()

    def peer(self, program: str, *arguments: object) -> None:
        assert self.peers
        self.work.mkdir(parents=True, exist_ok=True)
        # Ultralytics keeps its settings here, and must neither install nor send anything.
        own = {"YOLO_CONFIG_DIR": str(self.work), "YOLO_AUTOINSTALL": "0", "YOLO_OFFLINE": "1"}
        command = [str(self.peers / "bin" / program), *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.work, env=os.environ | own, capture_output=True, text=True
        )
        if done.returncode:
            raise EvsegError(f"{' '.join(command)} failed: {done.stderr[-500:]}")


class Cost(NamedTuple):
    """The cost of one command. `cpu_s` is the user and kernel time of all threads."""

    seconds: float
    cpu_s: float
    peak_mb: float


def evseg(*arguments: object) -> Cost:
    """Runs a command as a user would."""
    started, command = time.perf_counter(), [sys.executable, "-m", "evseg_ros"]
    with subprocess.Popen([*command, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise EvsegError(f"evseg {arguments[0]} failed")
    return Cost(
        time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    )


def memory_mb(process: int | str = "self", field: str = "VmRSS") -> float:
    """Returns a process's resident memory now, or its peak if `field` is `VmHWM`."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def keep_to_one_core() -> None:
    import cv2

    cv2.setNumThreads(1)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def print_table(title: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table, with each row as soon as it is measured."""
    print(f"\n## {title}\n\n|", " | ".join(head), "|\n" + "|---" * len(head) + "|")
    for row in rows:
        cells = (f"{value:.1f}" if isinstance(value, float) else str(value) for value in row)
        print("|", " | ".join(cells), "|", flush=True)
