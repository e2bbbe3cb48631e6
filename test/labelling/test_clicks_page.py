"""What `evseg label --preview` puts into its page. These tests need no browser and no PyTorch."""

import base64
import io
import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from evseg_ros.cli.main import main
from evseg_ros.files import read_rgb
from evseg_ros.offline.labelling.clicks_page import Preview, write_clicks_page
from evseg_ros.offline.labelling.frame_selection import SelectedFrame
from evseg_ros.sensor.aedat4 import write_aedat4
from evseg_ros.sensor.data import DAVIS346
from support.tabletop import Tabletop, filmed, moving


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two bags")
    items = filmed(Tabletop([moving(80, 80, 3)]), 5)
    for name in ("a", "b"):
        write_aedat4(folder / f"{name}.aedat4", DAVIS346, items)
    return folder


def command(recordings, out, *arguments):
    words = "label", recordings, "--out", out, "--every", 100, "--preview", *arguments
    return list(map(str, words))


def data_of(out):
    page = (out / "clicks.html").read_text("utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def pictures_of(out):
    found = re.findall(r'base64,([^"]+)"', (out / "clicks.html").read_text("utf-8"))
    return [np.array(Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")) for png in found]


def test_the_page_holds_every_picture_and_needs_no_pytorch(recordings, tmp_path):
    code = (
        "import sys; sys.modules['torch'] = sys.modules['transformers'] = None\n"
        "from evseg_ros.cli.main import main; sys.exit(main(sys.argv[1:]))"
    )
    subprocess.run([sys.executable, "-c", code, *command(recordings, tmp_path)], check=True)
    data = data_of(tmp_path)
    names = [name for recording in data["recordings"] for name in recording["pictures"]]
    assert names == ["a_25000", "a_125000", "b_25000", "b_125000"]
    for name, picture in zip(names, pictures_of(tmp_path), strict=True):
        assert np.array_equal(picture, read_rgb(tmp_path / "preview" / f"{name}.png"))
    assert shlex.split(data["recordings"][0]["argument"]) == [str(recordings / "a.aedat4")]
    assert shlex.split(data["flags"]) == [
        "--out",
        str(tmp_path),
        "--every",
        "100",
        "--pictures",
        "50",
    ]


def test_a_colour_picture_keeps_its_colours(tmp_path):
    rgb = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    write_clicks_page(tmp_path, [Preview("a", tmp_path, [SelectedFrame("a_1", rgb)], {})], [])
    assert np.array_equal(pictures_of(tmp_path), [rgb])


def test_the_page_starts_from_a_clicks_file_whose_text_stays_text(recordings, tmp_path):
    name, clicks = "</script><b>écrou", tmp_path / "clicks.yaml"
    clicks.write_text(
        "a:\n  7: [80.5, 80]\n"
        f"a_125000:\n  7: {{box: [70, 58, 117, 102], not_at: [72, 60], class: '{name}'}}\n",
        "utf-8",
    )
    assert main(command(recordings, tmp_path)) == 0
    earlier_key = data_of(tmp_path)["draftKey"]
    assert main(command(recordings, tmp_path, "--clicks", clicks)) == 0
    data = data_of(tmp_path)
    marks = {
        "0": {"box": None, "at": [[80.5, 80]], "not_at": []},
        "1": {"box": [70, 58, 117, 102], "at": [], "not_at": [[72, 60]]},
    }
    objects = [recording["objects"] for recording in data["recordings"]]
    assert objects == [{"7": {"className": name, "marks": marks}}, {}]
    assert "<b>" not in (tmp_path / "clicks.html").read_text("utf-8")
    # Otherwise a draft that the browser kept would hide the file's marks.
    assert data["draftKey"] != earlier_key


@pytest.mark.parametrize(
    ("text", "cause"),
    [("c:\n  1: [5, 5]\n", "c names none"), ("a_7:\n  1: [5, 5]\n", "a_7 is not among")],
)
def test_marks_that_the_page_would_lose_are_refused(recordings, tmp_path, capsys, text, cause):
    (tmp_path / "clicks.yaml").write_text(text)
    assert main(command(recordings, tmp_path, "--clicks", tmp_path / "clicks.yaml")) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "clicks.html").exists()


def test_a_users_own_page_is_never_replaced(recordings, tmp_path, capsys):
    (tmp_path / "clicks.html").write_text("mine")
    assert main(command(recordings, tmp_path, "--overwrite")) == 1
    assert "evseg label did not write it" in capsys.readouterr().err
    assert (tmp_path / "clicks.html").read_text() == "mine"


def test_masks_cannot_be_previewed(recordings, tmp_path, capsys):
    assert main(command(recordings, tmp_path, "--masks", "a.png")) == 1
    assert "--preview cannot show --masks" in capsys.readouterr().err
