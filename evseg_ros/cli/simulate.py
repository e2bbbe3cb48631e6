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
        choices=("mixed", "groceries", "workshop", "stacks", "lineup", "bare"),
        help="one kind of scene (default: a blend of the first four)",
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
    from evseg_ros.simulation.clips import CLIP_NAME, write_clip
    from evseg_ros.simulation.themes import THEMES
    from evseg_ros.simulation.views import write_views

    assets = Assets.find(options.assets, held_out=options.held_out) if options.assets else Assets()
    if options.clip:
        if (options.out / CLIP_NAME).exists():
            raise EvsegError(f"{options.out} already holds a clip")
        write_clip(
            options.out,
            assets,
            THEMES.get(options.theme),
            options.clip,
            options.objects,
            options.seed,
        )
        print(options.out / CLIP_NAME)
        return 0
    with tqdm(total=options.scenes, unit=" scenes", disable=None) as progress:
        for done in write_views(
            options.out, assets, options.theme, options.scenes, options.seed, options.workers
        ):
            progress.update(done - progress.n)
    print(f"{options.out}: {options.scenes} scenes")
    return 0
