"""Tells the results that evseg wrote from a user's own files, which it must never replace."""

import json
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from evseg_ros.errors import EvsegError
from evseg_ros.files import is_partial, partial_name
from evseg_ros.sensor.bag_files import BagFiles

MASKS, OBJECTS, SUMMARY = "masks", "objects.jsonl", "summary.json"
VIDEO, BAG = "overlay.mp4", "bag"
# A run that will replace earlier results is written to this subfolder until it is complete.
INCOMPLETE = "incomplete"
NAMESPACE = "/evseg"

_BAG_FILES = {"metadata.yaml", "bag.mcap", "bag_0.mcap"}


def own_results(folder: Path) -> list[Path]:
    """Lists the files in the folder that `evseg run` is known to have written."""
    stamps = _stamps(folder / OBJECTS)
    if stamps is None:
        return []
    summary = _json(folder / SUMMARY)
    files = [folder / MASKS / f"{stamp_us}.png" for stamp_us in stamps]
    # Without a list of files, both are assumed. The summaries of earlier releases have no list, and
    # an interrupted run has no summary at all.
    written = summary.get("files", (VIDEO, BAG))
    if VIDEO in written:
        files.append(folder / VIDEO)
    if BAG in written and _is_own_bag(folder / BAG):
        files += [folder / BAG / name for name in _BAG_FILES]
    files += [folder / SUMMARY] * ("format_version" in summary and "windows" in summary)
    # This file is listed last, and so removed last, because it shows that the others are ours.
    files.append(folder / OBJECTS)
    is_linked = {parent: parent.is_symlink() for parent in (folder / MASKS, folder / BAG)}
    return [f for f in files if f.is_file() and not (f.is_symlink() or is_linked.get(f.parent))]


def check_replaceable(
    folder: Path, names: Iterable[str], inputs: Collection[Path], *, overwrite: bool
) -> None:
    """Raises `EvsegError` unless writing `names` into the folder would replace only our results."""
    earlier, unfinished = own_results(folder), own_results(folder / INCOMPLETE)
    ours = {*earlier, *unfinished}
    needed = [folder / name for name in (MASKS, OBJECTS, SUMMARY, *names)]
    for path in needed + [folder / INCOMPLETE] * bool(earlier):
        if foreign := next((file for file in _files_at(path) if file not in ours), None):
            raise EvsegError(
                f"{foreign} is in the way, and evseg is not known to have written it: move it, "
                "or choose another --out"
            )
    if earlier and not overwrite:
        raise EvsegError(f"{folder} already holds results; --overwrite replaces them")
    to_be_replaced = {place for file in ours for place in (file.resolve(), file.resolve().parent)}
    to_be_replaced.discard(folder.resolve())
    if needed_input := next((path for path in inputs if path.resolve() in to_be_replaced), None):
        raise EvsegError(f"{needed_input} is an input, and would be replaced: choose another --out")


def remove_results(folder: Path) -> None:
    for file in own_results(folder):
        file.unlink()
    # A killed run leaves half-written files, which are removed too.
    masks = [
        file
        for file in folder.glob(f"{MASKS}/*")
        if is_partial(Path(file.name)) and file.stem.isdigit()
    ]
    for file in (*masks, partial_name(folder / SUMMARY), partial_name(folder / VIDEO)):
        file.unlink(missing_ok=True)
    shutil.rmtree(partial_name(folder / BAG), ignore_errors=True)
    for name in (MASKS, BAG):
        # A folder that still holds other files stays.
        with suppress(OSError):
            (folder / name).rmdir()


def promote_results(folder: Path) -> None:
    """Moves the finished run out of `INCOMPLETE`, in place of the earlier results."""
    remove_results(folder)
    for name in (OBJECTS, MASKS, VIDEO, BAG, SUMMARY):
        if (folder / INCOMPLETE / name).exists():
            shutil.move(folder / INCOMPLETE / name, folder / name)
    with suppress(OSError):
        (folder / INCOMPLETE).rmdir()


def _files_at(path: Path) -> Iterable[Path]:
    """Lists the files at or under a path, except those that a killed run left half written."""
    if path.is_symlink() or path.is_file():
        return [path]
    files = (file for file in path.rglob("*") if file.is_symlink() or not file.is_dir())
    return (file for file in files if not is_partial(file.relative_to(path)))


def _stamps(objects: Path) -> list[int] | None:
    """Returns the stamps in an `objects.jsonl`, or None if evseg did not write the file.

    A killed run may have cut the last line short, so reading stops quietly at a bad line.
    """
    stamps = []
    with suppress(OSError, ValueError, KeyError, TypeError), objects.open("rb") as file:
        for line in map(json.loads, file):
            if not (isinstance(line["stale"], bool) and isinstance(line["objects"], list)):
                break
            stamps.append(int(line["stamp_us"]))
    return stamps or None


def _json(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(document := json.loads(path.read_bytes()), dict):
            return document
    return {}


def _is_own_bag(folder: Path) -> bool:
    try:
        topics = BagFiles(folder, lambda _: None).types
    except EvsegError:
        return False
    return all(topic.startswith(f"{NAMESPACE}/") for topic in topics)
