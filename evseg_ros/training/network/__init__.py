"""Bimodal SegNet (Kachole et al., 2023) in PyTorch."""
