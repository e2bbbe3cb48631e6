"""Radiance sources, which give the sensor model the light of each moment."""
