import json
import shutil
from html.parser import HTMLParser

import cv2
import h5py
import numpy as np
import onnx
import pytest
from PIL import Image
from scipy.io import savemat

from evseg_ros.cli.main import main
from evseg_ros.files import write_image
from evseg_ros.inference.training_data import TRAINED_ON_KEY, join_digests, picture_digest
from evseg_ros.offline.labelling.frame_selection import select_frames
from evseg_ros.offline.simulation.datasets.pictures import (
    Picture,
    find_pictures,
    read_picture,
    write_picture,
)
from evseg_ros.offline.simulation.sensor.driver_bags import DriverBag
from evseg_ros.resources import SEGNET_MODEL, shipped_file
from evseg_ros.sensor.aedat4 import write_aedat4
from evseg_ros.sensor.bag_writer import new_bag
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame, join_events
from evseg_ros.sensor.definitions import IMAGE_TYPE, header, image, serialise
from evseg_ros.settings import Settings
from support.tabletop import Tabletop, filmed, moving, stamp_of

TABLE = Tabletop([moving(80, 80, 2), moving(220, 170, 2, look=1)])
WINDOWS = 10
HOSTILE = '<img src=x onerror=alert(1)>"&{{7*7}}'


def evaluate(out, *arguments):
    status = main(["evaluate", *map(str, arguments), "--out", str(out), "--workers", "1"])
    report = out / "report.json"
    return status, json.loads(report.read_text()) if report.exists() else None


def overall(report, model=0):
    return report["models"][model]["overall"]


def accuracy(report, model=0):
    return {name: value for name, value in overall(report, model).items() if "latency" not in name}


@pytest.fixture(scope="module")
def items():
    items = filmed(TABLE, WINDOWS)
    items[0].events["t_us"][0] = 0
    return items


@pytest.fixture(scope="module")
def clip(items, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    write_aedat4(folder / "clip.aedat4", DAVIS346, items)
    (folder / "truth").mkdir()
    for index in range(WINDOWS):
        write_image(folder / "truth" / f"{stamp_of(index)}.png", TABLE.truth(index))
    return folder


@pytest.fixture(scope="module")
def expected(clip, tmp_path_factory):
    status, report = evaluate(tmp_path_factory.mktemp("report"), clip)
    assert status == 0
    return report


def labelled_bag(path, items, driver="libcaer"):
    with new_bag(path) as writer:
        bag = DriverBag(writer, driver)
        for item in items:
            bag.write(item)
        for index in range(WINDOWS):
            bag.write_truth(stamp_of(index), TABLE.truth(index))
    return path


def test_a_clip_gets_every_figure(expected):
    figures = overall(expected)
    assert figures["labelled_windows"] == figures["windows"] == WINDOWS
    for name in ("miou", "pixel_accuracy", "overlap_f", "boundary_f", "j", "f"):
        assert 0.8 < figures[name] <= 1
    assert (figures["above_75"], figures["id_switches"], figures["objects"]) == (100, 0, 2)
    assert 0 < figures["latency_p50_ms"] <= figures["latency_p99_ms"]


@pytest.mark.parametrize("driver", ["libcaer", "libcaer_cmp", "dv", "dvs"])
def test_a_bag_of_each_driver_scores_as_the_clip_does(items, expected, tmp_path, driver):
    status, report = evaluate(tmp_path, labelled_bag(tmp_path / "bag", items, driver))
    assert (status, accuracy(report)) == (0, accuracy(expected))


def test_truth_on_any_topic_and_in_ros_time(items, expected, tmp_path):
    with new_bag(tmp_path / "bag") as writer:
        bag = DriverBag(writer, "dv")
        for item in items:
            bag.write(item)
        for index in range(WINDOWS):
            stamp_ns = 1_800_000_000 * 10**9 + 1000 * stamp_of(index) + 3_000_000
            mask = image(header(stamp_ns, ""), TABLE.truth(index).astype("u1"), "mono8")
            writer.write("/labels", IMAGE_TYPE, stamp_ns, serialise(IMAGE_TYPE, mask))
    status, report = evaluate(tmp_path, tmp_path / "bag", "--truth-topic", "labels")
    assert (status, accuracy(report)) == (0, accuracy(expected))


def test_the_bag_that_run_writes_scores_as_the_run_does(items, expected, tmp_path):
    bag = labelled_bag(tmp_path / "in", items)
    assert main(["run", str(bag), "--out", str(tmp_path / "out"), "--mcap"]) == 0
    results = tmp_path / "out" / "in" / "bag"
    status, report = evaluate(tmp_path / "a", bag, "--masks-from", results)
    assert (status, accuracy(report)) == (0, accuracy(expected))
    status, alone = evaluate(tmp_path / "b", results)
    assert (status, overall(alone)["windows"], overall(alone)["objects"]) == (0, WINDOWS, 2)


def test_without_labels_it_gives_rates_and_stability_and_no_threshold_passes(clip, tmp_path):
    recording = shutil.copy(clip / "clip.aedat4", tmp_path / "bare.aedat4")
    status, report = evaluate(tmp_path, recording, "--min", "miou=0")
    assert status == 3
    assert overall(report)["events_per_s"] > 1e4
    assert (overall(report)["id_changes"], "miou" in overall(report)) == (0, False)


@pytest.mark.parametrize(
    ("flag", "threshold", "status"),
    [
        ("--min", "miou=0.5", 0),
        ("--min", "miou=0.999", 3),
        ("--max", "objects=1", 3),
        ("--min", "moiu=1", 1),
    ],
)
def test_thresholds_set_the_exit_status(clip, tmp_path, flag, threshold, status):
    assert evaluate(tmp_path, clip, flag, threshold)[0] == status


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_two_models_on_two_cores_with_a_bad_file_and_hostile_names(
    clip, expected, tmp_path, capsys
):
    odd = shutil.copytree(clip, tmp_path / HOSTILE / HOSTILE)
    model = model_trained_on(tmp_path / f"{HOSTILE}.onnx", [])
    (broken := tmp_path / f"{HOSTILE}.aedat4").write_bytes(b"nothing")
    arguments = clip, odd, broken, "--model", model, "--against", "shipped", "--out", tmp_path
    assert main(["evaluate", *map(str, arguments), "--workers", "2"]) == 1
    assert "not an aedat4 file" in capsys.readouterr().err
    report = json.loads((tmp_path / "report.json").read_text())
    assert accuracy(report, 0) == accuracy(report, 1)
    assert overall(report)["miou"] == overall(expected)["miou"]
    assert HOSTILE in report["models"][0]["by_condition"]["Folder"]

    page = Page(tmp_path / "report.html")
    assert HOSTILE in page.text
    assert page.text.index("Incomplete") < page.text.index("A - B")
    assert "does not record its training data" in page.text
    assert report["difference"]["miou"] == 0
    assert not any(
        {"onerror", "href"} & given.keys() or tag == "script" for tag, given in page.tags
    )
    sources = [given["src"] for _, given in page.tags if "src" in given]
    assert sources
    assert all(source.startswith("data:image/jpeg;base64,") for source in sources)
    assert main(["evaluate", *map(str, arguments)]) == 1
    assert "already holds a report" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        ("{index}.png", (260, 346), "not by their number"),
        ("9{stamp:09}.png", (260, 346), "3 true masks fall on no window"),
        ("{index}050000.png", (260, 346), "2 true masks fall on no window"),
        ("{stamp}.png", (26, 34), "is 34x26, but the sensor is 346x260"),
    ],
)
def test_truth_that_does_not_fit_is_refused(clip, tmp_path, capsys, name, shape, cause):
    for index in range(3):
        path = tmp_path / name.format(index=index, stamp=stamp_of(index))
        write_image(path, np.ones(shape, np.uint8))
    assert evaluate(tmp_path / "out", clip, "--truth", tmp_path)[0] == 1
    assert cause in capsys.readouterr().err


def picture_at(index):
    grey = cv2.convertScaleAbs(TABLE.light(stamp_of(index)) ** (1 / 2.2), alpha=255)
    return Picture(np.dstack([grey] * 3), TABLE.truth(index).astype(np.uint8))


def test_pictures_are_filmed_as_photos_or_as_a_video_and_marked(tmp_path, capsys):
    for index in range(8, 12):
        write_picture(tmp_path / "set", str(index), picture_at(index))
    _, photos = evaluate(tmp_path / "a", tmp_path / "set")
    assert list(photos["models"][0]["by_condition"]["Filmed as"]) == ["dark", "mono"]
    assert (overall(photos)["labelled_windows"], "j" in overall(photos)) == (8, False)
    assert overall(photos)["miou"] > 0.7
    assert "[filmed]" in capsys.readouterr().out
    assert "simulated sensor" in Page(tmp_path / "a" / "report.html").text
    arguments = "--video", "--filmed-as", "mono", "--first-mask"
    status, video = evaluate(tmp_path / "b", tmp_path / "set", *arguments)
    assert (status, overall(video)["windows"], video["settings"]["mode"]) == (0, 4, "egmm")
    assert overall(video)["j"] > 0.8


def model_trained_on(path, pictures):
    model = onnx.load(shipped_file(SEGNET_MODEL))
    digests = join_digests(frozenset(map(picture_digest, pictures)))
    properties = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, properties | {TRAINED_ON_KEY: digests})
    onnx.save(model, path)
    return path


def test_a_recording_that_was_trained_on_is_told_by_content_and_not_by_name(clip, tmp_path):
    (shot,), _ = select_frames(clip / "clip.aedat4", Settings(), 200_000, 1, propose=False)
    write_image(picture := tmp_path / "renamed.png", shot.rgb[..., ::-1])
    model = model_trained_on(tmp_path / "own.onnx", [picture])
    # This one has the same file name and the same stamps, but another scene.
    (other := tmp_path / "other").mkdir()
    write_aedat4(other / "clip.aedat4", DAVIS346, filmed(Tabletop([moving(150, 90, 2)]), 4))
    status, report = evaluate(tmp_path / "out", clip, other, "--model", model, "--min", "miou=0")
    (scores,) = report["models"]
    assert (status, scores["trained_on"]) == (0, [str(clip)])
    assert scores["held_out"] == scores["by_input"][str(other)]
    assert report["verdict"]["level"] == "warning"
    assert f"{clip} [trained on]" in Page(tmp_path / "out" / "report.html").text


def test_pictures_that_were_trained_on_are_left_out_of_the_held_out_figures(tmp_path):
    for index in (8, 9):
        write_picture(tmp_path / "set", str(index), picture_at(index))
    model = model_trained_on(tmp_path / "own.onnx", [tmp_path / "set" / "rgb" / "8.jpg"])
    arguments = "--model", model, "--filmed-as", "mono"
    (scores,) = evaluate(tmp_path / "out", tmp_path / "set", *arguments)[1]["models"]
    assert scores["trained_on"] == [f"{tmp_path / 'set'} (mono)"]
    assert (scores["overall"]["labelled_windows"], scores["held_out"]["labelled_windows"]) == (2, 1)


@pytest.mark.parametrize(
    ("footprint", "status", "said"),
    [
        (None, 0, "do not allow for symmetry"),
        ([[-20, -20], [20, -20], [0, 20]], 1, "footprint must be in metres"),
        ([[1, 1], [1.1, 1], [1, 1.1]], 1, "footprint must lie around position"),
    ],
)
def test_a_missing_footprint_is_noted_and_a_wrong_one_refused(
    clip, tmp_path, capsys, footprint, status, said
):
    truth = shutil.copytree(clip / "truth", tmp_path / "truth")
    grasp = {"frame": "base_link", "position": [0, 0, 0], "orientation": [1, 0, 0, 0]}
    grasp |= {"width": 0.04, "top": 0.02} | ({"footprint": footprint} if footprint else {})
    line = {"stamp_us": 0, "objects": [{"id": 1, "grasp": grasp}]}
    (truth / "objects.jsonl").write_text(json.dumps(line))
    assert evaluate(tmp_path / "out", clip, "--truth", truth)[0] == status
    assert said in "".join(capsys.readouterr())


def esd(root, items, change=lambda table: table, version_7_3=False):
    folder = root / "ESD-1" / "2_obj_1speed_linear_goodlight_082height"
    events = join_events([item.events for item in items if isinstance(item, EventBatch)])
    truths = np.array([TABLE.truth(index) for index in range(WINDOWS + 1)])
    t_us, x, y, on = (events[name].astype(int) for name in ("t_us", "x", "y", "on"))
    label = truths[t_us // 25_000, y, x]
    table = change(np.column_stack([x, y, 2 * on - 1, 1.6e18 + 1e3 * t_us, 0 * x + 820, label]))
    for subfolder in ("events", "RGB/images", "RGB/masks"):
        (folder / subfolder).mkdir(parents=True)
    if version_7_3:
        with h5py.File(folder / "events" / "left.mat", "w", userblock_size=512) as file:
            file["event_labeled"] = table.T
    else:
        savemat(folder / "events" / "left.mat", {"event_labeled": table})
    for name in ("events_frame", "mask_events_frame"):
        savemat(folder / "events" / f"{name}.mat", {name: np.zeros((2, 26, 34))})
    write_image(folder / "RGB/images/1.png", picture_at(0).rgb)
    write_image(
        folder / "RGB/masks/1.png", np.uint8([[0, 0, 0], [255, 0, 0], [0, 9, 0]])[TABLE.truth(0)]
    )
    return root


@pytest.mark.parametrize("version_7_3", [False, True])
def test_the_esd_layout(items, tmp_path, version_7_3):
    status, report = evaluate(tmp_path / "out", esd(tmp_path, items, version_7_3=version_7_3))
    assert (status, "boundary_f" in overall(report)) == (0, False)
    assert overall(report)["miou"] > 0.5
    assert list(report["models"][0]["by_condition"]["Lighting"]) == ["goodlight"]
    (path,) = find_pictures(tmp_path)
    assert ((read_picture(path).instances > 0) == (TABLE.truth(0) > 0)).all()
    assert read_picture(path).instances.max() == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table[:, :4], "its shape is"),
        (lambda table: table[:, [3, 1, 2, 0, 4, 5]], "x is not a whole number"),
        (lambda table: table / (1, 1, 1, 1e3, 1, 1), "would then last"),
    ],
)
def test_esd_of_another_form_names_what_was_expected(items, tmp_path, capsys, change, cause):
    assert evaluate(tmp_path / "out", esd(tmp_path, items, change)) == (1, None)
    said = capsys.readouterr().err
    assert "left.mat: expected event_labeled" in said
    assert cause in said


def lle(root, items, suffix, columns=("x", "y", "t_us", "on")):
    batches = [item for item in items if isinstance(item, EventBatch)]
    frames = [item for item in items if isinstance(item, Frame)]
    for name in ("seen", "unseen"):
        spelling = "Lowlight_events" if suffix == ".npz" else "Lowlight_event"
        kinds = "Lowlight_Images", "Normallight_Images", spelling, "Annotations"
        dark, lit, events, masks = (root / kind / name for kind in kinds)
        for folder in (dark, lit, events, masks):
            folder.mkdir(parents=True)
        for index, (batch, frame) in enumerate(zip(batches[:5], frames, strict=False)):
            for folder in (dark, lit):
                write_image(folder / f"{index:05}.png", (frame.image >> 8).astype(np.uint8))
            mask = Image.fromarray(TABLE.truth(index).astype(np.uint8))
            mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
            mask.save(masks / f"{index:05}.png")
            table = np.column_stack([batch.events[column] for column in columns])
            if suffix == ".npy":
                np.save(events / f"{index:05}", table)
            else:
                np.savez(events / f"{index:05}", **dict(zip("xytp", table.T, strict=True)))
    for split, name in (("train", "seen"), ("val", "unseen"), ("val_indoor", "unseen")):
        lists = root / "ImageSets" / "2017" if suffix == ".npz" else root
        lists.mkdir(parents=True, exist_ok=True)
        (lists / f"{split}.txt").write_bytes(f"{name}\r\n\r\n".encode("utf-8-sig"))
    return root


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_the_lle_layouts_score_val_and_train_on_train(items, tmp_path, suffix):
    status, report = evaluate(tmp_path / "out", lle(tmp_path, items, suffix), "--first-mask")
    assert (status, overall(report)["labelled_windows"]) == (0, 5)
    assert overall(report)["j_and_f"] > 0.8
    assert list(report["models"][0]["by_input"]) == [str(tmp_path / "unseen")]
    paths = find_pictures(tmp_path)
    assert {path.parent.name for path in paths} == {"seen"}
    assert (read_picture(paths[0]).instances == TABLE.truth(0)).all()


def test_lle_events_in_another_order_are_refused(items, tmp_path, capsys):
    assert (
        evaluate(tmp_path / "out", lle(tmp_path, items, ".npy", ("t_us", "x", "y", "on")))[0] == 1
    )
    assert "00000.npy: expected x, y, t and p" in capsys.readouterr().err


def test_a_folder_of_something_else_lists_the_layouts(tmp_path, capsys):
    assert evaluate(tmp_path / "out", tmp_path) == (1, None)
    assert "Lowlight_Images" in capsys.readouterr().err
