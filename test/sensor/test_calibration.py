import cv2
import dv_processing as dv
import numpy as np
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.mapping.lens import Lens
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.calibration_files import read_calibration
from evseg_ros.sensor.data import DAVIS346, Size

EXPECTED = Calibration(DAVIS346, (300, 0, 170, 0, 302, 128, 0, 0, 1), (-0.25, 0.125, 0, 0, 0))
YAML = """image_width: 346
image_height: 260
camera_name: davis
camera_matrix:
  rows: 3
  cols: 3
  data: [300.   ,   0.   , 170.   ,
           0.   , 302.   , 128.   ,
           0.   ,   0.   ,   1.   ]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.25, 1.25e-1, 0, 0, 0]
"""


@pytest.mark.parametrize(
    "content",
    [YAML.encode(), YAML.replace("\n", "\r\n").encode("utf-8-sig"), YAML.encode("utf-16")],
)
def test_ros_yaml_as_people_save_it(tmp_path, content):
    (tmp_path / "ost.yaml").write_bytes(content)
    assert read_calibration(tmp_path / "ost.yaml") == EXPECTED


def test_a_file_that_dv_processing_wrote(tmp_path):
    cameras = dv.camera.CalibrationSet()
    model, pose = dv.camera.DistortionModel.RADIAL_TANGENTIAL, dv.kinematics.Transformationf()
    cameras.addCameraCalibration(
        dv.camera.calibrations.CameraCalibration(
            "DAVIS346",
            "left",
            True,
            (346, 260),
            (170, 128),
            (300, 302),
            EXPECTED.distortion,
            model,
            pose,
            None,
        )
    )
    cameras.writeToFile(str(tmp_path / "camera.json"))
    assert read_calibration(tmp_path / "camera.json") == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", "", "not as ROS"),
        ("a.yaml", YAML.replace("image_width", "width"), "lacks 'image_width'"),
        ("a.yaml", YAML.replace("plumb_bob", "omni"), "'omni' is not one of"),
        ("a.yaml", YAML.replace("-0.25", "-0,25"), "6 coefficients"),
        ("a.yaml", YAML.replace("300.", ".nan"), "finite"),
        ("a.yaml", YAML.replace("170.", "640."), "not the matrix of a 346x260"),
        ("a.yaml", YAML.replace("  rows: 1", "\trows: 1"), "line 12"),
        ("a.json", "{", "not a dv-processing calibration"),
        ("a.xml", "<a/>", "not a dv-processing calibration"),
    ],
)
def test_mistakes_are_named(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(EvsegError, match=f"(?s){name}: .*{cause}"):
        read_calibration(tmp_path / name)


@pytest.mark.parametrize(
    ("model", "distortion", "bend"),
    [
        ("plumb_bob", (), lambda r: r),
        ("plumb_bob", (-0.38, 0.16, 0, 0, 0), lambda r: r * (1 - 0.38 * r**2 + 0.16 * r**4)),
        ("rational_polynomial", (0, 0, 0, 0, 0, 0.2, 0, 0), lambda r: r / (1 + 0.2 * r**2)),
        ("equidistant", (0.1, 0, 0, 0), lambda r: np.arctan(r) * (1 + 0.1 * np.arctan(r) ** 2)),
    ],
)
def test_rays_follow_the_model_into_the_corners(model, distortion, bend):
    lens = Lens(Calibration(DAVIS346, EXPECTED.matrix, distortion, model))
    rows, columns = np.indices(DAVIS346.shape)
    radii = np.hypot((columns - 170) / 300, (rows - 128) / 302)
    assert lens.is_valid.all()
    assert np.abs(bend(np.hypot(*lens.rays.T[:2]).T) - radii).max() < 0.02 / 300


def kalibr_camera(number, topic, focal_px):
    return (
        f"cam{number}:\n  camera_model: pinhole\n  distortion_model: radtan\n"
        f"  distortion_coeffs: [-0.25, 0.125, 0, 0]\n  intrinsics: [{focal_px}, 302, 170, 128]\n"
        f"  resolution: [346, 260]\n  rostopic: {topic}\n"
    )


def test_a_kalibr_file_gives_the_camera_of_the_topic(tmp_path):
    path, ours = tmp_path / "camchain.yaml", kalibr_camera(1, "/right/image_raw", 300)
    path.write_text(kalibr_camera(0, "/left/image_raw", 250) + ours)
    found = read_calibration(path, "/right/events")
    assert (found.matrix, found.model) == (EXPECTED.matrix, "plumb_bob")
    for topic in ("", "/dvs/events"):
        with pytest.raises(EvsegError, match="/left/image_raw and /right/image_raw: set events"):
            read_calibration(path, topic)
    path.write_text(ours.replace("cam1", "cam0"))
    assert read_calibration(path, "/dvs/events") == found
    path.write_text(path.read_text().replace("pinhole", "omni"))
    with pytest.raises(EvsegError, match="omni is not pinhole"):
        read_calibration(path)


@pytest.mark.parametrize("suffix", [".yaml", ".yml", ".xml", ".json"])
@pytest.mark.parametrize(
    "names", [("camera_matrix", "distortion_coefficients"), ("K", "distCoeffs")]
)
def test_a_file_that_opencv_wrote(tmp_path, suffix, names):
    path = tmp_path / f"camera{suffix}"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write(names[0], np.reshape(EXPECTED.matrix, (3, 3)).astype(float))
    storage.write(names[1], np.array([EXPECTED.distortion], float))
    storage.release()
    assert read_calibration(path).for_sensor(DAVIS346) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "300 302 170 128 -0.25 0.125 0 0 0",
        "\ufeff# fx fy cx cy: pixels\r\n3.0e2\t302.0 170 128 -0.25 0.125 0 0 0 \r\n\r\n",
        "300,302,170,128,-0.25,0.125,0,0,0\n",
    ],
)
def test_a_one_line_file_fits_its_own_sensor_alone(tmp_path, text):
    (tmp_path / "calib.txt").write_bytes(text.encode())
    found = read_calibration(tmp_path / "calib.txt")
    assert found.for_sensor(DAVIS346) == EXPECTED
    with pytest.raises(EvsegError, match="is for 346x260, but the sensor is 640x480"):
        found.for_sensor(Size(640, 480)).check(Size(640, 480))


def test_decimal_commas_are_not_guessed_at(tmp_path):
    (tmp_path / "calib.txt").write_text("300,5 302,5 170,1 128,2")
    with pytest.raises(EvsegError, match="with decimal points"):
        read_calibration(tmp_path / "calib.txt")
