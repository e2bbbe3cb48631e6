"""Builds random 3D scenes in MuJoCo from shapes, textures and users' assets, and renders them."""
