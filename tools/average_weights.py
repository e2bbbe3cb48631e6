"""Averages a fine-tuned model's weights with those that it started from.

The average keeps much of what both are good at (Wortsman et al., "Robust fine-tuning of zero-shot
models", 2022).
"""

import argparse
from dataclasses import replace
from pathlib import Path

from evseg_ros.offline.training.checkpoints import Checkpoint


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=Path, help="the checkpoint that the run had as --init")
    parser.add_argument("tuned", type=Path, help="the run's folder, or its checkpoint")
    parser.add_argument("--out", type=Path, required=True, help="a new .pt file")
    options = parser.parse_args()
    start, tuned = Checkpoint.load(options.start), Checkpoint.load(options.tuned)
    if options.out.exists():
        parser.error(f"{options.out} exists already")
    if (start.architecture, start.classes) != (tuned.architecture, tuned.classes):
        parser.error("the two checkpoints hold different networks")
    weights = {
        name: (start.averaged_weights[name] + tensor) / 2 if tensor.is_floating_point() else tensor
        for name, tensor in tuned.averaged_weights.items()
    }
    replace(tuned, averaged_weights=weights).weights_only().save(options.out)


if __name__ == "__main__":
    main()
