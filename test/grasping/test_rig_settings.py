"""A lens, a mount and a sloping table that the settings give."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from evseg_ros.cli.main import main
from evseg_ros.errors import EvsegError
from evseg_ros.offline.calibration.rig_files import parameter_file
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.mount import Mount
from evseg_ros.sensor.poses import PoseHistory, Transform
from evseg_ros.settings import Settings, parse_settings
from support.blocks import LENS, MOUNT, PAIR, RIG, World, received_us, robot_stream
from support.streams import read_results
from support.wire import DRIVERS, write_bag

WORLD = World(lambda _: PAIR, dots=True)
STALE = Transform("tool0", "event_camera", (0.05, 0.02, 0.02), RIG["mount_orientation"])


def poses(results):
    assert len(results[-1].grasps) == len(PAIR)
    return np.array([grasp.pose for grasp in sorted(results[-1].grasps, key=lambda g: g.id)])


def test_the_settings_beat_the_drivers_lens_and_a_stale_link():
    _, *arm = WORLD.transforms(44)
    wrong = replace(LENS, distortion=(0, 0, 0, 0, 0))
    given = WORLD.locate(44, extra=[wrong], transforms=[STALE, *arm], **RIG)
    assert poses(given) == pytest.approx(poses(WORLD.locate(44)), abs=1e-4)


def test_grasps_turn_with_a_sloping_table():
    slope = np.eye(4)
    slope[:3, :3], slope[2, 3] = cv2.Rodrigues(np.array([0.3, -0.2, 0]))[0], 0.1
    mount, *arm = WORLD.transforms(44)
    links = [Transform.from_matrix("base_link", "table", slope), mount]
    links += [replace(link, parent="table") for link in arm]
    normal = slope[:3, 2]
    table = {"support_normal": normal.tolist(), "support_height": normal @ slope[:3, 3]}
    sloped = WORLD.locate(44, transforms=links, support_frame="base_link", **table)
    level = WORLD.locate(44, support_frame="base_link")
    assert poses(sloped)[:, :3, 2:] == pytest.approx((slope @ poses(level))[:, :3, 2:], abs=0.002)


@pytest.mark.parametrize("links", [[], [STALE]], ids=["no link", "a stale link"])
def test_a_run_needs_only_the_rig_file_and_says_if_tf_disagrees(tmp_path, capsys, links):
    bare = [
        item
        for item in robot_stream()
        if not isinstance(item, Calibration) and getattr(item, "child", "") != "event_camera"
    ]
    driver = replace(DRIVERS["libcaer"], frame_id="")
    bag = write_bag(tmp_path / "a", driver, [*links, *bare], received_us=received_us)
    (rig := tmp_path / "rig.yaml").write_text(parameter_file(RIG, ""))
    assert main(["run", str(bag), "--out", str(tmp_path / "out"), "--config", str(rig)]) == 0
    lines, _ = read_results(tmp_path / "out" / "a")
    places = sorted(found["grasp"]["position"][:2] for found in lines[-1]["objects"])
    for place, block in zip(places, PAIR.values(), strict=True):
        assert block.is_gripped_at(*place)
    assert ("disagree on the mount" in capsys.readouterr().out) == bool(links)
    summary = json.loads((tmp_path / "out/a/summary.json").read_text())
    assert ("by 20.0 mm" in " ".join(summary["problems"])) == bool(links)


@pytest.mark.parametrize(
    ("links", "said"),
    [
        ([("tool0", "holder", MOUNT), ("holder", "event_camera", np.eye(4))], ""),
        ([("event_camera", "tool0", np.linalg.inv(MOUNT))], ""),
        ([("tool0", "event_camera", np.eye(4))], "90.00 degrees"),
        ([("camera_link", "event_camera", MOUNT)], "not linked to tool0"),
    ],
)
def test_tf_may_hold_the_mount_in_other_forms(links, said):
    history, mount = PoseHistory(), Mount.of(Settings(**RIG))
    for link in links:
        history.add(Transform.from_matrix(*link))
    assert mount.is_in_tf(history, "event_camera")
    text = mount.disagreement(history, "event_camera", 0)
    assert said in text if said else not text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"calibration_file": "lens.yaml"}, "both give a lens"),
        ({"lens_size": [0, 0]}, "needs both"),
        ({"mount_frame": ""}, "need a mount_frame"),
        ({"mount_orientation": [0, 0, 90, 1]}, "length of 1"),
        ({"support_normal": [0, 1, 0]}, "needs a support_frame"),
    ],
)
def test_a_rig_that_contradicts_itself_is_refused(change, cause):
    with pytest.raises(EvsegError, match=cause):
        parse_settings(RIG | change)
