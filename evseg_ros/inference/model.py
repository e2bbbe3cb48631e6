"""Opens a model file, which describes itself, and runs it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime
from pydantic import BaseModel, ValidationError

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.inference.inputs import NORMALISATION
from evseg_ros.sensor.data import Size

METADATA_KEY = "evseg"
FORMAT_VERSION = 1
# An output of this name is the value, in the next window, of the input that the rest names.
NEXT = "next_"
# These inputs of a tracker have a plane for each object, however many there are.
PER_OBJECT = ("masks", "signatures", "recent_masks", "reference_masks")
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class ModelInfo(BaseModel):
    """Stored as JSON in the ONNX metadata. `inputs` gives each one's (C, H, W)."""

    format_version: int
    kind: str
    inputs: dict[str, tuple[int, int, int]]
    normalisation: str
    classes: tuple[str, ...]


class Model:
    """With `stage_shares`, its work is cut into parts of about those sizes."""

    def __init__(
        self,
        path: Path,
        kind: str,
        provider: Literal["auto", "cpu", "cuda"] = "cpu",
        threads: int = 1,
        stage_shares: Sequence[float] = (),
    ) -> None:
        session = open_session(path, provider, threads)
        self.provider: str = session.get_providers()[0]
        # ONNX Runtime falls back to the CPU without failing.
        if provider == "cuda" and self.provider != _CUDA:
            raise EvsegError(
                "provider cuda is unavailable: it needs onnxruntime-gpu, CUDA and cuDNN "
                "(see docs/install.md)"
            )
        self.info = _read_info(path, session, kind)
        self.output_names = [output.name for output in session.get_outputs()]
        sessions = [session]
        if stage_shares:
            # Importing onnx takes a tenth of a second, which other users are spared.
            from evseg_ros.inference.stages import cut_into_stages

            stages = cut_into_stages(path, stage_shares)
            sessions = [_session(each, provider, threads) for each in stages]
        self._stages = [
            (each, [i.name for i in each.get_inputs()], [o.name for o in each.get_outputs()])
            for each in sessions
        ]
        # The first run allocates, and would make the first window late.
        self.run({name: np.zeros(shape, np.float32) for name, shape in self.info.inputs.items()})

    @property
    def input_size(self) -> Size:
        _, height, width = self.info.inputs["image"]
        return Size(width, height)

    def run(self, inputs: dict[str, Array]) -> dict[str, Array]:
        """Inputs and outputs have no batch axis."""
        *_, outputs = self.run_in_stages(inputs)
        return outputs

    def run_in_stages(self, inputs: dict[str, Array]) -> Iterator[dict[str, Array]]:
        """Each item costs a stage. The last is the outputs, and those before it are empty."""
        values = {name: array[None] for name, array in inputs.items()}
        for index, (session, reads, writes) in enumerate(self._stages):
            if index:
                yield {}
            results = session.run(writes, {name: values[name] for name in reads})
            values.update(zip(writes, results, strict=True))
        yield {name: values[name][0] for name in self.output_names}


def open_session(path: Path, provider: str, threads: int) -> onnxruntime.InferenceSession:
    if not path.is_file():
        raise EvsegError(f"{path}: no such model file")
    try:
        return _session(path, provider, threads)
    except Exception as error:  # Its errors have no common base class.
        raise EvsegError(f"{path}: not a usable ONNX model ({error})") from error


def _session(model: Path | bytes, provider: str, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Spinning threads would take cores from the rest of the robot.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    tries_cuda = provider != "cpu" and _CUDA in onnxruntime.get_available_providers()
    return onnxruntime.InferenceSession(model, options, [_CUDA, _CPU] if tries_cuda else [_CPU])


def _read_info(path: Path, session: onnxruntime.InferenceSession, kind: str) -> ModelInfo:
    text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "")
    try:
        info = ModelInfo.model_validate_json(text)
    except ValidationError as error:
        raise EvsegError(f"{path}: has no evseg metadata; write it with `evseg export`") from error
    expected = {"format_version": FORMAT_VERSION, "kind": kind, "normalisation": NORMALISATION}
    for name, value in expected.items():
        if getattr(info, name) != value:
            raise EvsegError(f"{path}: its {name} is {getattr(info, name)}, but {value} is needed")
    return info
