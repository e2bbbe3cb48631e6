from dataclasses import replace

import pytest

from evseg_ros.cli.main import main
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import Frame
from evseg_ros.sensor.poses import Transform
from support.blocks import received_us, robot_stream
from support.wire import DRIVERS, write_bag


def examine(capsys, *arguments):
    """The exit status, and the complaints. The speed of this computer is not the test's matter."""
    status = main(["doctor", *map(str, arguments)])
    lines = capsys.readouterr().out.splitlines()
    return status, [s for s in lines if s.startswith(("  ERROR", "  WARN")) and "takes" not in s]


def changing(kind, change):
    return lambda item: change(item) if isinstance(item, kind) else item


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda item: item, None),
        (changing(Frame, lambda _: None), "turn frames on"),
        (changing(Calibration, lambda _: None), "no calibration"),
        (changing(Calibration, lambda lens: replace(lens, matrix=(0,) * 9)), "all zeros"),
        (changing(Transform, lambda link: link.stamp_ns and link), "TF does not link"),
    ],
)
def test_each_fault_of_a_recording_gets_one_complaint(tmp_path, capsys, spoil, complaint):
    items, driver = filter(None, map(spoil, robot_stream())), DRIVERS["libcaer"]
    bag = write_bag(tmp_path / "bag", replace(driver, frame_id=""), items, received_us=received_us)
    status, complaints = examine(capsys, bag)
    assert (status, len(complaints)) == (0, bool(complaint))
    assert all(complaint in each for each in complaints)


def test_a_bad_model_and_a_bad_recording_are_both_errors(tmp_path, capsys):
    (tmp_path / "cut.aedat4").write_bytes(b"#!AER")
    status, complaints = examine(capsys, tmp_path / "cut.aedat4", "--model", "absent.onnx")
    assert status == 1
    assert "ERROR: absent.onnx" in complaints[0]
    assert "cut.aedat4: not an aedat4 file" in complaints[1]
