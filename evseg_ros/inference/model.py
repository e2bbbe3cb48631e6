"""Opens an ONNX model file, checks the metadata that describes it, and runs it."""

import zipfile
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from evseg_ros.errors import EvsegError, cause_of
from evseg_ros.inference.inputs import NORMALISATION
from evseg_ros.inference.providers import PROVIDERS, ShapeRanges, open_session, providers_to_try
from evseg_ros.sensor.data import Size
from evseg_ros.settings import MAX_TRACKED

METADATA_KEY = "evseg"
FORMAT_VERSION = 1
# An output named `next_x` is the value of the input `x` in the next window.
NEXT = "next_"
# These inputs of the tracker network have one plane for each object, so their size varies.
PER_OBJECT = ("masks", "signatures", "recent_masks", "reference_masks")
_MAX_CAUSE_CHARACTERS = 300

# Inputs and outputs are held by name. Each is an array, or an ONNX Runtime value that may be on a
# GPU.
Values = dict[str, Any]


class ModelInfo(BaseModel):
    """A model's description, stored as JSON in its metadata. `inputs` maps names to (C, H, W)."""

    format_version: int
    kind: str
    inputs: dict[str, tuple[int, int, int]]
    normalisation: str
    classes: tuple[str, ...]


class Model:
    """An ONNX model, loaded and warmed up on the first execution provider that works.

    `passed_over` says why each better provider failed.
    """

    def __init__(self, path: Path, kind: str, provider: str = "cpu", threads: int = 1) -> None:
        if not path.is_file():
            raise EvsegError(f"{path}: no such model file")
        if zipfile.is_zipfile(path) or path.suffix in (".pt", ".pth", ".ckpt"):
            raise EvsegError(
                f"{path}: this is a checkpoint for training, and not an ONNX model: if evseg "
                f"trained it, run `evseg export {path} --out model.onnx`, and use that file"
            )
        self.passed_over: list[str] = []
        for name in providers_to_try(provider):
            try:
                self._open(path.read_bytes(), kind, name, threads)
            except Exception as error:  # ONNX Runtime's errors have no common base class.
                cause = cause_of(error)[:_MAX_CAUSE_CHARACTERS]
                if name != "cpu":
                    self.passed_over.append(f"provider {name} failed: {cause}")
                elif isinstance(error, EvsegError):
                    raise EvsegError(f"{path}: {error}") from error
                else:
                    raise EvsegError(f"{path}: not a usable ONNX model ({cause})") from error
            else:
                self.provider = PROVIDERS[name]
                return
        raise EvsegError(f"{path}: {self.passed_over[-1]}")

    @property
    def input_size(self) -> Size:
        _, height, width = self.info.inputs["image"]
        return Size(width, height)

    @property
    def is_on_gpu(self) -> bool:
        return self._device != "cpu"

    def run(self, inputs: Values, resident: Container[str] = ()) -> Values:
        """Runs the model. The arrays that it takes and returns have no batch axis.

        The outputs named in `resident` stay on the device, so that they can be inputs again.
        """
        binding = self._session.io_binding()
        for name in self._input_names:
            if isinstance(value := inputs[name], np.ndarray):
                binding.bind_cpu_input(name, np.ascontiguousarray(value[None]))
            else:
                binding.bind_ortvalue_input(name, value)
        for name in self.output_names:
            binding.bind_output(name, self._device if name in resident else "cpu")
        self._session.run_with_iobinding(binding)
        outputs = zip(self.output_names, binding.get_outputs(), strict=True)
        return {name: value if name in resident else value.numpy()[0] for name, value in outputs}

    def _open(self, data: bytes, kind: str, provider: str, threads: int) -> None:
        if provider == "cpu":
            self._session = open_session(data, provider, threads)
            self.info = _read_info(self._session.get_modelmeta().custom_metadata_map, kind)
        else:
            # onnx is imported late, because that takes a tenth of a second and only GPUs need it.
            import onnx

            from evseg_ros.inference.dequantise import dequantise

            model = onnx.load_from_string(data)
            self.info = _read_info({entry.key: entry.value for entry in model.metadata_props}, kind)
            dequantise(model)
            self._session = open_session(
                model.SerializeToString(), provider, threads, self._shape_ranges()
            )
        self._device = "cpu" if provider == "cpu" else "cuda"
        self._input_names = [value.name for value in self._session.get_inputs()]
        self.output_names = [value.name for value in self._session.get_outputs()]
        # The first run allocates memory, which would make the first window late.
        self.run({name: np.zeros(shape, np.float32) for name, shape in self.info.inputs.items()})

    def _shape_ranges(self) -> ShapeRanges:
        return {
            name: tuple((1, count, *shape[1:]) for count in (1, shape[0], MAX_TRACKED))
            for name, shape in self.info.inputs.items()
            if name in (*PER_OBJECT, "shapes")
        }


def is_evseg_model(path: Path) -> bool:
    import onnx

    try:
        model = onnx.load_from_string(path.read_bytes())
    except Exception:  # protobuf's errors differ between its back ends.
        return False
    return any(entry.key == METADATA_KEY for entry in model.metadata_props)


def _read_info(metadata: Mapping[str, str], kind: str) -> ModelInfo:
    try:
        info = ModelInfo.model_validate_json(metadata.get(METADATA_KEY, ""))
    except ValidationError as error:
        raise EvsegError("has no evseg metadata; write it with `evseg export`") from error
    expected = {"format_version": FORMAT_VERSION, "kind": kind, "normalisation": NORMALISATION}
    for name, value in expected.items():
        if getattr(info, name) != value:
            raise EvsegError(f"its {name} is {getattr(info, name)}, but {value} is needed")
    return info
