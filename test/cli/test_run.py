import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from evseg_ros.cli.main import main
from evseg_ros.sensor.aedat4 import write_aedat4
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame
from support.streams import ROOT, demo_start, read_results
from support.wire import DRIVERS, write_bag


def run(*arguments):
    return main(["run", *map(str, arguments)])


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.aedat4"
    write_aedat4(path, DAVIS346, demo_start())
    assert run(path, "--out", path.parent, "--video") == 0
    return path


def test_the_results_have_the_documented_form(clip):
    folder = clip.parent / "clip"
    lines, masks = read_results(folder)
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["windows"] == len(lines) == len(list((folder / "masks").iterdir())) == 12
    assert summary["events"] == sum(
        len(i.events) for i in demo_start() if isinstance(i, EventBatch)
    )
    assert summary["frames"] == sum(isinstance(item, Frame) for item in demo_start())
    assert (summary["events_dropped"], summary["error"]) == (0, None)
    assert 0 < summary["latency_ms"]["p50"] <= summary["latency_ms"]["p99"]
    assert (masks[-1].dtype, masks[-1].shape) == (np.uint16, (260, 346))
    assert lines[-1]["objects"]
    for each in lines[-1]["objects"]:
        rows, columns = np.nonzero(masks[-1] == each["id"])
        assert each["area"] == len(rows)
        assert each["centroid"] == pytest.approx([columns.mean(), rows.mean()], abs=0.01)
        assert (set(each["grasp_px"]), each["grasp"]) == ({"point", "angle", "width"}, None)
    assert cv2.VideoCapture(str(folder / "overlay.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 12


@pytest.mark.parametrize(
    ("name", "driver", "storage", "packet_us"),
    [
        ("bag", DRIVERS["libcaer"], "MCAP", 10_000),
        ("bag", DRIVERS["libcaer_cmp"], "SQLITE3", 7_000),
        ("bag", DRIVERS["evt3"], "MCAP", 4_000),
        ("bag", DRIVERS["dv"], "SQLITE3", 1_000),
        ("bag.bag", replace(DRIVERS["dvs"], ros1=True), None, 33_000),
    ],
)
def test_any_container_gives_the_same_masks(clip, tmp_path, name, driver, storage, packet_us):
    bag = write_bag(tmp_path / name, driver, demo_start(packet_us), storage)
    assert run(bag, "--out", tmp_path / "out") == 0
    lines, masks = read_results(tmp_path / "out" / "bag")
    expected_lines, expected_masks = read_results(clip.parent / "clip")
    assert lines == expected_lines
    assert np.array_equal(masks, expected_masks)


@pytest.mark.parametrize("suffix", [".aedat4", ".mcap", ".db3", ".bag", ".txt"])
@pytest.mark.parametrize("content", [None, b"", b"not a recording" * 50])
def test_an_unreadable_file_gets_one_line(tmp_path, capfd, suffix, content):
    path = tmp_path / f"bad{suffix}"
    if content is not None:
        path.write_bytes(content)
    assert run(path, "--out", tmp_path / "out") == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith(f"evseg: {path}: ")
    assert not (tmp_path / "out").exists()


def test_an_unreadable_recording_does_not_stop_the_rest_of_its_folder(clip, tmp_path, capfd):
    (tmp_path / "bad.aedat4").write_bytes(clip.read_bytes()[:100])
    (tmp_path / "good.aedat4").write_bytes(clip.read_bytes())
    assert run(tmp_path, "--out", tmp_path / "out") == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert "bad.aedat4: damaged, cut short" in line
    assert len(read_results(tmp_path / "out" / "good")[0]) == 12


def test_one_bad_packet_is_left_out_and_named(tmp_path, capsys):
    (path,) = write_bag(tmp_path / "bag", DRIVERS["libcaer"], demo_start(), "SQLITE3").glob("*.db3")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE messages SET data = substr(data, 1, 50) WHERE id = 25")
    assert run(path, "--out", tmp_path / "out") == 0
    assert len(read_results(tmp_path / "out" / "bag")[0]) == 12
    (problem,) = json.loads((tmp_path / "out" / "bag" / "summary.json").read_text())["problems"]
    assert re.match("1 of [0-9]+ messages .* malformed", problem)
    assert problem in capsys.readouterr().out


def test_a_checkpoint_given_as_the_model_gets_the_fix(clip, tmp_path, capsys):
    assert run(clip, "--out", tmp_path, "--model", ROOT / "models" / "segnet.pt") == 1
    assert "evseg export" in capsys.readouterr().err


def test_the_version_is_the_packages(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    version = capsys.readouterr().out.split()[1]
    assert f"<version>{version}</version>" in (ROOT / "package.xml").read_text()


def test_two_recordings_of_one_name_are_refused(clip, tmp_path, capsys):
    assert run(clip, tmp_path / "clip.bag", "--out", tmp_path) == 1
    assert "would both go to" in capsys.readouterr().err


def test_the_config_file_takes_effect(clip, tmp_path):
    (tmp_path / "two.yaml").write_text("max_objects: 2")
    assert run(clip, "--out", tmp_path, "--config", tmp_path / "two.yaml") == 0
    assert max(len(line["objects"]) for line in read_results(tmp_path / "clip")[0]) == 2


def test_the_demo_ends_with_grasps_in_metres(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    summary = json.loads((tmp_path / "demo" / "summary.json").read_text())
    assert summary["windows_with_grasps"] > summary["windows"] / 2
    assert not summary["problems"]
    assert "overlay.mp4" in capsys.readouterr().out
