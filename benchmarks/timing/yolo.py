"""Exports the peers' bare networks at 352x288, with random weights, which change no timing."""

import logging
from pathlib import Path

import numpy as np

from evseg_ros.files import whole_file
from timing.bench import Bench

INPUTS = {"images": np.random.default_rng(0).random((1, 3, 288, 352), np.float32)}
BASELINE = "YOLO11n-seg's network alone, float"


def yolo_files(bench: Bench) -> dict[str, Path]:
    """Maps each peer's title to its ONNX file."""
    full, int8 = _exported(bench, "yolo11n-seg"), bench.work / "yolo11n-seg-int8.onnx"
    if not int8.exists():
        bench.in_subprocess(_quantise, full, int8)
    return {
        BASELINE: full,
        "YOLO11n-seg's network alone, int8": int8,
        "YOLO26n-seg's network alone, float": _exported(bench, "yolo26n-seg"),
    }


def _exported(bench: Bench, architecture: str) -> Path:
    path = bench.work / f"{architecture}.onnx"
    if not path.exists():
        bench.peer("yolo", "settings", "sync=False")
        options = f"model={architecture}.yaml", "format=onnx", "imgsz=288,352", "simplify=False"
        bench.peer("yolo", "export", *options)
    return path


def _quantise(_: Bench, source: Path, target: Path) -> None:
    from onnxruntime import quantization

    from evseg_ros.offline.training.quantise import INT8, Samples

    logging.disable(logging.WARNING)
    with whole_file(target) as partial:
        quantization.quantize_static(source, partial, Samples([INPUTS]), **INT8)
