"""Draws docs/pick.gif: the pick loop on one simulated bin, from the camera and from outside."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.scenes.opengl import open_opengl
from evseg_ros.settings import Settings

SIZE = 640, 240
# The animation keeps one window in `STRIDE`, and shows each for `FRAME_MS`.
STRIDE, FRAME_MS = 12, 100


def animate(seed: int, objects: int) -> list[Image.Image]:
    # MuJoCo chooses its OpenGL as it is imported.
    open_opengl()
    from evseg_ros.offline.evaluation.bins.film import Film
    from evseg_ros.offline.evaluation.bins.runs import run_bin
    from evseg_ros.offline.simulation.bins.world import World

    frames = []

    def add(picture: Array) -> None:
        shrunk = cv2.resize(picture, SIZE, interpolation=cv2.INTER_AREA)
        frames.append(Image.fromarray(shrunk[..., ::-1]))

    world = World(Settings(sim_seed=seed, sim_objects=objects, gripper="both"))
    if run_bin(world, watch=Film(add, STRIDE)).left:
        raise SystemExit("that seed's bin is not emptied")
    return frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("docs/pick.gif"))
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--objects", type=int, default=5)
    options = parser.parse_args()
    frames = animate(options.seed, options.objects)
    # Masks and exposure change from scan to scan, so the palette comes from the whole film.
    strip = np.vstack([np.asarray(frame) for frame in frames[::4]])
    palette = Image.fromarray(strip).quantize(255)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(options.out, save_all=True, append_images=rest, duration=FRAME_MS, loop=0)


if __name__ == "__main__":
    main()
