"""Checks of the simulated cell, which test_bins.py runs in processes of their own."""

from contextlib import closing

from evseg_ros.offline.evaluation.bins.attempts import JudgedArm
from evseg_ros.offline.evaluation.bins.oracle import Oracle
from evseg_ros.offline.simulation.bins.world import World
from evseg_ros.offline.simulation.scenes.renderer import Renderer
from evseg_ros.picking.answers import Offer
from evseg_ros.picking.loop import pick
from evseg_ros.settings import Settings
from support.blocks import looking_down


def attempt(world, tool, x, y, z, opening=0.085):
    arm = JudgedArm(world, world.step, world.step)
    pose = looking_down(x, y, z, (0, 0, 0))
    pick(Offer("", 1, "", tool, pose, opening, 0.04, 1, 0.2), arm.station())
    return arm.attempts[0].outcome


def check_the_judge_and_the_cup(assets):
    """`assets` holds a cube of 4 cm."""
    world = World(Settings(sim_assets=assets, sim_objects=1, gripper="both"))
    x, y = world.places[0, :2] = 0.05, 0
    beside = -0.05, 0
    assert attempt(world, "jaws", *beside, 0.01) == "missed"
    assert attempt(world, "suction", x, y, 0.05) == "missed"
    assert attempt(world, "suction", x + 0.021, y, 0.038) == "missed"
    assert attempt(world, "jaws", x, y, 0.02, opening=0.005) == "bumped"
    assert not world.fixture_hits
    assert attempt(world, "jaws", *beside, 0.0) == "bumped"
    assert attempt(world, "suction", *beside, 0.0) == "bumped"
    assert world.fixture_hits >= 2
    with closing(Renderer(world.scene)) as renderer:
        offers = Oracle(world, renderer).ask().offers
    assert {offer.tool for offer in offers} == {"jaws", "suction"}
    cup = next(offer for offer in offers if offer.tool == "suction")
    assert attempt(world, "suction", *cup.pose[:3, 3]) == "succeeded"
    assert world.removed == {1}
