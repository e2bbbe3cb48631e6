# Events, and frames at 40 Hz. libcaer_driver's own launch file takes no parameter file, so:
#   ros2 run libcaer_driver driver_node --ros-args -r __node:=event_camera --params-file THIS_FILE
/**:
  ros__parameters:
    device_type: davis
    # Its default, libcaer_cmp, is a third of the size, but can misplace events by up to 7 rows.
    encoding: libcaer
    # The camera's optical frame in TF.
    camera_frame_id: event_camera
    # Such as file:///home/robot/davis346.yaml
    camerainfo_url: ""
    aps_enabled: true
    # Both in microseconds. Keep evseg's exposure_us the same as aps_exposure.
    aps_frame_interval: 25000
    aps_exposure: 5000
    auto_exposure_enabled: false
