import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.settings import TUNABLE, Settings, describe_values
from evseg_ros.settings_file import check_sections, read_settings
from support.streams import ROOT

PARAMETER_FILE = (
    "/**:\n  ros__parameters:\n    use_sim_time: true\n    time_offset: 2\n    max_objects: 7\n"
)


@pytest.mark.parametrize(
    "content",
    [
        PARAMETER_FILE.encode(),
        PARAMETER_FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        PARAMETER_FILE.encode("utf-16"),
        b"inference: {max_objects: 7}\n/**: {time_offset: 2, max_objects: 1}\n",
        b"time_offset: 2.0\nmax_objects: 7.0\n",
        b"evseg:\n  synchronizer:\n    ros__parameters: {time_offset: 2}\n"
        b"  inference:\n    ros__parameters: {max_objects: 7}\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "a.yaml").write_bytes(content)
    assert read_settings(tmp_path / "a.yaml") == Settings(time_offset=2, max_objects=7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("score_treshold: 0.5", "did you mean score_threshold"),
        ("threads: 1\nscore_threshold: 5", "line 2: setting score_threshold = 5"),
        ("camera_serial: 00000499", "line 1: .*put it in quotes"),
        ("score_threshold: 0,5", "score_threshold = '0,5'"),
        ("threads: 1\nthreads: 2", "duplicate key"),
        ("a: {threads: 1}\nb: {threads: 2}", "threads is set to both"),
        ("threads: 1\n\tmodel: x", "line 2"),
        ("just words", "name: value"),
    ],
)
def test_mistakes_are_named(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(EvsegError, match=f"(?s)a.yaml: .*{cause}"):
        read_settings(tmp_path / "a.yaml")


@pytest.mark.parametrize("section", ["inference", "/grasp_seg", "evseg"])
def test_a_section_that_ros_would_ignore_is_refused(tmp_path, section):
    others = "/right/inference:\n  ros__parameters: {}\nplanner:\n  ros__parameters: {}\n"
    (path := tmp_path / "a.yaml").write_text(others)
    check_sections(path, {"/evseg/inference"})
    path.write_text(f"{others}{section}:\n  ros__parameters: {{threads: 2}}\n")
    with pytest.raises(EvsegError, match=r"line 6: .*put them under /\*\*"):
        check_sections(path, {"/evseg/inference"})


def test_tuning_takes_all_changes_or_none():
    settings = Settings()
    settings.tune(score_threshold=1, max_objects=3)
    for changes in ({"min_area_px": 0}, {"mode": "egmm"}, {"workspace_min": [0, 0, 2000]}):
        with pytest.raises(EvsegError, match=next(iter(changes))):
            settings.tune(max_objects=4, **changes)
    assert settings == Settings(score_threshold=1.0, max_objects=3)


def test_the_shipped_parameter_file_holds_the_defaults():
    settings = read_settings(ROOT / "config" / "grasp_seg.yaml")
    assert settings == Settings()
    assert settings.model_fields_set == set(Settings.model_fields)


def test_the_shipped_parameter_file_describes_each_setting_as_the_code_does():
    text = " ".join((ROOT / "config" / "grasp_seg.yaml").read_text().replace("#", "").split())
    for name, field in Settings.model_fields.items():
        values = describe_values(field)
        assert (f"* {field.description}" in text) == (name in TUNABLE)
        assert f"{field.description}{f' ({values})' if values else ''} {name}:" in text
