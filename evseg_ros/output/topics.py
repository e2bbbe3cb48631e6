"""Lists every topic and service in the nodes' namespace. docs/reference.md is written from it."""

from typing import NamedTuple

from evseg_ros.sensor.definitions import IMAGE_TYPE


class Topic(NamedTuple):
    type_name: str
    content: str


_BOXES = "vision_msgs/msg/Detection2DArray"
RESULTS = {
    "masks": Topic(
        IMAGE_TYPE,
        "The instance masks, as `mono16` at the sensor's size. Each pixel holds its object's id, "
        "and 0 is the background",
    ),
    "centroids": Topic(_BOXES, "Each object's [grasp in pixels](ros.md#grasps-in-pixels)"),
    "detections": Topic(
        _BOXES,
        "Each object's axis-aligned bounding box and score, and its class if the model has classes",
    ),
    "overlay": Topic(
        IMAGE_TYPE,
        "A `bgr8` picture of the masks, ids and grasps over the frame and events. The best grasp "
        "is green, and impossible grasps are red crosses. Once the camera rests, dots show the "
        "map, from blue at the table to red at 15 cm above it",
    ),
    "grasps": Topic(
        "vision_msgs/msg/Detection3DArray",
        "Each located object's [grasp in metres](grasps.md), best first, in `target_frame`",
    ),
    "best_grasp": Topic(
        "geometry_msgs/msg/PoseStamped",
        "The first of `grasps`. It is sent only if the current window shows the object there, "
        "and the grasp's score reaches `min_grasp_score`",
    ),
    "markers": Topic(
        "visualization_msgs/msg/MarkerArray",
        "The table, and each object's shape and jaws, for rviz2. The best grasp is green, and "
        "the others are blue. A grasp is grey if it is only held from an earlier window, and red "
        "if it is impossible",
    ),
    "points": Topic(
        "sensor_msgs/msg/PointCloud2",
        "The [map](grasps.md#the-map) in `target_frame`. It is sent when it changes, and "
        "otherwise once a second",
    ),
}
WINDOWS = {
    "event_frame": Topic(
        IMAGE_TYPE, "Each pixel's counts of OFF and ON events in the window, as `32FC2`"
    ),
    "voxel_grid": Topic(
        IMAGE_TYPE,
        "Each pixel's ON minus OFF events, spread over `voxel_bins` time bins. With the default "
        "of 5 bins, the encoding is `32FC5`",
    ),
    "windows": Topic(
        "std_msgs/msg/UInt8MultiArray",
        "The windows, for an inference node in another process. The format may change between "
        "releases",
    ),
}
PROMPTS = {
    "prompt/mask": Topic(
        IMAGE_TYPE,
        "A `mono8` or `mono16` mask at the sensor's size. Each value above 0 becomes a tracked "
        "object with that id. It replaces any object that has the id, or that it mostly covers",
    ),
    "prompt/click": Topic(
        "geometry_msgs/msg/PointStamped",
        "Tracks the object at the pixel whose column is `x` and whose row is `y`. An object that "
        "is tracked already keeps its id",
    ),
    "prompt/remove": Topic(
        "std_msgs/msg/UInt16",
        "Stops reporting the object with this id. The segmenter does not bring the object back "
        "while it stays in view",
    ),
    "prompt/reset": Topic("std_msgs/msg/Empty", "Forgets all objects"),
}
_TEXT = "diagnostic_msgs/msg/KeyValue"
REQUESTS = {
    "request": Topic(
        _TEXT,
        "`value` is a planner's [request](planner.md#requests), and `key` is a name that the reply "
        "repeats",
    ),
}
REPLIES = {
    "reply": Topic(
        _TEXT, "`value` is the [reply](planner.md#replies) as JSON, and `key` is the request's key"
    ),
    "offers": Topic(
        "vision_msgs/msg/Detection3DArray",
        "The [grasps of each answer](planner.md#answers-as-messages), best first",
    ),
    "scan_advice": Topic(
        "geometry_msgs/msg/PoseStamped",
        "Where to scan, sent with each answer that advises a scan. Scan above this position, and "
        "set off along the pose's x axis",
    ),
}
SERVICES = {
    "ask": Topic(
        "std_srvs/srv/Trigger",
        "Asks for grasps on any object. `success` means that there are grasps, and `message` "
        "holds the [reply](planner.md#replies)",
    ),
    "start_scan": Topic("std_srvs/srv/Trigger", "Drops the map, so that a new scan starts afresh"),
    "plan_grasps": Topic(
        "moveit_msgs/srv/GraspPlanning",
        "Asks for grasps [in MoveIt's terms](moveit.md#the-graspplanning-service). It is served "
        "only if `moveit_msgs` is installed",
    ),
}
_GOAL = "geometry_msgs/msg/PoseStamped"
CELL_COMMANDS = {
    "cell/move_to": Topic(_GOAL, "Moves the tool's link up, across and down to this pose"),
    "cell/move_straight": Topic(_GOAL, "Moves the tool's link to this pose along a straight line"),
    "cell/scan": Topic(
        "geometry_msgs/msg/PoseArray",
        "Moves the camera's optical frame up, across and down to the first pose, and then through "
        "the other poses",
    ),
    "cell/tool": Topic(
        "std_msgs/msg/String", "Changes the tool to `jaws` or `suction`, and lets go of any object"
    ),
    "cell/jaws": Topic(
        "std_msgs/msg/Float64", "Opens the jaws to this gap in metres. A value of 0 grips"
    ),
    "cell/suction": Topic("std_msgs/msg/Bool", "Turns the vacuum on or off"),
}
CELL_STATE = {
    "cell/state": Topic(
        "diagnostic_msgs/msg/DiagnosticStatus",
        "[The hand's and the bin's state](planner.md#the-cells-state), every 25 ms",
    ),
}
