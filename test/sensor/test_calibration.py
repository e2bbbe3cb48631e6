import dv_processing as dv
import numpy as np
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.mapping.lens import Lens
from evseg_ros.sensor.calibration import Calibration, read_calibration
from evseg_ros.sensor.data import DAVIS346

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
