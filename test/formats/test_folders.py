"""Released results, reports and labelled sets are still read, and known as evseg's own."""

import json

import numpy as np
import pytest

from evseg_ros.cli.main import main
from evseg_ros.errors import EvsegError
from evseg_ros.offline.labelling.sets import check_replaceable
from evseg_ros.offline.simulation.datasets.label_origins import note_origin, read_origins
from evseg_ros.offline.simulation.datasets.pictures import (
    find_pictures,
    is_model_labelled,
    read_classes,
    read_picture,
)
from evseg_ros.output.ownership import own_results
from evseg_ros.sensor.aedat4 import write_aedat4
from evseg_ros.sensor.data import DAVIS346
from support.released import released
from support.streams import demo_start, read_results


def read_json(path):
    return json.loads(path.read_text())


def fields_of(value, path=""):
    """Returns the path of every key in a JSON document, as a user's script would follow it."""
    if isinstance(value, list):
        return {field for item in value for field in fields_of(item, f"{path}[]")}
    if isinstance(value, dict):
        return {path}.union(*(fields_of(item, f"{path}/{key}") for key, item in value.items()))
    return {path}


def test_every_file_of_released_results_is_known_as_a_result(tmp_path):
    folder = released("results", tmp_path)
    assert set(own_results(folder)) == {path for path in folder.rglob("*") if path.is_file()}


def test_released_masks_are_read_with_the_ids_and_areas_that_were_written(tmp_path):
    lines, masks = read_results(released("results", tmp_path))
    assert len(lines) == 3
    for line, mask in zip(lines, masks, strict=True):
        ids, areas = np.unique(mask[mask > 0], return_counts=True)
        written = {found["id"]: found["area"] for found in line["objects"]}
        assert dict(zip(ids.tolist(), areas.tolist(), strict=True)) == written != {}


def test_a_run_replaces_released_results_only_if_told_and_keeps_their_fields(tmp_path):
    folder, clip = released("results", tmp_path), tmp_path / "results.aedat4"
    write_aedat4(clip, DAVIS346, demo_start(until_us=100_000))

    def contents():
        return {"summary": read_json(folder / "summary.json"), "lines": read_results(folder)[0]}

    earlier, command = contents(), ["run", str(clip), "--out", str(tmp_path)]
    assert main(command) == 1
    assert contents() == earlier
    assert main([*command, "--overwrite"]) == 0
    assert contents() != earlier
    assert fields_of(earlier) - fields_of(contents()) == set()


def test_an_evaluation_replaces_a_released_report_only_if_told_and_keeps_its_fields(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    released("labelled", tmp_path)
    path = released("report", tmp_path) / "report.json"
    earlier = read_json(path)
    command = ["evaluate", "labelled", "--filmed-as", "mono", "--out", "report"]
    assert main(command) == 1
    assert read_json(path) == earlier
    assert main([*command, "--overwrite"]) == 0
    assert read_json(path) != earlier
    assert fields_of(earlier) - fields_of(read_json(path)) == set()


def test_a_released_labelled_set_is_read_with_its_ids_and_classes(tmp_path):
    folder = released("labelled", tmp_path)
    [picture] = map(read_picture, find_pictures(folder))
    assert is_model_labelled(folder)
    assert read_classes(folder) == ["box", "lid"]
    assert np.bincount(picture.instances.ravel())[1:].tolist() == [16 * 18, 16 * 20]
    assert np.array_equal(picture.classes, picture.instances)


def test_released_origins_are_kept_when_another_recording_is_labelled(tmp_path):
    folder = released("labelled", tmp_path)
    earlier = read_json(folder / "labels.json")["recordings"]
    note_origin(folder, "tote", {"started_from": "masks"})
    assert read_origins(folder) == earlier | {"tote": {"started_from": "masks"}}


def test_released_labels_are_replaced_only_if_told(tmp_path):
    folder = released("labelled", tmp_path)
    with pytest.raises(EvsegError, match="already has labels of bin"):
        check_replaceable(folder, "bin", [], overwrite=False)
    check_replaceable(folder, "bin", [], overwrite=True)
