"""Chooses each object's grasp for the topics that stream."""

from evseg_ros.grasping.jaws import JawGrasps
from evseg_ros.grasping.plan import Plan
from evseg_ros.grasping.suction import SuctionGrasps
from evseg_ros.mapping.scene_map import SceneMap
from evseg_ros.settings import SUCTION, GraspSettings


def plan_grasps(scene: SceneMap, gripper: GraspSettings, earlier: list[Plan]) -> list[Plan]:
    """`earlier` has the previous map's plans, which keep the new ones steady."""
    if gripper.tools[0] == SUCTION:
        return [SuctionGrasps(shape, scene, gripper).best() for shape in scene.objects]
    plans = []
    for shape in scene.objects:
        last = next((plan for plan in earlier if shape.covers(plan.position)), None)
        plans.append(JawGrasps(shape, scene, gripper, last).best())
    return plans
