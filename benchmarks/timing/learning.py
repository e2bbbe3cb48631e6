"""Times simulation, training and export on all cores, from each command's start to its end."""

from pathlib import Path
from tempfile import TemporaryDirectory

from evseg_ros.workers import cores
from timing.bench import Bench, evseg, print_table


def report(bench: Bench) -> None:
    with TemporaryDirectory() as folder:
        views, run = Path(folder, "views"), Path(folder, "run")
        commands = {
            "`demo`": ("demo", "--out", Path(folder, "demo")),
            "`simulate --scenes 100`": (
                *("simulate", "--scenes", 100, "--seed", bench.seed, "--workers", cores()),
                *("--out", views),
            ),
            "`simulate --clip 80`": ("simulate", "--clip", 80, "--out", Path(folder, "clip")),
            "`train --recipe finetune --steps 50`": (
                *("train", views, "--recipe", "finetune", "--steps", 50, "--out", run),
            ),
            "`export --int8`": ("export", run, "--int8", views, "--out", Path(folder, "a.onnx")),
        }
        costs = ((name, evseg(*command)) for name, command in commands.items())
        rows = ([name, round(cost.seconds), round(cost.peak_mb)] for name, cost in costs)
        print_table("Other waits", ["Command", "Seconds", "Peak MB"], rows)
