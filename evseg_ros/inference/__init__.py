"""From a window to instance masks with lasting ids, on ONNX Runtime."""
