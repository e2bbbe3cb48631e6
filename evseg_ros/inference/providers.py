"""Opens ONNX Runtime sessions on TensorRT, CUDA or the CPU, and never falls back silently."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import onnxruntime

from evseg_ros.errors import EvsegError

# The providers are listed from the fastest to the slowest.
PROVIDERS = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
}
_LIBRARIES = {"tensorrt": "TensorRT, CUDA and cuDNN", "cuda": "CUDA and cuDNN"}
# An exhaustive search for convolution algorithms would stall at each new number of objects. TF32 is
# too coarse for optical flow.
_CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}

# This maps each input of varying shape to its smallest, usual and largest shape.
ShapeRanges = Mapping[str, tuple[tuple[int, ...], ...]]


def providers_to_try(setting: str) -> list[str]:
    """Returns the keys of `PROVIDERS` to try in turn, for the setting `provider`."""
    built = [n for n, full in PROVIDERS.items() if full in onnxruntime.get_available_providers()]
    if setting == "auto":
        return built
    if setting not in built:
        raise EvsegError(
            f"provider {setting} is unavailable: it needs onnxruntime-gpu, {_LIBRARIES[setting]} "
            "(see docs/install.md)"
        )
    return [setting]


def open_session(
    model: bytes, provider: str = "cpu", threads: int = 1, ranges: ShapeRanges | None = None
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Spinning threads would take cores from the rest of the robot.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A memory pattern is no faster on the CPU, and its block is allocated only in the second run,
    # on top of the first run's memory.
    options.enable_mem_pattern = provider != "cpu"
    # Each provider in the chain runs the operators that those before it cannot.
    chain: list[tuple[str, dict[str, str]]] = [(PROVIDERS["cpu"], {})]
    if provider != "cpu":
        _load_libraries_from_pip()
        chain.insert(0, (PROVIDERS["cuda"], _CUDA_OPTIONS))
    if provider == "tensorrt":
        chain.insert(0, (PROVIDERS["tensorrt"], _tensorrt_options(model, ranges or {})))
    session = onnxruntime.InferenceSession(model, options, chain, enable_fallback=0)
    # Even with fallback off, ONNX Runtime skips a provider whose libraries do not load.
    if session.get_providers()[0] != PROVIDERS[provider]:
        raise EvsegError(f"{_LIBRARIES[provider]} did not load (see docs/install.md)")
    return session


def _load_libraries_from_pip() -> None:
    """Loads NVIDIA's libraries from their wheels, which ONNX Runtime 1.21 and later can do.

    ONNX Runtime prints each library that it cannot find, so its output is hidden.
    """
    if hasattr(onnxruntime, "preload_dlls"):
        with redirect_stdout(StringIO()):
            onnxruntime.preload_dlls()


def _tensorrt_options(model: bytes, ranges: ShapeRanges) -> dict[str, str]:
    """Returns TensorRT's options, with an engine cache for this model and this runtime version.

    An engine takes minutes to build, and fits only these weights and this runtime.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "evseg_ros")
    cache /= f"tensorrt-{onnxruntime.__version__}-{hashlib.sha256(model).hexdigest()[:16]}"
    cache.mkdir(parents=True, exist_ok=True)
    options = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(cache)}
    # Without shape ranges, TensorRT would rebuild the engine whenever the number of objects was
    # larger than ever before.
    for index, bound in enumerate(("min", "opt", "max") if ranges else ()):
        shapes = (f"{name}:{'x'.join(map(str, bounds[index]))}" for name, bounds in ranges.items())
        options[f"trt_profile_{bound}_shapes"] = ",".join(shapes)
    return options
