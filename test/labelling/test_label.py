import json

import numpy as np
import pytest
from PIL import Image

from support.optional import require

require("transformers")

from evseg_ros.cli.main import main
from evseg_ros.errors import EvsegError
from evseg_ros.files import read_image, write_image
from evseg_ros.offline.evaluation.metrics import overlap
from evseg_ros.offline.labelling import sam
from evseg_ros.offline.simulation.datasets.pictures import find_pictures, read_classes, read_picture
from evseg_ros.sensor.aedat4 import write_aedat4
from evseg_ros.sensor.data import DAVIS346, EventBatch
from support.tabletop import Tabletop, filmed, moving

TABLE = Tabletop([moving(80, 80, 3), moving(220, 170, 3, look=1)])


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "bin_1.aedat4"
    write_aedat4(path, DAVIS346, filmed(TABLE, 9))
    return path


@pytest.fixture(scope="module")
def loaded_sam():
    try:
        return sam.Sam()
    except EvsegError as error:
        pytest.skip(str(error))


@pytest.fixture
def real_sam(loaded_sam, monkeypatch):
    monkeypatch.setattr(sam, "Sam", lambda: loaded_sam)


def label(recording, out, *arguments):
    return main(["label", *map(str, (recording, "--out", out, "--every", 100, *arguments))])


def pictures_and_truths(folder):
    paths = find_pictures(folder)
    assert len(paths) == 3
    for path in paths:
        yield read_picture(path), TABLE.truth(int(path.stem.split("_")[-1]) // 25_000 - 1)


@pytest.mark.usefixtures("real_sam")
def test_clicks_are_carried_both_ways_with_their_ids_and_classes(recording, tmp_path, capsys):
    clicks, out = tmp_path / "clicks.yaml", tmp_path / "set"
    text = "bin_1_125000:\n  1: [95, 80]\n  2: {box: [210, 152, 260, 188], class: écrou}\n"
    clicks.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert label(recording, out, "--clicks", clicks) == 0
    for picture, truth in pictures_and_truths(out):
        found = overlap(truth, picture.instances)
        assert found.matches == {1: 1, 2: 2}
        assert found.ious.min() > 0.85
        assert ((picture.classes == 1) == (picture.instances == 2)).all()
    assert read_classes(out) == ["écrou"]
    assert json.loads((out / "labels.json").read_text())["labels"] == "model-labelled"
    assert read_image(out / "contact" / "bin_1.png").shape[1] > 3 * 346

    assert label(recording, out, "--clicks", clicks) == 1
    assert "--overwrite" in capsys.readouterr().err
    arguments = recording, "--truth", out, "--out", tmp_path / "report", "--min", "miou=0.8"
    assert main(["evaluate", *map(str, arguments)]) == 0
    assert "[model-labelled]" in capsys.readouterr().out

    # A paint program may save a correction with colours, in place of indices.
    edited = out / "instance" / "bin_1_25000.png"
    before = read_picture(out / "rgb" / edited.name).instances
    Image.open(edited).convert("RGBA").save(edited)
    assert overlap(before, read_picture(out / "rgb" / edited.name).instances).f == 1


@pytest.mark.usefixtures("real_sam")
@pytest.mark.parametrize("has_mask", [True, False], ids=["a mask", "proposals"])
def test_a_mask_or_the_segmenter_starts_it_too(recording, tmp_path, has_mask):
    write_image(tmp_path / "bin_1.png", TABLE.truth(0))
    assert label(recording, tmp_path, *["--masks", tmp_path / "bin_1.png"] * has_mask) == 0
    for picture, truth in pictures_and_truths(tmp_path):
        assert overlap(truth, picture.instances).f > 0.9


def test_the_preview_has_the_pictures_to_click_on(recording, tmp_path):
    assert label(recording, tmp_path, "--preview") == 0
    names = {path.name for path in (tmp_path / "preview").iterdir()}
    assert names == {f"bin_1_{stamp}.png" for stamp in (25_000, 125_000, 225_000)}
    assert np.median(read_image(tmp_path / "preview" / "bin_1_25000.png")) > 150


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bin_2:\n  1: [5, 5]\n", "bin_2 names none of the recordings"),
        ("bin_1_7:\n  1: [5, 5]\n", "bin_1_7 is not among the pictures"),
        ("bin_1:\n  1: [5, 5]\n  2: [400, 5]\n", "object 2: (400, 5) is outside"),
        ("bin_1:\n  1: [5, 5]\n  2: 7, 7\n", "line 3"),
        ("bin_1:\n  1: {class: cup}\n", "line 2: needs `at"),
        ("bin_1:\n  1: [5, 5]\n  1: [9, 9]\n", "duplicate key"),
        ("bin_1: {}\n", "0 objects are marked"),
    ],
)
def test_mistakes_in_clicks_are_named_before_any_work(recording, tmp_path, capsys, text, cause):
    (tmp_path / "clicks.yaml").write_text(text)
    assert label(recording, tmp_path / "set", "--clicks", tmp_path / "clicks.yaml") == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "set").exists()


def test_a_recording_without_frames_is_refused(tmp_path, capsys):
    events = [item for item in filmed(TABLE, 3) if isinstance(item, EventBatch)]
    write_aedat4(tmp_path / "a.aedat4", DAVIS346, events)
    assert label(tmp_path / "a.aedat4", tmp_path / "set") == 1
    assert "frames on" in capsys.readouterr().err
