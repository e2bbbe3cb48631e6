"""Chooses the one grasp of each object that is published in every window."""

from evseg_ros.grasping.jaws import JawGraspPlanner
from evseg_ros.grasping.plan import Plan
from evseg_ros.grasping.suction import SuctionGraspPlanner
from evseg_ros.mapping.scene_map import SceneMap
from evseg_ros.settings import SUCTION, GraspSettings


def plan_grasps(scene: SceneMap, gripper: GraspSettings, earlier: list[Plan]) -> list[Plan]:
    """Plans a grasp for each object. The previous map's plans, `earlier`, keep them steady."""
    if gripper.tools[0] == SUCTION:
        return [SuctionGraspPlanner(shape, scene, gripper).best() for shape in scene.objects]
    plans = []
    for shape in scene.objects:
        last = next((plan for plan in earlier if shape.covers(plan.position)), None)
        plans.append(JawGraspPlanner(shape, scene, gripper, last).best())
    return plans
