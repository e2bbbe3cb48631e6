"""The scene in 3D, from pictures whose camera poses are known."""
