"""Finds and loads the meshes and pictures in a user's folder."""

import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import trimesh

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.offline.simulation.scenes.shapes import Shape

_MESHES = {".obj", ".stl", ".ply", ".glb"}
_PICTURES = {".jpg", ".jpeg", ".png"}
_HELD_OUT_ONE_IN = 5
_SIZES_M = 0.005, 0.5


@dataclass(frozen=True)
class Assets:
    """The files that scenes are made from. Any missing kind is made procedurally."""

    meshes: tuple[Path, ...] = ()
    surfaces: tuple[Path, ...] = ()
    pictures: tuple[Path, ...] = ()
    # Each mesh's class is the folder that it is in under `meshes/`, or else its own name.
    mesh_classes: tuple[str, ...] = ()

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.mesh_classes))

    @classmethod
    def find(cls, folder: Path, *, held_out: bool | None = False) -> "Assets":
        """Searches the folder's `meshes/`, `surfaces/` and `pictures/`.

        A fifth of the files, chosen by name, are held out for scoring. With `held_out`, it returns
        only those; with False, only the others; and with None, all files.
        """

        def search(name: str, suffixes: set[str]) -> tuple[Path, ...]:
            return tuple(
                path
                for path in sorted((folder / name).rglob("*"))
                if path.suffix.lower() in suffixes
                and held_out in (None, _is_held_out(path.relative_to(folder)))
            )

        meshes = search("meshes", _MESHES)
        places = (path.relative_to(folder / "meshes").with_suffix("") for path in meshes)
        classes = tuple(place.parts[0] for place in places)
        assets = cls(meshes, search("surfaces", _PICTURES), search("pictures", _PICTURES), classes)
        if assets == cls():
            raise EvsegError(f"{folder}: nothing to use under meshes/, surfaces/ or pictures/")
        return assets


def _is_held_out(relative: Path) -> bool:
    return zlib.crc32(relative.as_posix().encode()) % _HELD_OUT_ONE_IN == 0


def true_scale(path: Path) -> float:
    """Returns the factor from the mesh's unit, which is metres or millimetres, to metres.

    The size tells the unit, because no graspable object has a size that suits both.
    """
    longest = float(load_mesh(path)[0].extent.max())
    for scale in (1, 0.001):
        if _SIZES_M[0] <= longest * scale <= _SIZES_M[1]:
            return scale
    raise EvsegError(f"{path}: is {longest:g} long, not 0.005 to 0.5 in metres or 5 to 500 in mm")


@lru_cache(maxsize=512)
def load_mesh(path: Path) -> tuple[Shape, Array | None]:
    """Returns the mesh's shape, and its RGB texture if it has one."""
    try:
        mesh = trimesh.load_mesh(path)
    except Exception as error:  # Each of trimesh's parsers fails in its own way.
        raise EvsegError(f"{path}: not a readable mesh ({error})") from error
    if len(mesh.faces) < 4:
        raise EvsegError(f"{path}: a mesh needs at least 4 faces")
    vertices, uv = np.array(mesh.vertices), getattr(mesh.visual, "uv", None)
    material = getattr(mesh.visual, "material", None)
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    if uv is None:
        uv, image = vertices[:, :2] / mesh.extents.max(), None
    # MuJoCo counts texture rows from the top, and mesh files from the bottom.
    shape = Shape(vertices, np.array(mesh.faces), np.array(uv) * (1, -1) + (0, 1)).centred()
    return shape, None if image is None else np.array(image.convert("RGB"))
