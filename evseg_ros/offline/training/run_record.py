"""Records what a run was trained on, so that a rerun cannot pass for training on other data."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from evseg_ros.errors import EvsegError
from evseg_ros.files import whole_file

RECORD_NAME = "trained_on.json"

_FORMAT_VERSION = 1


def describe_run(
    options: Mapping[str, object], folders: Iterable[Path], run: Path
) -> dict[str, str]:
    """Returns the run's options as text, with a digest of its data.

    The digest covers the files' names, sizes and times, as reading them all could take minutes.
    """
    digest = hashlib.sha256()
    for folder in folders:
        for file in sorted(folder.rglob("*")):
            if file.is_file() and run.resolve() not in file.resolve().parents:
                status = file.stat()
                digest.update(os.fsencode(file.relative_to(folder)))
                digest.update(f" {status.st_size} {status.st_mtime_ns}\n".encode())
    return {name: str(value) for name, value in options.items()} | {"data": digest.hexdigest()}


def write_record(run: Path, description: Mapping[str, str]) -> None:
    with whole_file(run / RECORD_NAME) as partial:
        document = {"format_version": _FORMAT_VERSION, "trained_on": description}
        partial.write_text(json.dumps(document, indent=2) + "\n")


def check_finished_run(run: Path, step: int, description: Mapping[str, str]) -> None:
    """Refuses unless the run, which has no steps left, was trained just as is asked now."""
    difference = "with data and options that it did not record"
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        recorded = json.loads((run / RECORD_NAME).read_bytes())["trained_on"]
        changed = [n for n in {**description, **recorded} if recorded.get(n) != description.get(n)]
        if not changed:
            return
        difference = f"with other {', '.join(changed)}"
    raise EvsegError(
        f"{run} has finished its {step} steps {difference}, so nothing was trained. To start "
        f"anew, choose another --out, and add `--init {run}` to keep what it has learnt. To go "
        "on, raise --steps"
    )
