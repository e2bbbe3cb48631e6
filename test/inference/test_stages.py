import numpy as np
import onnx
import pytest

from evseg_ros.inference.inputs import InputEncoder
from evseg_ros.inference.model import Model
from evseg_ros.inference.stages import cut_into_stages
from evseg_ros.resources import SEGNET_MODEL, shipped_file
from evseg_ros.windows.synchronizer import Synchronizer
from support.streams import demo_start

PATH = shipped_file(SEGNET_MODEL)


@pytest.mark.parametrize("shares", [(1,), (0.4, 0.4, 0.2), (0.1,) * 10])
def test_the_stages_give_what_the_whole_does(shares):
    whole, staged = Model(PATH, "segnet"), Model(PATH, "segnet", stage_shares=shares)
    inputs = InputEncoder(whole.input_size).encode(list(Synchronizer().cut(demo_start()))[-1])
    *early, outputs = staged.run_in_stages(inputs)
    assert early == [{}] * (len(shares) - 1)
    for name, expected in whole.run(inputs).items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-4)


def test_no_convolution_runs_twice():
    def convolutions(model):
        return [node.name for node in model.graph.node if node.op_type == "Conv"]

    stages = [
        convolutions(onnx.load_from_string(each))
        for each in cut_into_stages(onnx.load(PATH), (0.5, 0.5))
    ]
    assert all(stages)
    assert sorted(stages[0] + stages[1]) == sorted(convolutions(onnx.load(PATH)))
