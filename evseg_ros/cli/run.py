"""Implements `evseg run` and `evseg demo`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from evseg_ros.cli.arguments import Commands, add_command, add_settings, settings_from
from evseg_ros.errors import EvsegError, report
from evseg_ros.resources import DEMO_SCAN, shipped_file

if TYPE_CHECKING:
    from evseg_ros.settings import Settings
    from evseg_ros.tracking.prompts import MaskPrompt

# On one core, results are written in bursts of so many windows.
_BURST_WINDOWS = 5


def add_commands(commands: Commands) -> None:
    demo = add_command(
        commands, "demo", "Find grasps in the bundled scan, and write an overlay video."
    )
    demo.add_argument(
        "--out",
        type=Path,
        default=Path("out"),
        metavar="DIR",
        help="results go to DIR/demo (default: out)",
    )
    demo.set_defaults(command=_demo)

    run = add_command(commands, "run", "Segment recordings.")
    run.add_argument(
        "recordings",
        type=Path,
        nargs="+",
        metavar="RECORDING",
        help="an .aedat4 file, a ROS 2 bag (folder, .mcap or .db3), a ROS 1 .bag, or a folder of "
        "such recordings",
    )
    run.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="results go to DIR/<the recording's name>",
    )
    add_settings(run)
    run.add_argument(
        "--init-mask",
        type=Path,
        metavar="PNG",
        help="track exactly the objects of this mask of the first frame; its values are the ids",
    )
    run.add_argument("--video", action="store_true", help="also write overlay.mp4")
    run.add_argument("--mcap", action="store_true", help="also write the topics as a ROS 2 bag")
    run.set_defaults(command=_run)
    for parser in (demo, run):
        parser.add_argument("--overwrite", action="store_true", help="replace earlier results")


def _demo(options: argparse.Namespace) -> int:
    from evseg_ros.output.ownership import VIDEO
    from evseg_ros.settings import Settings
    from evseg_ros.source_settings import DEMO, for_source

    status = _segment_all(
        [shipped_file(DEMO_SCAN)],
        options.out,
        for_source(Settings(source=DEMO)),
        video=True,
        overwrite=options.overwrite,
    )
    if status == 0:
        print(f"Watch {options.out / 'demo' / VIDEO}")
    return status


def _run(options: argparse.Namespace) -> int:
    from evseg_ros.sensor.recordings import recordings_in
    from evseg_ros.tracking.prompts import read_mask, settings_to_track

    settings = settings_from(options)
    first_mask = read_mask(options.init_mask) if options.init_mask else None
    if first_mask:
        if options.mode not in (None, "egmm"):
            raise EvsegError("--init-mask needs --mode egmm")
        try:
            settings = settings_to_track(first_mask, settings)
        except EvsegError as error:
            raise EvsegError(f"{options.init_mask}: {error}") from error
    return _segment_all(
        [found for path in options.recordings for found in recordings_in(path)],
        options.out,
        settings,
        other_inputs=[path for path in (options.init_mask, options.config) if path],
        first_mask=first_mask,
        video=options.video,
        mcap=options.mcap,
        overwrite=options.overwrite,
    )


def _segment_all(
    recordings: list[Path],
    out: Path,
    settings: "Settings",
    *,
    other_inputs: Sequence[Path] = (),
    first_mask: "MaskPrompt | None" = None,
    video: bool,
    mcap: bool = False,
    overwrite: bool,
) -> int:
    """Processes each recording, and returns the exit status. One failure does not stop the rest."""
    import cv2
    from tqdm import tqdm

    from evseg_ros.output.folder import optional_files, write_results
    from evseg_ros.output.ownership import check_replaceable
    from evseg_ros.pipeline import Pipeline
    from evseg_ros.sensor.recordings import for_recording, read_recording
    from evseg_ros.workers import cores, in_bursts

    cv2.setNumThreads(settings.threads)
    folders, status = _output_folders(recordings, out), 0
    gripper_masks = [Path(settings.gripper_mask).expanduser()] if settings.gripper_mask else []
    names = optional_files(video=video, mcap=mcap)
    inputs = [*recordings, *other_inputs, *gripper_masks]
    # Every folder is checked before any work starts, so that a refusal comes at once.
    for folder in folders:
        check_replaceable(folder, names, inputs, overwrite=overwrite)
    for folder, recording in folders.items():
        pipeline = Pipeline(for_recording(settings, recording))
        notices: list[str] = []
        items = read_recording(recording, settings, notices.append)
        results = pipeline.run(items, first_mask, ahead=cores() > 1)
        if cores() == 1:
            results = in_bursts(results, _BURST_WINDOWS)
        try:
            with tqdm(
                results, desc=folder.name, unit=" windows", leave=False, disable=None
            ) as progress:
                summary = write_results(folder, progress, pipeline, notices, video=video, mcap=mcap)
        except EvsegError as error:
            # The reader's errors name the file already, but those of the later stages do not.
            report("evseg", f"{recording}: {str(error).removeprefix(f'{recording}: ')}")
            status = 1
        else:
            print(
                f"{folder}: {summary['windows']} windows from {summary['events']:,} events and "
                f"{summary['frames']} frames, {summary['latency_ms']['p50']:.1f} ms a window"
            )
            for problem in summary["problems"]:
                print(f"{folder}: {problem}")
            count, missing = summary["windows_with_grasps"], summary["grasps_missing"]
            if count:
                print(f"{folder}: a fresh grasp in metres in {count} windows")
            elif missing:
                print(f"{folder}: no grasp in metres: {missing}")
    return status


def _output_folders(recordings: list[Path], out: Path) -> dict[Path, Path]:
    """Maps each output folder to its recording."""
    from evseg_ros.sensor.recordings import recording_name

    folders: dict[Path, Path] = {}
    for recording in recordings:
        folder = out / recording_name(recording)
        if folder in folders:
            raise EvsegError(f"{folders[folder]} and {recording} would both go to {folder}")
        folders[folder] = recording
    return folders
