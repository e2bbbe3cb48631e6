"""Every topic under the nodes' namespace. docs/reference.md is written from these."""

from typing import NamedTuple

from evseg_ros.sensor.definitions import IMAGE_TYPE


class Topic(NamedTuple):
    type_name: str
    content: str


_BOXES = "vision_msgs/msg/Detection2DArray"
RESULTS = {
    "masks": Topic(
        IMAGE_TYPE, "`mono16`, at the sensor's size. A pixel is its object's id; 0 is background"
    ),
    "centroids": Topic(_BOXES, "Each object's [grasp in pixels](ros.md#grasps-in-pixels)"),
    "detections": Topic(_BOXES, "Each object's upright box, score, and class if the model has any"),
    "overlay": Topic(
        IMAGE_TYPE,
        "`bgr8`: masks, ids and grasps over the frame and events. The best grasp is green, and "
        "impossible ones are red crosses. Once the camera rests, dots show the map, from blue at "
        "the table to red at 15 cm above it",
    ),
    "grasps": Topic(
        "vision_msgs/msg/Detection3DArray",
        "Each located object's [grasp in metres](grasps.md), best first, in `target_frame`",
    ),
    "best_grasp": Topic(
        "geometry_msgs/msg/PoseStamped",
        "The first of those, only if it is fresh and its score reaches `min_grasp_score`",
    ),
    "markers": Topic(
        "visualization_msgs/msg/MarkerArray",
        "The table, and each object's shape and jaws: green for the best, blue for others, grey "
        "if held, red if impossible",
    ),
    "points": Topic(
        "sensor_msgs/msg/PointCloud2",
        "The [map](grasps.md#the-map) in `target_frame`, when it changes and once a second",
    ),
}
WINDOWS = {
    "event_frame": Topic(IMAGE_TYPE, "`32FC2`: counts of OFF and ON events"),
    "voxel_grid": Topic(IMAGE_TYPE, "`32FC5`: signed events, shared between `voxel_bins` bins"),
    "windows": Topic(
        "std_msgs/msg/UInt8MultiArray",
        "For an inference node elsewhere. Its form may change between releases",
    ),
}
PROMPTS = {
    "prompt/mask": Topic(
        IMAGE_TYPE,
        "`mono8` or `mono16`, at the sensor's size. Tracks each value above 0 under that id. It "
        "replaces the object of that id, and any that it mostly covers",
    ),
    "prompt/click": Topic(
        "geometry_msgs/msg/PointStamped",
        "Tracks the object at the pixel u = `x`, v = `y`. One that is tracked already keeps its id",
    ),
    "prompt/remove": Topic(
        "std_msgs/msg/UInt16",
        "Stops reporting that id. The segmenter does not bring it back while it stays in view",
    ),
    "prompt/reset": Topic("std_msgs/msg/Empty", "Forgets all objects"),
}
_TEXT = "diagnostic_msgs/msg/KeyValue"
REQUESTS = {
    "request": Topic(
        _TEXT, "`value` is a planner's [request](planner.md#requests), and `key` names it"
    ),
}
REPLIES = {
    "reply": Topic(
        _TEXT, "`value` is the [reply](planner.md#replies) as JSON, and `key` is its request's"
    ),
    "offers": Topic(
        "vision_msgs/msg/Detection3DArray",
        "The [grasps of each answer](planner.md#answers-as-messages), best first",
    ),
    "scan_advice": Topic(
        "geometry_msgs/msg/PoseStamped",
        "Sent with each answer that advises a scan. Scan above this point, and set off along its x",
    ),
}
SERVICES = {
    "ask": Topic(
        "std_srvs/srv/Trigger",
        "Asks for any object. `success` means that there are grasps, and `message` has the "
        "[reply](planner.md#replies)",
    ),
    "start_scan": Topic("std_srvs/srv/Trigger", "Drops the map, so that a new scan starts afresh"),
    "plan_grasps": Topic(
        "moveit_msgs/srv/GraspPlanning",
        "[Asks in MoveIt's terms](moveit.md#the-graspplanning-service), if `moveit_msgs` is there",
    ),
}
_GOAL = "geometry_msgs/msg/PoseStamped"
CELL_COMMANDS = {
    "cell/move_to": Topic(_GOAL, "Takes the tool's link up, across and down to this pose"),
    "cell/move_straight": Topic(_GOAL, "Takes the tool's link there along a straight line"),
    "cell/scan": Topic(
        "geometry_msgs/msg/PoseArray",
        "Takes the camera's optical frame up, across and down to the first pose, and then through "
        "the others",
    ),
    "cell/tool": Topic("std_msgs/msg/String", "Changes to `jaws` or `suction`, and lets go"),
    "cell/jaws": Topic("std_msgs/msg/Float64", "Opens the jaws by so many metres. 0 grips"),
    "cell/suction": Topic("std_msgs/msg/Bool", "Turns the vacuum on or off"),
}
CELL_STATE = {
    "cell/state": Topic(
        "diagnostic_msgs/msg/DiagnosticStatus",
        "[The hand's and the bin's state](planner.md#the-cells-state), every 25 ms",
    ),
}
