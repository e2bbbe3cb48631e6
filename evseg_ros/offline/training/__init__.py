"""Networks, losses, the trainer and ONNX export. The only package that imports torch."""
