"""Writes resource/demo.mcap: one scan of a simulated bin, as a robot's topics would carry it."""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from evseg_ros.offline.simulation.scenes.opengl import open_opengl
from evseg_ros.offline.simulation.sensor.driver_bags import DriverBag
from evseg_ros.resources import DEMO_SCAN
from evseg_ros.sensor.bag_writer import new_bag
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import Settings

ROOT = Path(__file__).resolve().parent.parent
WINDOWS = 120

_AT_REST_US, _EVENT_STEP_US = 1_000_000, 1_000


def film(settings: Settings) -> Iterator[Item]:
    open_opengl()
    from evseg_ros.offline.simulation.bins.world import World
    from evseg_ros.offline.simulation.bins.wrist_camera import WristCamera
    from evseg_ros.offline.simulation.robot.camera import CAMERA_ON_TOOL
    from evseg_ros.picking.paths import scan_path

    world = World(settings)
    # The end of the usual scan is enough, and leaves more of the file's size for the result.
    path = scan_path(world.overview, world.heights_m)[8:]
    poses = [pose @ np.linalg.inv(CAMERA_ON_TOOL) for pose in path]
    world.hand.put_at(poses[0])
    world.hand.follow(poses[1:])
    with closing(WristCamera(world)) as camera:
        yield from camera.fixed_items()
        for _ in range(WINDOWS):
            world.step()
            yield from camera.window_items()


def shrink(items: Iterator[Item]) -> Iterator[Item]:
    """Leaves out noise, which does not compress. That halves the file."""
    picture = None
    for item in items:
        if isinstance(item, Frame):
            if picture is None or item.mid_exposure_us < _AT_REST_US:
                picture = item.image & 0xFF00
            yield replace(item, image=picture)
        elif isinstance(item, EventBatch):
            events = item.events.copy()
            events["t_us"] -= events["t_us"] % _EVENT_STEP_US
            yield replace(item, events=np.sort(events, order=["t_us", "x", "y"]))
        else:
            yield item


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--out", type=Path, default=ROOT / DEMO_SCAN)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        with new_bag(Path(scratch, "bag")) as writer:
            bag = DriverBag(writer, "libcaer_cmp")
            for item in shrink(film(Settings(sim_objects=5, sim_seed=options.seed))):
                bag.write(item)
        shutil.copyfile(next(Path(scratch, "bag").glob("*.mcap")), options.out)
    print(f"{options.out}: {options.out.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
