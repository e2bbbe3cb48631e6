"""Films and segments the benchmark's scans. Both take seconds, so a folder can keep them."""

import hashlib
import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import lz4.frame
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.files import whole_file
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.scenes.scene import Scene
from evseg_ros.offline.simulation.sensor.davis import DARK, DavisSettings
from evseg_ros.pipeline import Perception, Result
from evseg_ros.resources import EGMM_MODEL, LARGE_MODEL, SEGNET_MODEL, shipped_file
from evseg_ros.sensor.data import Frame
from evseg_ros.sensor.rig import Item, Rig
from evseg_ros.settings import parse_settings
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import WINDOW_US
from picks.cells import CellSetup, filmed_cell
from picks.scans import ARC, SCAN_WINDOWS, Scan

_Cached = TypeVar("_Cached")

LIGHTS = {"lit": DavisSettings(), "dark": DARK}
DEPTH_STAMP_US = 17 * WINDOW_US


def _either_scan(*setups: CellSetup) -> tuple[CellSetup, ...]:
    return tuple(replace(setup, bend=bend) for setup in setups for bend in (ARC, 0))


# Each kind of cell takes its setups in turn.
CELLS = {
    "one": (CellSetup(1),),
    "six": (CellSetup(6),),
    "straight": (CellSetup(6, bend=0),),
    "bin": (CellSetup(6, around="bin"),),
    "heap": _either_scan(CellSetup(8, "pile", "bin"), CellSetup(10, "markers")),
    "posts": _either_scan(CellSetup(2, around="posts")),
    "flat": _either_scan(CellSetup(4, "flat"), CellSetup(4, "flat", "plain table")),
    "belt": _either_scan(CellSetup(4, around="belt")),
    "fixed": (CellSetup(1, scan_length_m=0), CellSetup(3, scan_length_m=0)),
}


@dataclass(frozen=True)
class ScanRecording:
    """One filmed scan, with its scene and its truth.

    `streams` has what the robot published in each of `LIGHTS`. `instances` has each window's true
    masks, and `depth_m` the true depth at `DEPTH_STAMP_US`.
    """

    scene: Scene
    scan: Scan
    streams: dict[str, list[Item]]
    instances: dict[int, Array]
    depth_m: Array


@dataclass(frozen=True)
class SceneKey:
    """The identity of one scene. `cache` holds pickles, so it must be a folder of your own."""

    cell: str
    seed: int
    assets: Assets
    cache: Path | None = None

    def recording(self) -> ScanRecording:
        return self._cached("scan", self._film)

    def results(
        self, recording: ScanRecording, light: str, mode: str, frames: bool
    ) -> list[Result]:
        """Returns each window with its masks, which no fault of the rig changes."""
        items = [item for item in recording.streams[light] if frames or not isinstance(item, Frame)]
        windows = list(Synchronizer().cut(Rig().sift(items)))

        def segment() -> list[tuple[Array, object, bool]]:
            results = map(Perception(parse_settings({"mode": mode})).process, windows)
            return [(result.masks, result.objects, result.stale) for result in results]

        files = map(shipped_file, (SEGNET_MODEL, LARGE_MODEL, EGMM_MODEL))
        weights = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]
        found = self._cached(f"{light}_{mode}_{frames}_{weights}", segment)
        return [Result(window, *rest) for window, rest in zip(windows, found, strict=True)]  # type: ignore[arg-type]

    def _film(self) -> ScanRecording:
        rng = np.random.default_rng([self.seed, zlib.crc32(self.cell.encode())])
        setup = CELLS[self.cell][self.seed % len(CELLS[self.cell])]
        with filmed_cell(rng, self.assets, setup) as (scene, scan, _, camera):
            streams = {
                name: list(scan.stream(camera, sensor, rng)) for name, sensor in LIGHTS.items()
            }
            stamps_us = range(0, (SCAN_WINDOWS + 1) * WINDOW_US, WINDOW_US)
            instances = {stamp_us: camera.instances(stamp_us) for stamp_us in stamps_us}
            recording = ScanRecording(
                scene, scan, streams, instances, camera.depth_m(DEPTH_STAMP_US)
            )
        # Nothing is drawn from here on, and blank textures take no room in the cache.
        scene.model.tex_data[:] = 0
        return recording

    def _cached(self, name: str, make: Callable[[], _Cached]) -> _Cached:
        if self.cache is None:
            return make()
        path = self.cache / f"{self.cell}_{self.seed}_{name}.lz4"
        if path.exists():
            value: _Cached = pickle.loads(lz4.frame.decompress(path.read_bytes()))
            return value
        value = make()
        with whole_file(path) as partial:
            partial.write_bytes(lz4.frame.compress(pickle.dumps(value)))
        return value
