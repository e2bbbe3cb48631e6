"""YOLO11n-seg's bare network at 352x288. Its weights are random, which changes no timing."""

import logging
from pathlib import Path

import numpy as np
from onnxruntime import quantization

from evseg_ros.files import whole_file
from evseg_ros.training.quantise import INT8, Samples
from timing.bench import Bench

INPUTS = {"images": np.random.default_rng(0).random((1, 3, 288, 352), np.float32)}


def yolo_files(bench: Bench) -> dict[str, Path]:
    """By precision."""
    full, int8 = bench.work / "yolo11n-seg.onnx", bench.work / "yolo11n-seg-int8.onnx"
    if not full.exists():
        bench.peer("yolo", "settings", "sync=False")
        options = "model=yolo11n-seg.yaml", "format=onnx", "imgsz=288,352", "simplify=False"
        bench.peer("yolo", "export", *options)
    if not int8.exists():
        logging.disable(logging.WARNING)
        with whole_file(int8) as partial:
            quantization.quantize_static(full, partial, Samples([INPUTS]), **INT8)
    return {"float": full, "int8": int8}
