"""Draws docs/pick.gif: one trial of benchmarks/picking.py, from the camera and from the side."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from evseg_ros.simulation.opengl import open_opengl

FRAME_MS = 75


def animate(folder: Path, seed: int) -> list[Image.Image]:
    # MuJoCo chooses its OpenGL as it is imported.
    open_opengl()
    from evseg_ros.evaluation.picks.trials import best_command
    from evseg_ros.output.overlay import draw_overlay
    from evseg_ros.pipeline import Pipeline, Result
    from evseg_ros.simulation.assets import Assets
    from evseg_ros.simulation.cell import Setup, filmed_cell
    from evseg_ros.simulation.davis import DavisSettings
    from evseg_ros.simulation.gripper import pick, show_gripper_at
    from evseg_ros.simulation.renderer import Viewpoint

    rng = np.random.default_rng([seed, 6])
    frames = []
    assets = Assets.find(folder, held_out=True)
    with filmed_cell(rng, assets, Setup(6)) as (scene, scan, renderer, flight):
        results = list(Pipeline().run(scan.stream(flight, DavisSettings(), rng)))
        command = best_command(results)
        if command is None:
            raise SystemExit("that seed gives no grasp")
        side = Viewpoint(np.append(np.divide(command.position[:2], 2), 0.22), 0.95, 1.15, 0.3)

        def draw(result: Result) -> None:
            seen = draw_overlay(result)[..., ::-1]
            outside = cv2.resize(
                renderer.render(side).rgb, result.window.size, interpolation=cv2.INTER_AREA
            )
            frames.append(Image.fromarray(np.hstack([seen, outside])))

        for result in results[::3]:
            above = scan.camera_pose(result.stamp_us)[:3, 3] - (0, 0.06, 0.12)
            show_gripper_at(scene, above, 0, command.opening)
            draw(result)
        for position in np.linspace(above, np.add(command.position, (0, 0, 0.16)), 8):
            show_gripper_at(scene, position, command.yaw, command.opening)
            draw(result)
        pick(scene, np.array(command.position), command.yaw, command.opening, lambda: draw(result))
    return frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path, help="as for `evseg simulate`")
    parser.add_argument("--out", type=Path, default=Path("docs/pick.gif"))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    frames = animate(options.assets, options.seed)
    palette = frames[-1].quantize(96)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in frames)
    first.save(options.out, save_all=True, append_images=rest, duration=FRAME_MS, loop=0)


if __name__ == "__main__":
    main()
