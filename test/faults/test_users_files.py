"""No command deletes an input or a user's own file, and a failed run loses nothing."""

import json
import signal
from unittest.mock import Mock

import cv2
import pytest

from evseg_ros.cli.main import main
from evseg_ros.errors import EvsegError
from evseg_ros.output import folder as output
from evseg_ros.sensor.aedat4 import write_aedat4
from evseg_ros.sensor.data import DAVIS346
from support.streams import demo_start, read_results
from support.wire import DRIVERS, write_bag


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.aedat4"
    write_aedat4(path, DAVIS346, demo_start())
    return path


def run(*arguments):
    return main(["run", *map(str, arguments)])


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def on_sixth_mask(monkeypatch, act):
    write_image, calls = output.write_encoded_image, []

    def write(path, image):
        calls.append(path)
        if len(calls) == 6:
            act()
        write_image(path, image)

    monkeypatch.setattr(output, "write_encoded_image", write)


def test_a_recording_inside_the_output_folder_is_never_deleted(tmp_path, capsys):
    (file,) = write_bag(tmp_path / "pick1" / "bag", DRIVERS["libcaer"], demo_start()).glob("*.mcap")
    file = file.rename(file.with_name("pick1.mcap"))
    before = contents(tmp_path)
    for _ in range(2):
        assert run(file, "--out", tmp_path, "--overwrite") == 0
    assert run(file, "--out", tmp_path, "--overwrite", "--mcap") == 1
    assert "is in the way" in capsys.readouterr().err
    assert before.items() <= contents(tmp_path).items()


@pytest.mark.parametrize("has_results", [False, True])
@pytest.mark.parametrize(
    "name",
    ["masks/1.png", "masks/notes/a.txt", "masks/a.partial.txt", "objects.jsonl", "overlay.mp4"],
)
def test_a_users_own_file_is_never_replaced(clip, tmp_path, capsys, name, has_results):
    if has_results:
        assert run(clip, "--out", tmp_path) == 0
    (mine := tmp_path / "clip" / name).parent.mkdir(parents=True, exist_ok=True)
    mine.write_text('{"stamp_us": 1, "objects": []}\n')
    before = contents(tmp_path)
    assert run(clip, "--out", tmp_path, "--overwrite", "--video") == 1
    assert "is in the way" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_earlier_results_are_replaced_whole_and_only_when_asked(clip, tmp_path, capsys):
    assert run(clip, "--out", tmp_path, "--video", "--mcap") == 0
    (folder := tmp_path / "clip").joinpath("notes.txt").write_text("mine")
    # The first releases did not list their files.
    summary = json.loads((folder / "summary.json").read_text())
    del summary["files"]
    (folder / "summary.json").write_text(json.dumps(summary))
    before = contents(tmp_path)
    assert run(clip, "--out", tmp_path) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert run(tmp_path / "clip.bag", "--out", tmp_path, "--overwrite") == 1
    mask = max((folder / "masks").iterdir())
    assert run(clip, "--out", tmp_path, "--overwrite", "--init-mask", mask) == 1
    assert "is an input" in capsys.readouterr().err
    assert contents(tmp_path) == before
    assert run(clip, "--out", tmp_path, "--overwrite") == 0
    names = {path.name for path in folder.iterdir()}
    assert names == {"masks", "notes.txt", "objects.jsonl", "summary.json"}


@pytest.fixture
def ctrl_c_works():
    """A shell's background job ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c_works")
@pytest.mark.parametrize("has_results", [False, True])
def test_ctrl_c_keeps_the_lines_so_far_and_any_earlier_results(
    clip, tmp_path, monkeypatch, has_results
):
    if has_results:
        assert run(clip, "--out", tmp_path) == 0
    before = contents(tmp_path)
    with monkeypatch.context() as patch:
        on_sixth_mask(patch, lambda: signal.raise_signal(signal.SIGINT))
        assert run(clip, "--out", tmp_path, "--overwrite", "--video") == 130
    partial = tmp_path / "clip" / ("incomplete" if has_results else "")
    assert len(read_results(partial)[1]) == 6
    assert not (partial / "summary.json").exists()
    assert before.items() <= contents(tmp_path).items()
    assert run(clip, "--out", tmp_path, "--overwrite") == 0
    assert len(contents(tmp_path)) == 12 + 2


def test_what_a_killed_run_left_half_written_is_replaced_too(clip, tmp_path):
    assert run(clip, "--out", tmp_path) == 0
    names = contents(tmp_path).keys()
    for name in ("masks/1.partial", ".partial.overlay.mp4", ".partial.bag/bag/bag_0.mcap"):
        (tmp_path / "clip" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "clip" / name).write_bytes(b"cut")
    assert run(clip, "--out", tmp_path, "--overwrite") == 0
    assert contents(tmp_path).keys() == names


def test_a_run_that_fails_partway_leaves_the_earlier_results(clip, tmp_path, monkeypatch, capsys):
    def fail():
        raise EvsegError("the disk is full")

    assert run(clip, "--out", tmp_path) == 0
    before = contents(tmp_path)
    on_sixth_mask(monkeypatch, fail)
    assert run(clip, "--out", tmp_path, "--overwrite") == 1
    assert "the earlier results stay" in capsys.readouterr().err
    assert before.items() <= contents(tmp_path).items()


def test_a_video_that_could_not_be_written_is_an_error(clip, tmp_path, monkeypatch, capsys):
    # A Python subclass of an OpenCV class corrupts the heap, so this wraps the writer.
    def lossy(*arguments, real=cv2.VideoWriter):
        writer = Mock(wraps=real(*arguments))
        writer.write = lambda picture: None
        return writer

    lossy.fourcc = cv2.VideoWriter.fourcc
    monkeypatch.setattr(cv2, "VideoWriter", lossy)
    assert run(clip, "--out", tmp_path, "--video") == 1
    assert "the video could not be written" in capsys.readouterr().err
    assert not (tmp_path / "clip" / "overlay.mp4").exists()
    assert len(read_results(tmp_path / "clip")[0]) == 12


@pytest.mark.parametrize("name", ["report.json", "report.html"])
def test_another_tools_report_is_never_replaced(clip, tmp_path, capsys, name):
    command = ["evaluate", str(clip.parent), "--out", str(tmp_path), "--overwrite", "--workers=1"]
    assert main(command) == main(command) == 0
    (tmp_path / name).write_text("{}")
    assert main(command) == 1
    assert "is not a report of evseg" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "{}"


@pytest.mark.parametrize("name", ["rgb/clip_1.png", "contact/clip.png"])
def test_labels_of_the_users_own_are_never_replaced(clip, tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_text("mine")
    assert main(["label", str(clip), "--out", str(tmp_path), "--overwrite"]) == 1
    assert "evseg label did not write it" in capsys.readouterr().err
