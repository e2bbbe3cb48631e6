"""Broken installs, and programs that are stopped."""

import signal
import subprocess
import sys
import time

import pytest

from evseg_ros.cli.main import main
from evseg_ros.files import read_image
from evseg_ros.resources import DEMO_CLIP, shipped_file
from support.streams import read_results


@pytest.mark.parametrize("program", [["evseg_ros", "demo"], ["evseg_ros", "doctor", "x.aedat4"]])
@pytest.mark.parametrize(
    ("failure", "fix"),
    [
        ("ModuleNotFoundError('gone', name='onnxruntime')", "python -m colcon build"),
        ("ImportError('numpy.core.multiarray failed to import')", '"numpy<2"'),
    ],
)
def test_an_import_error_names_the_interpreter_and_the_fix(tmp_path, program, failure, fix):
    # The working folder comes first on the path.
    (tmp_path / "onnxruntime.py").write_text(f"raise {failure}")
    done = subprocess.run(
        [sys.executable, "-m", *program], cwd=tmp_path, capture_output=True, text=True
    )
    said = done.stdout + done.stderr
    assert done.returncode == 1
    assert f"{sys.executable} cannot" in said
    assert fix in said
    assert "Traceback" not in said


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_leaves_nothing_that_looks_whole(tmp_path, stop):
    arguments = ["run", str(shipped_file(DEMO_CLIP)), "--out", str(tmp_path), "--video"]
    folder = tmp_path / "demo"
    with subprocess.Popen(
        [sys.executable, "-m", "evseg_ros", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job would pass on that Ctrl-C is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while len(list(folder.glob("masks/*.png"))) < 3:
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    assert not (folder / "summary.json").exists()
    if stop == signal.SIGINT:
        assert len(read_results(folder)[1]) >= 3
    assert all(read_image(path).shape == (260, 346) for path in folder.glob("masks/*.png"))
    assert main(arguments) == 1
    assert main([*arguments, "--overwrite"]) == 0
    assert not list(folder.glob(".*"))
