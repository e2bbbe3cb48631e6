# Every setting, at its default. Copy it for `params_file:=` or `evseg run --config`.
# Those marked * can also be set while the nodes run.
/**:
  ros__parameters:
    ### What only the ROS nodes use.
    # Chooses the default topic names. (libcaer, dv, dvs)
    driver: libcaer
    # `camera`, `sim` for the simulated cell, or `demo` or a recording's path to loop. Empty: the
    # driver.
    source: ""
    # With `source: camera`, which one. Empty: the only one.
    camera_serial: ""
    # Which nodes this process holds. Apart, they meet over DDS. (both, synchronizer, inference)
    nodes: both
    # Configure and activate at once. Off: wait for a manager.
    autostart: true

    ### Where events and frames come from.
    # Events topic. Empty: the driver's when live, found by type in a bag.
    events_topic: ""
    # Frames topic. Empty: only the events' own camera's, beside them.
    frames_topic: ""
    # Calibration topic. Empty: `camera_info` beside the events topic.
    camera_info_topic: ""
    # The robot's TF topic, with `_static` added for its fixed links. Empty: `/tf`, or a bag's only
    # one.
    tf_topic: ""
    # Exposure of frames in ROS messages, which lack it, and of `source: camera`. (0 to 1000000)
    exposure_us: 5000

    ### How events are cleaned, drawn and stamped.
    # * Drop pixels that fire far more often than their neighbours.
    hot_pixel_filter: true
    # * Drop events with no active neighbour in their window.
    noise_filter: true
    # * Time bins in `voxel_grid`. (2 to 16)
    voxel_bins: 5
    # The camera's optical frame, when the driver names none.
    camera_frame: event_camera
    # * Seconds added to the windows' ROS time, for stamps and TF. (-10 to 10)
    time_offset: 0.0

    ### How objects are found.
    # How masks are carried between keyframes: `segnet` by measured motion, and `egmm` by its
    # network too. (segnet, egmm)
    mode: segnet
    # The mode's ONNX file, from `evseg export`. Empty: the shipped one.
    model: ""
    # The ONNX file of a slower segmenter that corrects the masks about once a second. `none` is
    # faster and less accurate. Empty: the shipped one, unless the segmenter is your own.
    large_model: ""
    # Where the network runs. `auto` takes TensorRT or CUDA if one works. (auto, cpu, cuda,
    # tensorrt)
    provider: auto
    # CPU threads for the network. (1 to 64)
    threads: 1
    # A detection takes effect so many windows after its keyframe. Allow one for each 10 ms that the
    # detector takes. (0 to 40)
    detection_windows: 2
    # * The score that a new object needs. (0.05 to 1)
    score_threshold: 0.3
    # * Below this joint score of all its objects, a view is empty. 0 turns it off. (0 to 1)
    scene_threshold: 0.5
    # * Smaller masks are not reported. (1 to 100000)
    min_area_px: 20
    # * The best so many are reported. (1 to 200)
    max_objects: 50
    # In mode `egmm`, the ONNX file that finds the objects. Empty: the shipped one.
    segmenter_model: ""
    # In mode `egmm`, track every object found. Off: only those of prompts.
    auto_seed: true
    # In mode `egmm`, further objects are carried as in mode `segnet`. (1 to 50)
    max_tracked: 16

    ### How grasps are found in metres.
    # From ROS, Kalibr, OpenCV or dv-processing. Empty: the driver's `CameraInfo`.
    calibration_file: ""
    # The picture's width and height, for a lens that is given here in place of `calibration_file`.
    # Zeros: none is.
    lens_size: [0, 0]
    # That lens's fx, fy, cx and cy, in pixels.
    lens_intrinsics: [0.0, 0.0, 0.0, 0.0]
    # That lens's k1, k2, p1, p2 and k3, as in `plumb_bob`.
    lens_distortion: [0.0, 0.0, 0.0, 0.0, 0.0]
    # The TF frame that the camera is fixed in, for a mount that is given here. Empty: TF has the
    # mount.
    mount_frame: ""
    # The camera's x, y and z in `mount_frame`, in metres.
    mount_position: [0.0, 0.0, 0.0]
    # The optical frame's orientation in `mount_frame`, as x, y, z and w.
    mount_orientation: [0.0, 0.0, 0.0, 1.0]
    # The fixed frame that grasps are given in.
    target_frame: base_link
    # A frame whose z points up from the table, whose height is then known. Empty: `target_frame`
    # points up, and the table's height is measured.
    support_frame: ""
    # The z in `support_frame` of the table top or bin floor, in metres. (-10 to 10)
    support_height: 0.0
    # The direction in `support_frame` that is up from a table that slopes. `support_height` is then
    # measured along it.
    support_normal: [0.0, 0.0, 1.0]
    # The least and greatest height of the objects, in metres. A fixed camera needs it, and
    # `support_frame`. Zeros: unknown.
    object_height: [0.0, 0.0]
    # How far the camera may be from its stated pose, in metres. (0 to 0.05)
    mount_tolerance: 0.003
    # How far the camera may be turned from its stated pose, in degrees. (0 to 5)
    mount_angle_tolerance: 1.0
    # How far the calibration's focal length may be off, as a share of it. (0 to 0.1)
    focal_tolerance: 0.02
    # How far the camera's clock may be from TF's, in seconds. (0 to 0.1)
    time_tolerance: 0.03
    # * The score that `best_grasp` needs. (0 to 1)
    min_grasp_score: 0.1
    # What grasps are planned for. With `both`, answers to a planner have both kinds, and the topics
    # that stream have the jaws'. (jaws, suction, both)
    gripper: jaws
    # How far the gripper opens, in metres. (0.005 to 0.5)
    max_opening: 0.085
    # From the fingertips to the palm, in metres. (0.005 to 0.5)
    finger_length: 0.05
    # Across the closing direction, in metres. (0.001 to 0.2)
    finger_width: 0.02
    # Along the closing direction, in metres. (0.001 to 0.2)
    finger_thickness: 0.01
    # Metres from the fingertips back to the link whose pose ROS gets. (-1 to 1)
    tool_offset: 0.0
    # Of the suction cup and its stem, in metres. (0.005 to 0.15)
    cup_diameter: 0.02
    # From the cup's lip to its holder, in metres. (0.01 to 0.5)
    cup_length: 0.15
    # Of what holds the cup's stem, in metres. (0.005 to 0.5)
    cup_holder_diameter: 0.06
    # Metres from the cup's lip back to the link whose pose ROS gets. (-1 to 1)
    cup_offset: 0.0
    # * The lowest x, y and z of the fingertips, in `target_frame`.
    workspace_min: [-1000.0, -1000.0, -1000.0]
    # * The highest x, y and z.
    workspace_max: [1000.0, 1000.0, 1000.0]
    # The height in metres of a bin's walls, if the workspace's x and y are its inner floor. Zero:
    # walls are measured. (0 to 1)
    bin_height: 0.0
    # A PNG of the sensor's size, above 0 where the gripper shows. Empty: none.
    gripper_mask: ""

    ### What the simulated cell holds.
    # A folder whose `meshes/` has the parts, at their true size. Empty: random shapes.
    sim_assets: ""
    # How many lie in the bin. (0 to 40)
    sim_objects: 10
    # They are all copies of one part.
    sim_identical: false
    # The inner length, width and height of the bin, each 0.02 to 0.6 m.
    sim_bin: [0.36, 0.26, 0.12]
    # The camera gets 4% of the usual light.
    sim_dark: false
    # Chooses the objects, the bin and the light. (0 to 2147483647)
    sim_seed: 0
