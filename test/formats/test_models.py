"""Released ONNX models still run."""

import pytest

from evseg_ros.inference.model import Model
from evseg_ros.pipeline import Pipeline
from evseg_ros.sensor.data import DAVIS346, Size
from evseg_ros.settings import Settings
from support.released import released
from support.streams import demo_start


@pytest.mark.parametrize(
    ("kind", "size", "classes"),
    [("segnet", Size(352, 256), ("box", "lid")), ("egmm", Size(288, 208), ())],
)
def test_a_released_model_describes_itself(tmp_path, kind, size, classes):
    model = Model(released(f"{kind}.onnx", tmp_path), kind)
    assert (model.info.format_version, model.input_size, model.info.classes) == (1, size, classes)


@pytest.mark.parametrize("mode", ["segnet", "egmm"])
def test_a_released_model_runs_in_the_pipeline(tmp_path, mode):
    model = released(f"{mode}.onnx", tmp_path)
    pipeline = Pipeline(Settings(mode=mode, model=str(model), large_model="none"))
    results = list(pipeline.run(demo_start()))
    assert [result.masks.shape for result in results] == [DAVIS346.shape] * 12
