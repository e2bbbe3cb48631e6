"""Defines Bimodal SegNet (Kachole et al., 2023) and EGMM (Li et al., 2024) in PyTorch.

`segnet` is the segmenter and `egmm` the tracker. Both start with the `trunk`, and `presets` has
their sizes. The other modules are their parts.
"""
