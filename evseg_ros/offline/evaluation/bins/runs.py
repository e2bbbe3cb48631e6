"""Empties one simulated bin, and sums up several."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

from evseg_ros.offline.evaluation.bins.attempts import Attempt, JudgedArm
from evseg_ros.offline.evaluation.bins.oracle import Oracle
from evseg_ros.offline.simulation.bins.robot import SimulatedPerceiver
from evseg_ros.offline.simulation.bins.world import World
from evseg_ros.offline.simulation.bins.wrist_camera import WristCamera
from evseg_ros.offline.simulation.scenes.renderer import Renderer
from evseg_ros.picking.answers import State
from evseg_ros.picking.interfaces import Perceiver
from evseg_ros.picking.loop import empty_bin
from evseg_ros.results import Result
from evseg_ros.settings import Settings

# A watcher is called after each window, with the newest result if that window was filmed.
Watcher = Callable[[World, Renderer, Result | None], None]


class BinRun(NamedTuple):
    """The outcome of emptying one bin.

    `left` counts the objects still in the bin at the last answer, whose `state` and `reason` are
    kept. `seconds` is the simulated time.
    """

    objects: int
    left: int
    attempts: list[Attempt]
    fixture_hits: int
    state: State
    reason: str
    seconds: float


def run_bin(
    world: World,
    rig: Settings | None = None,
    *,
    is_oracle: bool = False,
    watch: Watcher = lambda *_: None,
) -> BinRun:
    """Empties the bin. `rig` has the perception's settings, if they differ from the cell's."""
    with closing(WristCamera(world)) as camera:

        def step() -> None:
            world.step()
            watch(world, camera.renderer, None)

        perceiver: Perceiver
        if is_oracle:
            perceiver, arm = Oracle(world, camera.renderer), JudgedArm(world, step, step)
        else:
            perceiver = filmed = SimulatedPerceiver(world, camera, rig)
            filmed.on_result = lambda result: watch(world, camera.renderer, result)
            arm = JudgedArm(world, filmed.film, step)
        answer = empty_bin(perceiver, arm.station())
    left = world.count - len(world.removed)
    ending = answer.state, answer.reason, world.now_us / 1e6
    return BinRun(world.count, left, arm.attempts, world.fixture_hits, *ending)


def summarise(runs: Sequence[BinRun]) -> dict[str, object]:
    """Returns figures that JSON can hold. A share of nothing is None."""
    attempts = [attempt for run in runs for attempt in run.attempts]
    outcomes = Counter(attempt.outcome for attempt in attempts)
    objects, removed = (
        sum(run.objects for run in runs),
        sum(attempt.carried for attempt in attempts),
    )
    return {
        "bins": len(runs),
        "objects": objects,
        "attempts": len(attempts),
        "attempts_that_succeed": outcomes["succeeded"] / len(attempts) if attempts else None,
        "objects_removed": removed / objects if objects else None,
        "table_or_wall_hits": sum(run.fixture_hits for run in runs),
        "bins_emptied": sum(not run.left for run in runs),
        "wrongly_called_empty": sum(run.state is State.EMPTY and run.left > 0 for run in runs),
        "outcomes": dict(outcomes),
        "tools": dict(Counter(attempt.tool for attempt in attempts)),
        "endings": dict(Counter(run.state.value for run in runs)),
    }
