# Every setting, at its default. Pass a copy as `params_file:=`, or to `evseg run --config`.
/**:
  ros__parameters:
    ### What only the ROS nodes use.
    # Chooses the default topic names. (libcaer, dv, dvs)
    driver: libcaer
    # `demo` or a recording's path, replayed in a loop. Empty: the driver.
    source: ""
    # The outputs' `frame_id` when the driver gives none.
    camera_frame: event_camera
    # Seconds added to the outputs' stamps. (-10 to 10)
    time_offset: 0.0

    ### Where events and frames come from.
    # Events topic. Empty: the driver's when live, found by type in a bag.
    events_topic: ""
    # Frames topic. Empty: the driver's when live, found by type in a bag.
    frames_topic: ""
    # Exposure of frames in ROS messages, which do not carry it. (0 to 1000000)
    exposure_us: 5000

    ### How events are cleaned and drawn.
    # Drop pixels that fire far more often than their neighbours.
    hot_pixel_filter: true
    # Drop events with no active neighbour in their window.
    noise_filter: true
    # Time bins in `voxel_grid`. (2 to 16)
    voxel_bins: 5

    ### How objects are found.
    # `segnet` finds objects in each window; `egmm` tracks them. (segnet, egmm)
    mode: segnet
    # The mode's ONNX file, from `evseg export`. Empty: the shipped one.
    model: ""
    # Where the network runs. `auto` takes CUDA if it works. (auto, cpu, cuda)
    provider: auto
    # CPU threads for the network. (1 to 64)
    threads: 1
    # The score that a new object needs. (0.05 to 1)
    score_threshold: 0.3
    # Below this joint score of all its objects, a view is empty. 0 turns it off. (0 to 1)
    scene_threshold: 0.5
    # Smaller masks are not reported. (1 to 100000)
    min_area_px: 20
    # The best so many are reported. (1 to 200)
    max_objects: 50
    # In mode `egmm`, the ONNX file that finds the objects. Empty: the shipped one.
    segmenter_model: ""
    # In mode `egmm`, track every object found. Off: only those of prompts.
    auto_seed: true
    # In mode `egmm`, further objects are reported by the segmenter alone. (1 to 50)
    max_tracked: 16
