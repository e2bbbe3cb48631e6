"""Defines the `evseg simulate` command."""

import argparse
from pathlib import Path

from evseg_ros.cli.arguments import (
    Commands,
    add_board,
    add_command,
    add_config,
    board_from,
    non_negative,
    positive,
    settings_from,
)
from evseg_ros.errors import EvsegError

_CLIP_OBJECTS = 6


def add_commands(commands: Commands) -> None:
    parser = add_command(
        commands, "simulate", "Render scenes to train on, film a clip or a board, or empty bins."
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--scenes",
        type=positive,
        default=1000,
        help="how many, with 4 views each; a rerun adds those missing (default: 1000)",
    )
    what.add_argument(
        "--clip",
        type=positive,
        metavar="WINDOWS",
        help="film one scene for this many windows, as a recording with true masks",
    )
    what.add_argument(
        "--picks",
        type=positive,
        nargs="?",
        const=1,
        metavar="BINS",
        help="run the pick loop on so many bins, and write a video and the figures (default: 1)",
    )
    add_config(parser)
    parser.add_argument(
        "--objects",
        type=int,
        choices=range(41),
        metavar="0..40",
        help="in a clip (default: 6) or a bin (default: sim_objects)",
    )
    parser.add_argument(
        "--format",
        choices=("aedat4", "libcaer", "libcaer_cmp", "dv", "dvs"),
        help="of a clip; a driver's makes DIR a bag, with calibration and TF (default: aedat4, or "
        "libcaer with --board)",
    )
    parser.add_argument("--lit", action="store_true", help="a clip's light stays on")
    parser.add_argument(
        "--assets",
        type=Path,
        metavar="DIR",
        help="a folder with meshes/, surfaces/ or pictures/ (default: procedural only)",
    )
    parser.add_argument(
        "--held-out",
        action="store_true",
        help="use only the fifth of the assets that is kept for scoring",
    )
    parser.add_argument(
        "--theme",
        choices=(
            *("mixed", "groceries", "workshop", "stacks", "lineup", "bare"),
            *("lone", "clutter", "heaps", "empty", "cell"),
        ),
        help="one kind of scene; cell has only your assets (default: a blend of the first four)",
    )
    parser.add_argument("--seed", type=non_negative)
    parser.add_argument(
        "--workers", type=positive, default=1, help="rendering processes (default: 1)"
    )
    add_board(parser, required=False)
    parser.add_argument(
        "--fixed-camera", action="store_true", help="with --board, the gripper holds the board"
    )
    parser.set_defaults(command=_simulate)


def _film_board(options: argparse.Namespace, seed: int) -> int:
    from evseg_ros.offline.simulation.robot.boards import write_board_bag

    if options.clip or options.format == "aedat4":
        raise EvsegError("--board makes a bag of its own, so it takes neither --clip nor aedat4")
    board = board_from(options)
    _check_empty(options.out)
    driver = options.format or "libcaer"
    write_board_bag(options.out.resolve(), board, seed, driver, options.fixed_camera)
    print(options.out)
    return 0


def _check_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise EvsegError(f"{folder} is not empty, and a bag needs a folder of its own")


def _empty_bins(options: argparse.Namespace) -> int:
    from evseg_ros.offline.evaluation.bins.report import VIDEO_NAME, write_report
    from evseg_ros.settings import parse_settings

    flags = {
        "sim_assets": str(options.assets) if options.assets else None,
        "sim_objects": options.objects,
        "sim_seed": options.seed,
        "sim_dark": False if options.lit else None,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    settings = parse_settings(settings_from(options).model_dump() | given)
    for line in write_report(options.out, settings, options.picks, options.workers):
        print(line, flush=True)
    print(f"Watch {options.out / VIDEO_NAME}")
    return 0


def _simulate(options: argparse.Namespace) -> int:
    if options.config and not options.picks:
        raise EvsegError("--config is for --picks")
    if options.picks and (options.board or options.format or options.theme or options.held_out):
        raise EvsegError("--picks takes none of --board, --format, --theme and --held-out")
    # The flag has no default, because with --picks the settings can give the seed.
    seed = options.seed or 0
    if options.board:
        return _film_board(options, seed)
    if options.square or options.charuco or options.fixed_camera:
        raise EvsegError("--square, --charuco and --fixed-camera are for --board")

    from evseg_ros.offline.simulation.scenes.opengl import open_opengl

    open_opengl()
    if options.picks:
        return _empty_bins(options)

    from tqdm import tqdm

    from evseg_ros.offline.simulation.datasets.clip_names import (
        CLIP_NAME,
        SIMULATED_NAME,
        TRUTH_FOLDER,
    )
    from evseg_ros.offline.simulation.datasets.clips import write_clip
    from evseg_ros.offline.simulation.datasets.views import write_views
    from evseg_ros.offline.simulation.scenes.assets import Assets
    from evseg_ros.offline.simulation.scenes.themes import THEMES

    is_cell, is_bag = options.theme == "cell", options.format not in (None, "aedat4")
    if is_cell and not options.assets:
        raise EvsegError("--theme cell needs --assets, with your meshes/ or surfaces/")
    if (is_bag or options.lit) and not options.clip:
        raise EvsegError("--format and --lit are for --clip")
    held_out = options.held_out or (None if is_cell else False)
    assets = Assets.find(options.assets, held_out=held_out) if options.assets else Assets()
    if options.clip:
        if (options.out / CLIP_NAME).exists():
            raise EvsegError(f"{options.out} already holds a clip")
        truth = options.out / TRUTH_FOLDER
        if any(truth.glob("*")) and not (truth / SIMULATED_NAME).exists():
            raise EvsegError(f"{truth} has files that evseg did not write: choose another --out")
        if is_bag:
            _check_empty(options.out)
        write_clip(
            options.out.resolve(),
            assets,
            THEMES.get(options.theme),
            options.clip,
            _CLIP_OBJECTS if options.objects is None else options.objects,
            seed,
            driver=options.format if is_bag else None,
            stays_lit=options.lit,
        )
        print(options.out if is_bag else options.out / CLIP_NAME)
        return 0
    with tqdm(total=options.scenes, unit=" scenes", disable=None) as progress:
        for done in write_views(
            options.out, assets, options.theme, options.scenes, seed, options.workers
        ):
            progress.update(done - progress.n)
    print(f"{options.out}: {options.scenes} scenes")
    return 0
