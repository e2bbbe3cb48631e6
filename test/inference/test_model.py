from types import SimpleNamespace

import onnx
import onnxruntime
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.inference.model import Model
from evseg_ros.inference.providers import PROVIDERS
from evseg_ros.offline.evaluation.metrics import overlap
from evseg_ros.pipeline import Pipeline
from evseg_ros.resources import EGMM_MODEL, SEGNET_MODEL, shipped_file
from evseg_ros.settings import Settings
from support.streams import demo_start

SHIPPED = shipped_file(SEGNET_MODEL)
TENSORRT, CUDA, CPU = PROVIDERS.values()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "not a usable ONNX model"),
        (
            lambda data: data.replace(b'"format_version":1', b'"format_version":9'),
            "format_version is 9",
        ),
        (lambda data: data.replace(b'"kind":"segnet"', b'"kind":"yolo11"'), "kind is yolo11"),
        (lambda data: data.replace(b'"inputs":', b'"unputs":'), "no evseg metadata"),
    ],
)
def test_a_wrong_model_is_refused_by_name(tmp_path, damage, cause):
    path = tmp_path / "mine.onnx"
    path.write_bytes(damage(SHIPPED.read_bytes()))
    with pytest.raises(EvsegError, match=f"mine.onnx: .*{cause}"):
        Model(path, "segnet")


@pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="CUDA is here"
)
def test_cuda_never_falls_back_unasked():
    with pytest.raises(EvsegError, match="onnxruntime-gpu"):
        Model(SHIPPED, "segnet", "cuda")
    assert Model(SHIPPED, "segnet", "auto").provider == "CPUExecutionProvider"


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """Stands in for onnxruntime-gpu. It records what it is asked, and computes on the CPU."""
    gpu = SimpleNamespace(broken=[], absent=[], chains=[], kinds=set(), devices={}, uploads=[])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None, raising=False)

    class Binding(onnxruntime.IOBinding):
        def bind_cpu_input(self, name, array):
            gpu.uploads.append(name)
            super().bind_cpu_input(name, array)

        def bind_output(self, name, device):
            gpu.devices[name] = device
            super().bind_output(name, "cpu")

    class Session(onnxruntime.InferenceSession):
        def __init__(self, model, options, chain, **_):
            super().__init__(model, options, [CPU])
            gpu.chains.append(dict(chain))
            gpu.kinds |= {node.op_type for node in onnx.load_from_string(model).graph.node}
            self.loaded = [name for name, _ in chain if name not in gpu.absent]

        def get_providers(self):
            return getattr(self, "loaded", [CPU])

        def io_binding(self):
            if self.loaded[0] in gpu.broken:
                raise RuntimeError("out of memory")
            return Binding(self)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    return gpu


def test_auto_takes_the_first_provider_that_loads_and_runs(gpu):
    assert Model(SHIPPED, "segnet", "auto").provider == TENSORRT
    gpu.absent = [TENSORRT]
    assert Model(SHIPPED, "segnet", "auto").provider == CUDA
    gpu.broken = [CUDA]
    model = Model(SHIPPED, "segnet", "auto")
    assert model.provider == CPU
    assert "TensorRT, CUDA and cuDNN did not load" in model.passed_over[0]
    assert model.passed_over[1] == "provider cuda failed: out of memory"
    for name in ("tensorrt", "cuda"):
        with pytest.raises(EvsegError, match=f"provider {name} failed"):
            Model(SHIPPED, "segnet", name)


@pytest.mark.parametrize("mode", ["segnet", "egmm"])
def test_a_gpu_gets_float_graphs_that_give_the_same_masks(gpu, mode):
    on_gpu = list(Pipeline(Settings(mode=mode)).run(demo_start()))[-1]
    assert not {"QuantizeLinear", "DequantizeLinear"} & gpu.kinds
    on_cpu = list(Pipeline(Settings(mode=mode, provider="cpu")).run(demo_start()))[-1]
    assert len(on_gpu.objects) >= 5
    assert overlap(on_cpu.masks, on_gpu.masks).f > 0.9


def test_a_gpu_runs_the_large_model_on_every_window(gpu):
    pipeline = Pipeline()
    assert len(gpu.chains) == 1
    assert "LayerNormalization" in gpu.kinds
    gpu.uploads.clear()
    results = list(pipeline.run(demo_start(until_us=150_000)))
    assert gpu.uploads.count("image") >= len(results) - 1 > 3


def test_the_trackers_features_stay_on_the_device(gpu):
    pipeline = Pipeline(Settings(mode="egmm"))
    gpu.uploads.clear()
    results = list(pipeline.run(demo_start()))
    assert (gpu.devices["next_reference"], gpu.devices["next_masks"]) == ("cuda", "cpu")
    assert gpu.uploads.count("reference") == 1
    assert 1 < gpu.uploads.count("voxels") <= len(results)

    options = gpu.chains[0][TENSORRT]
    graph = onnx.load(shipped_file(EGMM_MODEL)).graph
    varying = {value.name for value in graph.input if value.type.tensor_type.shape.dim[1].dim_param}
    largest = dict(profile.split(":") for profile in options["trt_profile_max_shapes"].split(","))
    assert (largest.keys(), largest["masks"]) == (varying, "1x50x52x72")
    caches = [chain[TENSORRT]["trt_engine_cache_path"] for chain in gpu.chains]
    assert len(set(caches)) == len(caches)
