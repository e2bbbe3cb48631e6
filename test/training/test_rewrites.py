import numpy as np
import onnx
import pytest

from support.optional import require

require("torch")

from evseg_ros.inference.providers import open_session
from evseg_ros.offline.training.checkpoints import Checkpoint
from evseg_ros.offline.training.export import export
from evseg_ros.offline.training.rewrites import rewritten
from support.streams import ROOT


@pytest.mark.parametrize(
    ("name", "added"), [("segnet", {"Gemm", "Gather", "Conv"}), ("egmm", {"Gather"})]
)
def test_a_rewritten_graph_computes_the_same(tmp_path, name, added):
    network = Checkpoint.load(ROOT / "models" / f"{name}.pt").averaged_network()
    export(network, (), path := tmp_path / "float.onnx")
    models = onnx.load(path), rewritten(onnx.load(path), network.int8_layers)
    before, after = ([node.op_type for node in model.graph.node] for model in models)
    assert added <= {kind for kind in after if after.count(kind) > before.count(kind)}
    sessions, rng = [open_session(m.SerializeToString()) for m in models], np.random.default_rng(0)
    inputs = {
        port.name: rng.random([n if isinstance(n, int) else 3 for n in port.shape], np.float32)
        for port in sessions[0].get_inputs()
    }
    for expected, found in zip(*(session.run(None, inputs) for session in sessions), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
