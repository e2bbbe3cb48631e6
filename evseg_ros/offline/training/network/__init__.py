"""Bimodal SegNet (Kachole et al., 2023) and EGMM (Li et al., 2024) in PyTorch."""
