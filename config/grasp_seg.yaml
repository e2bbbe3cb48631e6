# Every setting, at its default. Copy it for `params_file:=` or `evseg run --config`.
# Those marked * can also be set while the nodes run.
/**:
  ros__parameters:
    ### What only the ROS nodes use.
    # The camera's driver, which chooses the default topic names. (libcaer, dv, dvs)
    driver: libcaer
    # Where the data comes from, in place of a driver. `camera` opens the camera directly, `sim`
    # uses the simulated cell, and `demo` or a recording's path is replayed in a loop. If it is
    # empty, the driver's topics are read.
    source: ""
    # With `source: camera`, the serial number of the camera to open. It may be empty if only one
    # camera is connected.
    camera_serial: ""
    # The nodes that this process runs. Nodes in separate processes pass windows over DDS. (both,
    # synchronizer, inference)
    nodes: both
    # Configures and activates the nodes at once. If it is off, they wait for a lifecycle manager.
    autostart: true

    ### Where events and frames come from.
    # The events topic. If it is empty, the nodes use the driver's usual topic, and a bag's topic is
    # found by its type.
    events_topic: ""
    # The frames topic, or `none` for no frames. If it is empty, frames are taken only from the
    # event camera's own topic, beside the events.
    frames_topic: ""
    # The calibration topic. If it is empty, `camera_info` beside the events topic is used.
    camera_info_topic: ""
    # The robot's TF topic. Its static transforms are read from the same name with `_static` added.
    # If it is empty, `/tf` is used, or a bag's only TF topic.
    tf_topic: ""
    # The frames' exposure time in microseconds, which ROS messages do not carry. With `source:
    # camera`, the camera is set to it. (0 to 1000000)
    exposure_us: 5000

    ### How events are cleaned, drawn and stamped.
    # * Drops the events of pixels that fire far more often than their neighbours.
    hot_pixel_filter: true
    # * Drops an event if no neighbouring pixel fires in the same window.
    noise_filter: true
    # * The number of time bins in the topic `voxel_grid`. (2 to 16)
    voxel_bins: 5
    # The name of the camera's optical frame, if the driver names none.
    camera_frame: event_camera
    # * The seconds added to each window's ROS time, for stamps and TF lookups. (-10 to 10)
    time_offset: 0.0

    ### How objects are found.
    # How masks are carried between the keyframes on which the segmenter runs. `segnet` moves them
    # by measured motion, and `egmm` also uses the tracker network. (segnet, egmm)
    mode: segnet
    # The ONNX file of the mode's network, from `evseg export`. If it is empty, the shipped model is
    # used.
    model: ""
    # The ONNX file of a slower segmenter that corrects the masks about once a second. `none` leaves
    # it out, which is faster and less accurate. If it is empty, the shipped model is used, unless
    # the segmenter is your own.
    large_model: ""
    # Where the networks run. `auto` uses TensorRT or CUDA if one works, and otherwise the CPU.
    # (auto, cpu, cuda, tensorrt)
    provider: auto
    # The number of CPU threads for each network. (1 to 64)
    threads: 1
    # The number of windows after its keyframe at which a detection takes effect. Allow one window
    # for each 10 ms that the segmenter takes. (0 to 40)
    detection_windows: 2
    # * The detection score that a new object needs. (0.05 to 1)
    score_threshold: 0.3
    # * A view counts as empty if the joint score of all its detections is below this. 0 turns the
    # check off. (0 to 1)
    scene_threshold: 0.5
    # * Masks with fewer pixels are not reported. (1 to 100000)
    min_area_px: 20
    # * The most objects that are reported. The best are kept. (1 to 200)
    max_objects: 50
    # In mode `egmm`, the ONNX file of the segmenter that finds the objects. If it is empty, the
    # shipped model is used.
    segmenter_model: ""
    # In mode `egmm`, tracks every object that the segmenter finds. If it is off, only prompted
    # objects are tracked.
    auto_seed: true
    # In mode `egmm`, the most objects that the tracker network follows. Further objects are carried
    # as in mode `segnet`. (1 to 50)
    max_tracked: 16

    ### How grasps are found in metres.
    # A calibration file from ROS, Kalibr, OpenCV or dv-processing. If it is empty and no lens is
    # given below, the driver's `CameraInfo` is used.
    calibration_file: ""
    # The picture's width and height in pixels, for a lens that is given here in place of
    # `calibration_file`. Zeros mean that no lens is given here.
    lens_size: [0, 0]
    # The fx, fy, cx and cy of the lens that is given here, in pixels.
    lens_intrinsics: [0.0, 0.0, 0.0, 0.0]
    # The k1, k2, p1, p2 and k3 of the lens that is given here, as in `plumb_bob`.
    lens_distortion: [0.0, 0.0, 0.0, 0.0, 0.0]
    # The TF frame that the camera is fixed in, for a mount that is given here. If it is empty, the
    # mount is read from TF.
    mount_frame: ""
    # The camera's x, y and z in `mount_frame`, in metres.
    mount_position: [0.0, 0.0, 0.0]
    # The optical frame's orientation in `mount_frame`, as a quaternion x, y, z, w.
    mount_orientation: [0.0, 0.0, 0.0, 1.0]
    # The fixed frame that grasps are given in.
    target_frame: base_link
    # A TF frame whose z points up from the table, and in which `support_height` gives the table's
    # height. If it is empty, the z of `target_frame` must point up, and the table's height is
    # measured.
    support_frame: ""
    # The z in `support_frame` of the table top or bin floor, in metres. (-10 to 10)
    support_height: 0.0
    # The upward unit normal of a sloping table, in `support_frame`. `support_height` is then
    # measured along it.
    support_normal: [0.0, 0.0, 1.0]
    # The least and the greatest height of the objects, in metres. A fixed camera needs this and
    # `support_frame`. Zeros mean that the heights are unknown.
    object_height: [0.0, 0.0]
    # How far the camera may be from its stated pose, in metres. (0 to 0.05)
    mount_tolerance: 0.003
    # How far the camera may be turned from its stated pose, in degrees. (0 to 5)
    mount_angle_tolerance: 1.0
    # How far the calibration's focal length may be off, as a fraction of it. (0 to 0.1)
    focal_tolerance: 0.02
    # How far the camera's clock may be from TF's, in seconds. (0 to 0.1)
    time_tolerance: 0.03
    # * The score that a grasp needs to be `best_grasp`, or to be offered to a planner. (0 to 1)
    min_grasp_score: 0.1
    # The tool that grasps are planned for. With `both`, answers to a planner have both kinds of
    # grasp, and the streamed topics have those for the jaws. (jaws, suction, both)
    gripper: jaws
    # How far the gripper opens, in metres. (0.005 to 0.5)
    max_opening: 0.085
    # The distance from the fingertips to the palm, in metres. (0.005 to 0.5)
    finger_length: 0.05
    # A finger's size across the closing direction, in metres. (0.001 to 0.2)
    finger_width: 0.02
    # A finger's size along the closing direction, in metres. (0.001 to 0.2)
    finger_thickness: 0.01
    # The distance in metres from the fingertips back to the link whose pose is published. (-1 to 1)
    tool_offset: 0.0
    # The diameter of the suction cup and its stem, in metres. (0.005 to 0.15)
    cup_diameter: 0.02
    # The distance from the cup's lip to its holder, in metres. (0.01 to 0.5)
    cup_length: 0.15
    # The diameter of the holder of the cup's stem, in metres. (0.005 to 0.5)
    cup_holder_diameter: 0.06
    # The distance in metres from the cup's lip back to the link whose pose is published. (-1 to 1)
    cup_offset: 0.0
    # * The lowest x, y and z of the fingertips in `target_frame`, in metres.
    workspace_min: [-1000.0, -1000.0, -1000.0]
    # * The highest x, y and z of the fingertips in `target_frame`, in metres.
    workspace_max: [1000.0, 1000.0, 1000.0]
    # The height in metres of a bin's walls, if the workspace's x and y are the bin's inner floor.
    # If it is zero, the walls are measured. (0 to 1)
    bin_height: 0.0
    # A PNG of the sensor's size that is above 0 where the gripper is in view. If it is empty, no
    # pixels are masked.
    gripper_mask: ""

    ### What the simulated cell holds.
    # A folder whose `meshes/` holds the parts, at their true size. If it is empty, random shapes
    # are used.
    sim_assets: ""
    # The number of objects in the bin. (0 to 40)
    sim_objects: 10
    # Makes all the objects copies of one part.
    sim_identical: false
    # The inner length, width and height of the bin, each 0.02 to 0.6 m.
    sim_bin: [0.36, 0.26, 0.12]
    # Gives the camera 4% of the usual light.
    sim_dark: false
    # The random seed that chooses the objects, the bin and the light. (0 to 2147483647)
    sim_seed: 0
