import io
import re
from contextlib import redirect_stdout
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from transforms3d.euler import euler2mat

from evseg_ros.cli.main import main
from evseg_ros.offline.calibration.detection import find_board
from evseg_ros.offline.calibration.rig_files import parameter_file
from evseg_ros.offline.simulation.robot import boards
from evseg_ros.offline.simulation.sensor.driver_bags import DriverBag
from evseg_ros.sensor.bag_writer import new_bag
from evseg_ros.sensor.calibration_files import configured_lens, read_calibration
from evseg_ros.sensor.mount import Mount
from evseg_ros.sensor.poses import Transform
from evseg_ros.settings_file import check_for_ros, read_settings
from support.boards import CHARUCO, quick_cell, stream_of

CELL = replace(quick_cell(), sensor=replace(quick_cell().sensor, colour=True))
BOARD = "--board", "8x6", "--square", "0.025", "--charuco"


def evseg(*arguments):
    return main(list(map(str, arguments)))


def calibrate(bag, out, *more):
    return evseg("calibrate", bag, *BOARD, "--mount-frame", "tool0", "--out", out, *more)


def write_bag(folder, items):
    with new_bag(folder) as writer:
        bag = DriverBag(writer, "libcaer")
        for item in items:
            bag.write(item)
    return folder


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("bags") / "<b>bag", stream_of(CELL))


@pytest.fixture(scope="module")
def calibrated(bag, tmp_path_factory):
    """The rig file, and what was printed."""
    folder = tmp_path_factory.mktemp("rig")
    (folder / "own.yaml").write_text("max_opening: 0.06\ntime_offset: 0.02\ncalibration_file: old")
    with redirect_stdout(io.StringIO()) as printed:
        assert calibrate(bag, folder / "rig.yaml", "--config", folder / "own.yaml") == 0
    return folder / "rig.yaml", printed.getvalue()


def test_the_rig_file_holds_the_rig_and_the_users_own_settings(calibrated):
    path, _ = calibrated
    check_for_ros(path)
    settings = read_settings(path)
    assert Mount.of(settings).pose == pytest.approx(CELL.mount, abs=0.001)
    assert settings.time_offset == pytest.approx(CELL.offset_s, abs=0.002)
    assert settings.support_height == pytest.approx(CELL.true_values()["support_height"], abs=0.001)
    assert settings.mount_tolerance < 0.002
    assert (settings.max_opening, settings.calibration_file) == (0.06, "")
    lens = read_calibration(path.with_name("rig.lens.yaml"))
    assert lens == configured_lens(settings, "")
    assert lens.matrix == pytest.approx(CELL.lens.matrix, abs=1)


def test_the_urdf_joint_is_the_mount(calibrated):
    text = re.search("<joint.*</joint>", calibrated[1], re.DOTALL)[0]
    origin = ElementTree.fromstring(text).find("origin")
    xyz, rpy = (np.array(origin.get(name).split(), float) for name in ("xyz", "rpy"))
    assert xyz == pytest.approx(CELL.mount[:3, 3], abs=0.001)
    assert euler2mat(*rpy, "sxyz") == pytest.approx(CELL.mount[:3, :3], abs=0.002)


def test_the_page_stands_alone_and_names_stay_text(calibrated):
    page = calibrated[0].with_suffix(".html").read_text()
    assert "Calibration: good" in page
    assert "from &lt;b&gt;bag" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}


@pytest.mark.parametrize(
    ("name", "change", "verdict"),
    [
        ("time_offset", 0.0, "the calibration is good"),
        ("time_offset", 0.03, "the clocks differ"),
        ("mount_position", np.array([0, 0, 0.003]), "over mount_tolerance"),
    ],
)
def test_the_check_holds_a_rig_to_its_own_tolerances(
    bag, calibrated, tmp_path, capsys, name, change, verdict
):
    values = read_settings(calibrated[0]).model_dump(exclude_defaults=True)
    values[name] = np.add(values[name], change).tolist()
    (tmp_path / "rig.yaml").write_text(parameter_file(values, ""))
    status = evseg("check-calibration", bag, *BOARD, "--config", tmp_path / "rig.yaml")
    assert verdict in "".join(capsys.readouterr())
    assert (status == 0) == ("good" in verdict)


def test_a_refusal_leaves_an_earlier_calibration_whole(bag, calibrated, capsys):
    path, _ = calibrated
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    assert calibrate(bag, path) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert calibrate(bag, path, "--overwrite", "--config", path) == 1
    assert calibrate(bag, path.with_name("own.yaml"), "--overwrite") == 1
    assert "was not written by this command" in capsys.readouterr().err
    assert calibrate(bag, path, "--overwrite", "--square", 0.03) == 1
    assert "correct --square" in capsys.readouterr().err
    assert "Calibration: refused" in path.with_name("rig.refused.html").read_text()
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--mount-frame", "tool1"), "has the frames base_link, tool0"),
        (("--mount-frame", "base_link"), "name the gripper's frame as --board-frame"),
        (("--mount-frame", "event_camera"), "a frame that carries the camera"),
        (("--square", "25"), "not between 0.001 and 0.5 metres"),
        (("--thickness", "3"), "--thickness 3"),
        (("--dictionary", "4X5"), "not one of"),
        (("--marker", "18"), "--marker is in metres"),
        (("--frames-topic", "none"), "no frames"),
        (("--board", "50x50"), "limit of 1000"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(bag, tmp_path, capsys, flags, cause):
    assert calibrate(bag, tmp_path / "rig.yaml", *flags) == 1
    assert cause in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_a_bag_without_tf_is_named(tmp_path, capsys):
    items = (item for item in stream_of(CELL) if not isinstance(item, Transform))
    assert calibrate(write_bag(tmp_path / "bag", items), tmp_path / "rig.yaml") == 1
    assert "record /tf" in capsys.readouterr().err


def test_a_simulated_bag_calibrates_to_its_truth(tmp_path, monkeypatch):
    cells = {is_fixed: quick_cell(is_fixed=is_fixed) for is_fixed in (False, True)}
    monkeypatch.setattr(boards.BoardCell, "draw", lambda *_, is_fixed: cells[is_fixed])
    assert evseg("simulate", *BOARD, "--fixed-camera", "--out", tmp_path / "bag") == 0
    frames = "--mount-frame", "base_link", "--board-frame", "tool0"
    assert calibrate(tmp_path / "bag", tmp_path / "rig.yaml", *frames) == 0
    found, truth = (read_settings(tmp_path / name) for name in ("rig.yaml", "bag/truth/rig.yaml"))
    assert Mount.of(found).pose == pytest.approx(Mount.of(truth).pose, abs=0.001)
    assert found.time_offset == pytest.approx(truth.time_offset, abs=0.002)
    assert (found.mount_frame, found.support_frame) == ("base_link", "")


def test_the_printed_board_has_its_true_size(tmp_path, monkeypatch, capsys):
    pages, save = [], Image.Image.save
    monkeypatch.setattr(Image.Image, "save", lambda *a, **k: (pages.append(a[0]), save(*a, **k)))
    path = tmp_path / "board.pdf"
    assert evseg("board", *BOARD, "--paper", "letter", "--out", path) == 0
    points = np.array(re.search(rb"MediaBox \[(.*?)\]", path.read_bytes())[1].split(), float)
    assert points == pytest.approx([0, 0, 11 * 72, 8.5 * 72], abs=0.3)
    pixels = find_board(np.asarray(pages[0].convert("L")), CHARUCO).pixels
    span_mm = (pixels[-1] - pixels[0]) / pages[0].size * points[2:] * 25.4 / 72
    assert span_mm == pytest.approx([175, 125], abs=0.05)

    assert evseg("board", *BOARD, "--out", path) == 1
    assert evseg("board", *BOARD, "--square", 0.035, "--out", tmp_path / "large.pdf") == 1
    assert re.search("exists.*use --paper a3", capsys.readouterr().err, re.DOTALL)
