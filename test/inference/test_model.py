import onnxruntime
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.inference.model import Model
from evseg_ros.resources import SEGNET_MODEL, shipped_file

SHIPPED = shipped_file(SEGNET_MODEL)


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
