"""Defines the `evseg label` command."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from evseg_ros.cli.arguments import Commands, add_command, add_settings, positive, settings_from
from evseg_ros.errors import EvsegError

if TYPE_CHECKING:
    from evseg_ros.arrays import Array
    from evseg_ros.offline.labelling.frame_selection import SelectedFrame
    from evseg_ros.offline.labelling.hints import Hints
    from evseg_ros.offline.labelling.sam import Sam
    from evseg_ros.settings import Settings

_MAX_PICTURES = 200
# The segmenter is asked afresh after this many pictures, for objects that have come into view.
_PICTURES_A_PROPOSAL = 6
# The command that the page shows must repeat these options, or it would select other frames.
_REPEATED_OPTIONS = "out", "every", "pictures", "config", "events_topic", "frames_topic"


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "label", "Turn recordings into a training set, with SAM 2.1.")
    parser.add_argument("recordings", type=Path, nargs="+", metavar="RECORDING")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="SET", help="it may hold other recordings"
    )
    parser.add_argument(
        "--preview",
        action="store_true",
        help="only write SET/clicks.html, a page to mark objects on, and the pictures, to "
        "SET/preview; with --clicks, the page starts from that file",
    )
    how = parser.add_mutually_exclusive_group()
    how.add_argument(
        "--clicks", type=Path, metavar="YAML", help="points or boxes (default: the segmenter's)"
    )
    how.add_argument(
        "--masks", type=Path, nargs="+", metavar="PNG", help="each named as its picture is"
    )
    parser.add_argument(
        "--every", type=positive, default=200, metavar="MS", help="between pictures (default: 200)"
    )
    parser.add_argument(
        "--pictures", type=positive, default=50, help="at most, of a recording (default: 50)"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace these recordings' earlier labels"
    )
    add_settings(parser)
    parser.set_defaults(command=_label)


def _label(options: argparse.Namespace) -> int:
    from evseg_ros.offline.labelling import sets
    from evseg_ros.offline.labelling.hints import MAX_OBJECTS, class_names, read_clicks, read_masks
    from evseg_ros.offline.simulation.datasets.label_origins import MARK

    if options.preview and options.masks:
        raise EvsegError("--preview cannot show --masks: give one or the other")
    settings, recordings = settings_from(options), _by_name(options)
    given = read_clicks(options.clicks) if options.clicks else read_masks(options.masks or ())
    is_guided = bool(options.clicks or options.masks)
    if unknown := [key for key in given if not {key, key.rpartition("_")[0]} & {*recordings}]:
        raise EvsegError(f"{unknown[0]} names none of the recordings, nor a picture of one")
    if options.preview:
        return _preview(options, settings, recordings, given)

    # All inputs are checked before SAM starts, which takes minutes.
    jobs = []
    for name, path in recordings.items():
        frames = _select_frames(path, settings, options, propose=not is_guided)
        hints = _place(given, name, frames, {*recordings})
        count = len({object_id for picture in hints.values() for object_id in picture})
        if is_guided and not 1 <= count <= MAX_OBJECTS:
            raise EvsegError(f"{name}: {count} objects are marked, not 1 to {MAX_OBJECTS}")
        jobs.append((name, frames, hints, class_names(hints)))

    # This is imported before torch, so that a missing library names the extra for labelling and not
    # the one for training.
    import transformers  # noqa: F401
    from tqdm import tqdm

    from evseg_ros.offline.labelling.sam import MODEL, Sam

    sam = Sam()
    source = "clicks" if options.clicks else "masks" if options.masks else "the segmenter"
    for name, frames, hints, classes in jobs:
        masks = (
            sam.propagate([frame.rgb for frame in frames], hints) if hints else _refine(sam, frames)
        )
        done = dict(tqdm(masks, name, len(frames), leave=False, unit=" pictures", disable=None))
        labels = [done[index] for index in range(len(frames))]
        if not any(ids.any() for ids in labels):
            raise EvsegError(f"{recordings[name]}: no object was found: give --clicks")
        origin = {"model": MODEL, "started_from": source}
        sheet = sets.write_labelled(options.out, name, frames, labels, classes, origin)
        print(f"{name}: {len(frames)} {MARK} pictures; look over {sheet}")
    return 0


def _preview(
    options: argparse.Namespace,
    settings: "Settings",
    recordings: dict[str, Path],
    given: dict[str, "Hints"],
) -> int:
    from evseg_ros.offline.labelling.clicks_page import (
        Preview,
        check_page_replaceable,
        write_clicks_page,
    )
    from evseg_ros.offline.labelling.sets import write_preview

    check_page_replaceable(options.out)
    previews = []
    for name, path in recordings.items():
        frames = _select_frames(path, settings, options, propose=False)
        previews.append(Preview(name, path, frames, _place(given, name, frames, {*recordings})))
        write_preview(options.out, frames)
        print(f"{options.out / 'preview'}: {len(frames)} pictures, from {frames[0].name}.png")
    flags = [
        word
        for name in _REPEATED_OPTIONS
        if (value := getattr(options, name))
        for word in (f"--{name.replace('_', '-')}", str(value))
    ]
    page = write_clicks_page(options.out, previews, flags)
    print(f"Open {page} in a browser, mark the objects, and give the file it saves as --clicks")
    return 0


def _select_frames(
    path: Path, settings: "Settings", options: argparse.Namespace, *, propose: bool
) -> list["SelectedFrame"]:
    from evseg_ros.offline.labelling.frame_selection import select_frames

    every_us = 1000 * options.every
    frames, goes_on = select_frames(path, settings, every_us, options.pictures, propose=propose)
    if goes_on:
        print(f"{path}: only its start fits; raise --every or --pictures for more")
    return frames


def _by_name(options: argparse.Namespace) -> dict[str, Path]:
    from evseg_ros.offline.labelling.sets import check_replaceable
    from evseg_ros.sensor.recordings import recording_name, recordings_in

    if options.pictures > _MAX_PICTURES:
        raise EvsegError(f"--pictures {options.pictures} is over the limit of {_MAX_PICTURES}")
    recordings: dict[str, Path] = {}
    for path in (found for given in options.recordings for found in recordings_in(given)):
        if (name := recording_name(path)) in recordings:
            raise EvsegError(f"{recordings[name]} and {path} have one name: rename either")
        if not options.preview:
            check_replaceable(options.out, name, options.masks or (), overwrite=options.overwrite)
        recordings[name] = path
    return recordings


def _place(
    given: dict[str, "Hints"],
    recording: str,
    frames: list["SelectedFrame"],
    all_recordings: set[str],
) -> dict[int, "Hints"]:
    """Returns the recording's hints by picture index. Its own name stands for its first picture."""
    from evseg_ros.sensor.data import Size

    indices = {recording: 0} | {frame.name: index for index, frame in enumerate(frames)}
    placed: dict[int, Hints] = {}
    for name, hints in given.items():
        if name != recording and (name in all_recordings or name.rpartition("_")[0] != recording):
            continue
        if name not in indices:
            raise EvsegError(
                f"{name} is not among the pictures: use the --every and --pictures of the preview"
            )
        for object_id, hint in hints.items():
            try:
                hint.check(Size(*frames[0].rgb.shape[1::-1]))
            except EvsegError as error:
                raise EvsegError(f"{name}, object {object_id}: {error}") from error
        placed.setdefault(indices[name], {}).update(hints)
    return placed


def _refine(sam: "Sam", frames: list["SelectedFrame"]) -> Iterator[tuple[int, "Array"]]:
    """Yields each frame's index and ids, which SAM makes from the segmenter's proposals."""
    for start in range(0, len(frames), _PICTURES_A_PROPOSAL):
        part = frames[start : start + _PICTURES_A_PROPOSAL]
        best = max(range(len(part)), key=lambda index: len(part[index].proposals))
        for index, ids in sam.propagate(
            [frame.rgb for frame in part], {best: part[best].proposals}
        ):
            yield start + index, ids
