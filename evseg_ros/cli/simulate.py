"""`evseg simulate`."""

import argparse
from pathlib import Path

from evseg_ros.cli.arguments import Commands, add_command, non_negative, positive
from evseg_ros.errors import EvsegError


def add_commands(commands: Commands) -> None:
    parser = add_command(
        commands, "simulate", "Render labelled scenes to train on, or film a clip."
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
    parser.add_argument(
        "--objects",
        type=int,
        choices=range(41),
        default=6,
        metavar="0..40",
        help="in a clip (default: 6)",
    )
    parser.add_argument(
        "--format",
        choices=("aedat4", "libcaer", "libcaer_cmp", "dv", "dvs"),
        default="aedat4",
        help="of a clip; a driver's makes DIR a bag, with calibration and TF (default: aedat4)",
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
    parser.add_argument("--seed", type=non_negative, default=0)
    parser.add_argument(
        "--workers", type=positive, default=1, help="rendering processes (default: 1)"
    )
    parser.set_defaults(command=_simulate)


def _simulate(options: argparse.Namespace) -> int:
    from evseg_ros.simulation.opengl import open_opengl

    open_opengl()

    from tqdm import tqdm

    from evseg_ros.simulation.assets import Assets
    from evseg_ros.simulation.clip_names import CLIP_NAME, SIMULATED_NAME, TRUTH_FOLDER
    from evseg_ros.simulation.clips import write_clip
    from evseg_ros.simulation.themes import THEMES
    from evseg_ros.simulation.views import write_views

    is_cell, is_bag = options.theme == "cell", options.format != "aedat4"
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
        if is_bag and options.out.exists() and any(options.out.iterdir()):
            raise EvsegError(f"{options.out} is not empty, and a bag needs a folder of its own")
        write_clip(
            options.out.resolve(),
            assets,
            THEMES.get(options.theme),
            options.clip,
            options.objects,
            options.seed,
            driver=options.format if is_bag else None,
            stays_lit=options.lit,
        )
        print(options.out if is_bag else options.out / CLIP_NAME)
        return 0
    with tqdm(total=options.scenes, unit=" scenes", disable=None) as progress:
        for done in write_views(
            options.out, assets, options.theme, options.scenes, options.seed, options.workers
        ):
            progress.update(done - progress.n)
    print(f"{options.out}: {options.scenes} scenes")
    return 0
