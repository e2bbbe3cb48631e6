"""`evseg train` and `evseg export`."""

import argparse
import logging
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from evseg_ros.cli.arguments import Commands, add_command, non_negative, positive
from evseg_ros.errors import EvsegError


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
        "--mode",
        choices=("segnet", "egmm"),
        default="segnet",
        help="the segmenter, or the tracker, which needs --init (default: segnet)",
    )
    train.add_argument("--preset", choices=("realtime", "paper"), default="realtime")
    train.add_argument("--steps", type=positive, default=12_000, help="default: 12000")
    train.add_argument(
        "--batch-size", type=positive, help="for each process (default: 12 pictures, or 4 clips)"
    )
    train.add_argument("--learning-rate", type=float, default=3e-3, help="default: 0.003")
    train.add_argument(
        "--classes",
        nargs="+",
        default=[],
        metavar="NAME",
        help="adds the class head; names the values 1, 2, ... in class/",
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
        "--init",
        type=Path,
        metavar="WEIGHTS",
        help="start from a checkpoint, such as models/segnet.pt",
    )
    train.add_argument(
        "--from-scratch",
        action="store_true",
        help="do not download ImageNet weights for the encoder",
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


def _train(options: argparse.Namespace) -> int:
    import cv2
    from tqdm import tqdm

    from evseg_ros.simulation.assets import Assets
    from evseg_ros.training.network.presets import PRESETS, TrackerDesign
    from evseg_ros.training.recipes import Recipe
    from evseg_ros.training.trainer import Trainer

    if not 0 < options.learning_rate < 1:
        raise EvsegError(f"--learning-rate {options.learning_rate} is not between 0 and 1")
    is_tracker = options.mode == "egmm"
    if is_tracker and (options.classes or options.from_scratch or options.preset != "realtime"):
        raise EvsegError("--classes, --from-scratch and --preset are for --mode segnet")
    if not is_tracker and (options.assets or options.without):
        raise EvsegError("--assets and --without are for --mode egmm")
    # The cores are torch's.
    cv2.setNumThreads(1)
    recipe = Recipe(
        folders=options.folders,
        architecture=PRESETS[options.preset],
        steps=options.steps,
        batch_size=options.batch_size or (4 if is_tracker else 12),
        learning_rate=options.learning_rate,
        classes=tuple(options.classes),
        cutouts=options.cutouts,
        pretrained=not options.from_scratch,
        initial=options.init,
        workers=options.workers,
        seed=options.seed,
        tracker=TrackerDesign(without=tuple(sorted(set(options.without)))) if is_tracker else None,
        assets=Assets.find(options.assets) if options.assets else None,
    )
    trainer = Trainer(recipe, options.out)
    with tqdm(
        total=recipe.steps,
        initial=trainer.step,
        unit=" steps",
        disable=True if trainer.rank else None,
    ) as progress:
        for loss in trainer.train():
            progress.set_postfix(loss=f"{loss:.2f}", refresh=False)
            progress.update()
    if trainer.rank == 0:
        print(f"{options.out}: trained for {trainer.step} steps")
    return 0


def _export(options: argparse.Namespace) -> int:
    from evseg_ros.training.checkpoints import Checkpoint
    from evseg_ros.training.export import export
    from evseg_ros.training.quantise import quantise

    if options.out.suffix not in (".onnx", ".pt"):
        raise EvsegError(f"{options.out}: the name must end in .onnx or .pt")
    if options.int8 and options.out.suffix != ".onnx":
        raise EvsegError("--int8 is for .onnx files only")
    if options.out.exists() and not options.overwrite:
        raise EvsegError(f"{options.out} exists; --overwrite replaces it")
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
