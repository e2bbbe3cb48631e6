"""Times what grasps in metres add to a window, during simulated scans, on one core."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.pipeline import Grasping, Pipeline
from evseg_ros.sensor.rig import Item, Rig
from evseg_ros.settings import Settings
from evseg_ros.simulation.opengl import open_opengl


def film_scan(assets: Path, objects: int, seed: int) -> list[Item]:
    # MuJoCo chooses its OpenGL as it is imported.
    open_opengl()
    from evseg_ros.simulation.assets import Assets
    from evseg_ros.simulation.cell import filmed_cell
    from evseg_ros.simulation.davis import DavisSettings

    rng = np.random.default_rng([seed, objects])
    with filmed_cell(rng, Assets.find(assets, held_out=True), objects) as cell:
        return list(cell.scan.stream(cell.flight, DavisSettings(), rng))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path, help="as for `evseg simulate`")
    parser.add_argument("--objects", type=int, nargs="+", default=[1, 10, 20])
    parser.add_argument("--scans", type=int, default=5)
    options = parser.parse_args()
    cv2.setNumThreads(1)

    print("| Objects | Masks | Added ms: mean | p50 | p99 |\n" + "|---" * 5 + "|")
    for count in options.objects:
        added_ms, masks = [], []
        for seed in range(options.scans):
            rig = Rig()
            grasping = Grasping(Settings(), rig)
            items = list(rig.sift(film_scan(options.assets, count, seed)))
            # The first window also builds the lens's tables.
            for index, result in enumerate(Pipeline().run(items)):
                (located,) = grasping.push(result)
                added_ms += [located.latency_ms - result.latency_ms] * (index > 0)
                masks.append(len(result.objects))
        p50, p99 = np.percentile(added_ms, [50, 99])
        print(
            f"| {count} | {np.mean(masks):.1f} | {np.mean(added_ms):.1f} | {p50:.1f} | {p99:.1f} |"
        )


if __name__ == "__main__":
    main()
