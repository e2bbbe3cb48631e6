"""Defines the `evseg train` and `evseg export` commands."""

import argparse
import logging
import math
import os
import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from evseg_ros.cli.arguments import Commands, add_command, non_negative, positive
from evseg_ros.errors import EvsegError

if TYPE_CHECKING:
    from evseg_ros.offline.training.recipes import Recipe


# A run's record leaves these options out. It identifies folders by their files instead, and the
# number of workers does not change what is learnt.
_NOT_RECORDED = "folders", "cutouts", "assets", "workers"
# Older records lack these options, so they are recorded only when they are set.
_RECORDED_IF_SET = "teacher", "replay", "unlabelled", "noise", "frozen_vit", "train_encoders"


def add_commands(commands: Commands) -> None:
    train = add_command(commands, "train", "Train a model. The same command resumes a run.")
    train.add_argument(
        "folders",
        type=Path,
        nargs="+",
        metavar="PICTURES",
        help="folders of labelled pictures, such as `evseg simulate` writes",
    )
    train.add_argument("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    train.add_argument(
        "--recipe",
        metavar="NAME",
        help="finetune, finetune_tracker, bimodal_segnet_paper, egmm_paper or a YAML file; "
        "flags beat it",
    )
    train.add_argument(
        "--mode",
        choices=("segnet", "egmm"),
        help="the segmenter, or the tracker, which needs --init (default: segnet)",
    )
    train.add_argument("--preset", choices=("realtime", "large", "paper"), help="default: realtime")
    train.add_argument("--steps", type=positive, help="default: 12000")
    train.add_argument(
        "--batch-size", type=positive, help="for each process (default: 12 pictures, or 4 clips)"
    )
    train.add_argument("--learning-rate", type=float, help="default: 0.003")
    train.add_argument(
        "--classes",
        nargs="+",
        default=[],
        metavar="NAME",
        help="adds the class head; names the values 1, 2, ... in class/ (default: classes.txt)",
    )
    train.add_argument(
        "--cutouts",
        type=Path,
        nargs="+",
        default=[],
        metavar="PHOTOS",
        help="folders of labelled photos, whose objects are pasted into rendered views",
    )
    train.add_argument(
        "--assets",
        type=Path,
        metavar="DIR",
        help="tracker only: a folder with pictures/ or surfaces/, for backdrops and patterns",
    )
    train.add_argument(
        "--without",
        nargs="+",
        choices=("events", "acmf", "guide"),
        default=[],
        help="tracker only: leave parts out, to learn what they give",
    )
    train.add_argument(
        "--train-encoders",
        action="store_true",
        help="tracker only: the encoders learn too, which makes each step slower",
    )
    train.add_argument(
        "--init",
        metavar="WEIGHTS",
        help="start from a checkpoint, or from the mode's `shipped` one",
    )
    train.add_argument(
        "--slim",
        type=float,
        metavar="SHARE",
        help="make the --init segmenter faster: each layer may lose this share, such as 0.05",
    )
    train.add_argument(
        "--teacher",
        type=Path,
        metavar="WEIGHTS",
        help="a checkpoint of a larger segmenter, to learn from beside the labels",
    )
    train.add_argument(
        "--unlabelled",
        type=Path,
        nargs="+",
        default=[],
        metavar="PHOTOS",
        help="folders of photos without labels, which the --teacher labels",
    )
    train.add_argument(
        "--noise",
        type=Path,
        nargs="+",
        default=[],
        metavar="RECORDING",
        help="DAVIS346 recordings, whose noise and hot pixels are added to some samples",
    )
    train.add_argument(
        "--replay",
        type=positive,
        metavar="SAMPLES",
        help="draw batches from this many of the latest samples, of 1.5 MB each",
    )
    train.add_argument(
        "--frozen-vit",
        action="store_true",
        help="for the large preset on a CPU: DINOv2 does not learn, and runs once for each sample",
    )
    train.add_argument(
        "--from-scratch",
        action="store_true",
        help="do not download pretrained weights for the image path",
    )
    train.add_argument(
        "--workers",
        type=non_negative,
        default=0,
        help="extra processes that film samples (default: 0)",
    )
    train.add_argument("--seed", type=non_negative, default=0)
    train.set_defaults(command=_train)

    export = add_command(commands, "export", "Write a trained model as a file.")
    export.add_argument("run", type=Path, metavar="RUN", help="a run's folder, or its checkpoint")
    export.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="an .onnx file to run, or a .pt file of weights to train from",
    )
    export.add_argument(
        "--int8",
        type=Path,
        nargs="+",
        metavar="PICTURES",
        help="quantise, calibrating on these folders of training pictures",
    )
    export.add_argument("--overwrite", action="store_true", help="replace an existing file")
    export.set_defaults(command=_export)


def _recipe(options: argparse.Namespace) -> "Recipe":
    from evseg_ros.offline.simulation.datasets.pictures import find_pictures
    from evseg_ros.offline.simulation.scenes.assets import Assets
    from evseg_ros.offline.training.network.presets import PRESETS, TrackerDesign
    from evseg_ros.offline.training.recipe_files import Options, read_options
    from evseg_ros.offline.training.recipes import Recipe
    from evseg_ros.resources import SHIPPED, shipped_file

    for flag, share in (("--learning-rate", options.learning_rate), ("--slim", options.slim)):
        if share is not None and not 0 < share < 1:
            raise EvsegError(f"{flag} {share} is not between 0 and 1")
    flags = {name: value for name in Options.model_fields if (value := vars(options).get(name))}
    chosen = (read_options(options.recipe) if options.recipe else Options()).model_copy(
        update=flags
    )
    is_tracker = chosen.mode == "egmm"
    if is_tracker and (options.classes or options.from_scratch or chosen.preset != "realtime"):
        raise EvsegError("--classes, --from-scratch and --preset are for --mode segnet")
    if not is_tracker and (options.assets or options.without or options.train_encoders):
        raise EvsegError("--assets, --without and --train-encoders are for --mode egmm")
    if options.slim and (is_tracker or chosen.preset != "realtime"):
        raise EvsegError("--slim is for the realtime segmenter")
    if (options.teacher or options.replay or options.noise) and (is_tracker or options.slim):
        raise EvsegError("--teacher, --replay and --noise are for --mode segnet, without --slim")
    if options.frozen_vit and chosen.preset != "large":
        raise EvsegError("--frozen-vit is for --preset large")
    if options.unlabelled and not options.teacher:
        raise EvsegError("--unlabelled needs a --teacher to label the photos")
    if options.unlabelled and "WORLD_SIZE" in os.environ:
        raise EvsegError("--unlabelled is for one process: run it without torchrun")
    if options.teacher and chosen.preset == "paper":
        raise EvsegError("--teacher is for the realtime and large presets")
    steps, batch_size = chosen.steps, chosen.batch_size or (4 if is_tracker else 12)
    if chosen.epochs and not options.steps:
        pictures = sum(len(find_pictures(folder)) for folder in options.folders)
        steps = math.ceil(chosen.epochs * pictures / batch_size / int(os.getenv("WORLD_SIZE", "1")))
    shipped = "segnet_large" if chosen.preset == "large" else chosen.mode
    initial = Path(chosen.init).expanduser() if chosen.init else None
    return Recipe(
        folders=options.folders,
        architecture=PRESETS[chosen.preset],
        steps=steps,
        batch_size=batch_size,
        learning_rate=chosen.learning_rate,
        classes=() if is_tracker else _classes(options),
        cutouts=options.cutouts,
        pretrained=not options.from_scratch,
        initial=shipped_file(f"models/{shipped}.pt") if chosen.init == SHIPPED else initial,
        workers=options.workers,
        seed=options.seed,
        tracker=TrackerDesign(without=tuple(sorted(set(options.without)))) if is_tracker else None,
        assets=Assets.find(options.assets) if options.assets else None,
        weight_decay=chosen.weight_decay,
        muon=chosen.optimiser == "muon",
        slim=options.slim or 0,
        teacher=options.teacher,
        replay=options.replay or 0,
        unlabelled=options.unlabelled,
        noise=options.noise,
        frozen_vit=options.frozen_vit,
        train_encoders=options.train_encoders,
    )


def _classes(options: argparse.Namespace) -> tuple[str, ...]:
    from evseg_ros.offline.simulation.datasets.pictures import CLASSES_NAME, read_classes

    lists = {tuple(names): folder for folder in options.folders if (names := read_classes(folder))}
    if len(lists) > 1:
        first, second, *_ = lists.values()
        raise EvsegError(f"{first} and {second} number their classes differently in {CLASSES_NAME}")
    return tuple(options.classes) or next(iter(lists), ())


def _train(options: argparse.Namespace) -> int:
    import cv2
    from tqdm import tqdm

    from evseg_ros.offline.training.run_record import check_finished_run, describe_run, write_record
    from evseg_ros.offline.training.trainer import Trainer

    # OpenCV gets one thread, which leaves the cores to PyTorch.
    cv2.setNumThreads(1)
    recipe = _recipe(options)
    trainer = Trainer(recipe, options.out)
    if trainer.rank == 0:
        chosen = {
            name: value
            for name, value in vars(recipe).items()
            if name not in _NOT_RECORDED and (value or name not in _RECORDED_IF_SET)
        }
        folders = [*options.folders, *options.cutouts, *filter(None, [options.assets])]
        description = describe_run(chosen, folders, options.out)
        if trainer.step >= recipe.steps:
            check_finished_run(options.out, trainer.step, description)
            print(f"{options.out}: already trained for its {trainer.step} steps")
            return 0
        write_record(options.out, description)
    with tqdm(
        total=recipe.steps,
        initial=trainer.step,
        unit=" steps",
        disable=True if trainer.rank else None,
    ) as progress:
        for loss in trainer.train():
            progress.set_postfix(loss=f"{loss:.2f}", refresh=False)
            progress.update()
            # A log file shows no progress bar, so it gets a line now and then.
            if progress.disable and trainer.rank == 0 and trainer.step % 100 == 0:
                print(f"step {trainer.step} of {recipe.steps}: loss {loss:.2f}", flush=True)
    if trainer.rank == 0:
        print(f"{options.out}: trained for {trainer.step} steps; see curves.html there")
    return 0


def _check_replaceable(out: Path, run: Path, *, overwrite: bool) -> None:
    """Refuses to replace anything but an export, as a run needs its checkpoint to resume."""
    from evseg_ros.inference.model import is_evseg_model
    from evseg_ros.offline.training.checkpoints import Checkpoint

    if not overwrite:
        raise EvsegError(f"{out} exists; --overwrite replaces it, if evseg exported it")
    is_export = False
    with suppress(EvsegError):
        is_export = (
            is_evseg_model(out) if out.suffix == ".onnx" else not Checkpoint.load(out).weights
        )
    if not is_export or out.resolve() == run.resolve():
        raise EvsegError(
            f"{out} is the input, or not a file that evseg exported: choose another --out"
        )


def _export(options: argparse.Namespace) -> int:
    from evseg_ros.offline.training.checkpoints import Checkpoint
    from evseg_ros.offline.training.export import export
    from evseg_ros.offline.training.quantise import quantise

    if options.out.suffix not in (".onnx", ".pt"):
        raise EvsegError(f"{options.out}: the name must end in .onnx or .pt")
    if options.int8 and options.out.suffix != ".onnx":
        raise EvsegError("--int8 is for .onnx files only")
    if options.out.exists():
        _check_replaceable(options.out, options.run, overwrite=options.overwrite)
    checkpoint = Checkpoint.load(options.run)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    # The exporter's and the quantiser's notices are about their own internals.
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", FutureWarning)
    warnings.filterwarnings("ignore", ".*axis name")
    if options.out.suffix == ".pt":
        checkpoint.weights_only().save(options.out)
    elif options.int8:
        with TemporaryDirectory() as scratch:
            full = Path(scratch, "float.onnx")
            network = checkpoint.averaged_network()
            export(network, checkpoint.classes, full)
            quantise(full, options.out, network, options.int8)
    else:
        export(checkpoint.averaged_network(), checkpoint.classes, options.out)
    print(f"{options.out}: the model after {checkpoint.step} steps")
    return 0
