import numpy as np
import pytest
from PIL import Image

from evseg_ros.cli.main import main
from evseg_ros.files import read_labels
from evseg_ros.offline.evaluation.vos import jaccard
from evseg_ros.sensor.aedat4 import write_aedat4
from evseg_ros.sensor.data import DAVIS346, Frame
from support.streams import read_results
from support.tabletop import Tabletop, filmed, moving

TABLE = Tabletop([moving(60, 70, 3), moving(110, 180, 3, look=1), moving(220, 90, 3, look=2)])
GIVEN = np.array([0, 7, 200, 0], np.uint8)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Its first frame comes in the third window."""
    path = tmp_path_factory.mktemp("clip") / "table.aedat4"
    items = filmed(TABLE, 14)
    late = [each for each in items if not isinstance(each, Frame) or each.mid_exposure_us > 50_000]
    write_aedat4(path, DAVIS346, iter(late))
    return path


def run(recording, tmp_path, image, *more):
    image.save(tmp_path / "first.png")
    mask, out = str(tmp_path / "first.png"), str(tmp_path / "out")
    return main(["run", str(recording), "--out", out, "--init-mask", mask, *more])


def test_exactly_the_given_objects_are_tracked_from_the_first_frame(recording, tmp_path):
    assert run(recording, tmp_path, Image.fromarray(GIVEN[TABLE.truth(2)])) == 0
    lines, masks = read_results(tmp_path / "out" / "table")
    reported = [sorted(each["id"] for each in line["objects"]) for line in lines]
    assert reported == [[]] * 2 + [[7, 200]] * 12
    for object_id in (7, 200):
        assert jaccard(GIVEN[TABLE.truth(13)] == object_id, masks[13] == object_id) > 0.8


def indexed(labels):
    image = Image.fromarray(labels)
    image.putpalette(bytes([0, 0, 0, *np.random.default_rng(0).integers(256, size=765).tolist()]))
    return image


def with_grey_palette(labels):
    greys = np.unique(labels)
    image = Image.fromarray(greys.searchsorted(labels).astype(np.uint8))
    image.putpalette(greys.repeat(3).tobytes())
    return image


@pytest.mark.parametrize(
    "save",
    [
        indexed,
        lambda labels: Image.fromarray(labels.astype(np.uint16)),
        lambda labels: Image.fromarray(labels).convert("RGB"),
        with_grey_palette,
        lambda labels: Image.fromarray(
            np.dstack([labels - (labels == 0), (labels > 0) * np.uint8(255)])
        ),
    ],
    ids=["indexed", "16 bits", "grey as RGB", "grey with a palette", "clear background"],
)
def test_a_mask_has_the_same_ids_however_it_was_saved(tmp_path, save):
    labels = GIVEN[TABLE.truth(0)]
    save(labels).save(tmp_path / "mask.png")
    assert np.array_equal(read_labels(tmp_path / "mask.png"), labels)


@pytest.mark.parametrize(
    ("image", "more", "cause"),
    [
        (Image.new("L", (346, 260)), [], "first.png: the mask is empty"),
        (Image.new("L", (640, 480), 1), [], "the mask is 640x480, but the sensor is 346x260"),
        (Image.new("RGB", (346, 260), "red"), [], "first.png: its colours"),
        (Image.linear_gradient("L"), [], "first.png: has 255 values"),
        (Image.new("L", (346, 260), 1), ["--mode", "segnet"], "needs --mode egmm"),
    ],
)
def test_a_wrong_mask_is_refused_by_name(recording, tmp_path, capsys, image, more, cause):
    assert run(recording, tmp_path, image, *more) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
