"""Defines the kinds of scene.

Real tables hold objects that belong together, and that are arranged in typical ways.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.scenes import shapes, textures
from evseg_ros.offline.simulation.scenes.assets import Assets


@dataclass(frozen=True)
class Theme:
    """The ranges and chances from which one kind of scene is drawn.

    `shapes` has the chance of each procedural shape. A scene draws one value from each tuple whose
    name ends in `_shares`. `spread` is the range of the layout's half width, divided by the square
    root of the objects' total footprint. `framing` is the range of the picture's half height,
    divided by the layout's radius.
    """

    shapes: tuple[float, ...]
    texture: Callable[[Generator, Assets], Array]
    mesh_shares: tuple[float, ...]
    twin_shares: tuple[float, ...]
    beside_shares: tuple[float, ...]
    stack_shares: tuple[float, ...]
    spread: tuple[float, float]
    sheet_chance: float
    most_objects: tuple[int, ...]
    fewest_objects: int = 1
    framing: tuple[float, float] = (0.55, 2.6)
    tidy_chance: float = 0.4
    rows_chance: float = 0.03
    bin_chance: float = 0.2
    # Objects stand one behind another as the camera sees them, and often in flat light.
    is_lined_up: bool = False
    # The scene has only the user's meshes, at their true size, on the user's table tops.
    is_faithful: bool = False
    # This is the share of objects that have several parts. If it is given, meshes get several
    # materials too, and a few objects are transparent.
    assembly_shares: tuple[float, ...] = ()
    tumbled_chance: float = 0.15
    # A moulded tote, or else a printed mat, takes the place of the plain bin and sheets.
    tote_chance: float = 0.0
    mat_chance: float = 0.0
    # This share of the views is from nearly straight above, beyond those that every theme has.
    overhead_chance: float = 0.0


MIXED = Theme(
    shapes=shapes.ANYTHING,
    texture=textures.object_texture,
    mesh_shares=(0, 0.3, 0.5, 0.9),
    twin_shares=(0, 0, 0, 0.15, 0.15, 0.4, 1),
    beside_shares=(0, 0.4, 0.9),
    stack_shares=(0, 0, 0.2, 0.6),
    spread=(0.3, 1.0),
    sheet_chance=0.15,
    most_objects=(6, 12, 18),
)
GROCERIES = Theme(
    shapes=shapes.PACKAGES,
    texture=textures.package_texture,
    mesh_shares=(0, 0.15, 0.35),
    twin_shares=(0, 0, 0.2),
    beside_shares=(0.5, 1),
    stack_shares=(0, 0.3, 0.7),
    spread=(0.3, 0.9),
    sheet_chance=0.05,
    most_objects=(6, 10, 15),
    fewest_objects=3,
    framing=(0.7, 2.6),
)
WORKSHOP = Theme(
    shapes=shapes.SMALL_PARTS,
    texture=textures.material_texture,
    mesh_shares=(0, 0, 0, 0.3),
    twin_shares=(0.3, 0.8, 1),
    beside_shares=(0, 0, 0.3),
    stack_shares=(0, 0, 0.15),
    spread=(0.8, 2.4),
    sheet_chance=0.5,
    most_objects=(8, 15, 22),
    fewest_objects=3,
    framing=(0.5, 2.8),
    rows_chance=0.15,
)
# This theme has a few packages that all touch, where objects are hardest to tell apart.
STACKS = replace(
    GROCERIES,
    mesh_shares=(0, 0, 0.15),
    beside_shares=(1,),
    stack_shares=(0, 0.5, 1),
    spread=(0.2, 0.4),
    most_objects=(3, 4, 5),
    fewest_objects=2,
    framing=(1.0, 3.2),
    tidy_chance=0.6,
    rows_chance=0,
)
LINEUP = replace(
    STACKS, most_objects=(2, 3, 3, 5), framing=(0.95, 2.3), bin_chance=0.05, is_lined_up=True
)
BARE = replace(MIXED, most_objects=(0,), fewest_objects=0, sheet_chance=0.2, bin_chance=0.6)
CELL = replace(
    MIXED,
    texture=textures.material_texture,
    twin_shares=(0,),
    stack_shares=(0, 0, 0.2),
    spread=(0.5, 1.2),
    most_objects=(4, 8, 12),
    framing=(0.8, 2.2),
    sheet_chance=0,
    is_faithful=True,
)
# This theme has objects of several parts, alone or nearly so. Nothing else in such a scene shows
# which parts belong together.
LONE = replace(
    MIXED,
    mesh_shares=(1, 1, 0.6),
    assembly_shares=(0, 0.6, 1),
    twin_shares=(0,),
    beside_shares=(0, 0, 0.6),
    stack_shares=(0,),
    spread=(0.6, 1.4),
    most_objects=(1, 1, 2, 4),
    framing=(0.8, 3.2),
    tote_chance=0.15,
    mat_chance=0.2,
    overhead_chance=0.3,
)
CLUTTER = replace(
    MIXED,
    mesh_shares=(0.3, 0.6, 0.9),
    assembly_shares=(0.15, 0.4, 0.7),
    twin_shares=(0, 0, 0.15),
    spread=(0.22, 0.7),
    most_objects=(6, 12, 18),
    fewest_objects=3,
    framing=(0.55, 1.8),
    tidy_chance=0.15,
    tote_chance=0.55,
    mat_chance=0.25,
    overhead_chance=0.45,
)
HEAPS = replace(
    CLUTTER,
    shapes=shapes.BULK_PARTS,
    mesh_shares=(0, 0, 1),
    assembly_shares=(0, 0, 0, 1),
    twin_shares=(1, 1, 0.85),
    beside_shares=(0, 0.5, 1),
    stack_shares=(0, 0.2, 0.5),
    spread=(0.25, 0.8),
    most_objects=(10, 18, 28),
    fewest_objects=5,
    framing=(0.55, 2.2),
    tidy_chance=0.3,
    tumbled_chance=0.35,
    tote_chance=0.4,
    overhead_chance=0.3,
)
EMPTY = replace(BARE, tote_chance=0.45, mat_chance=0.45, overhead_chance=0.3)
THEMES = {
    "mixed": MIXED,
    "groceries": GROCERIES,
    "workshop": WORKSHOP,
    "stacks": STACKS,
    "lineup": LINEUP,
    "bare": BARE,
    "lone": LONE,
    "clutter": CLUTTER,
    "heaps": HEAPS,
    "empty": EMPTY,
    "cell": CELL,
}


def random_theme(rng: Generator) -> Theme:
    return (MIXED, GROCERIES, WORKSHOP, STACKS)[rng.choice(4, p=[0.34, 0.15, 0.21, 0.3])]
