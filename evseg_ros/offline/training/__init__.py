"""Trains the segmenter and the tracker in PyTorch, and exports them to ONNX.

`network` defines the models. A `Recipe` chooses a run's batches, network and objective, and the
`Trainer` runs it. `export`, `rewrites` and `quantise` make the files that the robot loads.
"""
