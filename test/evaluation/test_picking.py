import os
import subprocess
import sys

from support.optional import require_renderer
from support.streams import ROOT

require_renderer()


def run_check(name, *arguments):
    """MuJoCo loads Mesa, and torch crashes as it is imported into a process that holds Mesa."""
    code = f"import sys; from support import picks; picks.{name}(*sys.argv[1:])"
    command = [sys.executable, "-c", code, *arguments]
    paths = [str(ROOT / "benchmarks"), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    return subprocess.run(command, cwd=ROOT / "test", env=env, capture_output=True, text=True)


def test_the_closed_loop_lifts_an_object_and_a_cached_scan_gives_the_same(tmp_path):
    done = run_check("check_the_closed_loop", tmp_path)
    assert done.returncode == 0, done.stderr


def test_the_judge_sees_what_a_badly_aimed_gripper_hits():
    done = run_check("check_the_judge")
    assert done.returncode == 0, done.stderr
