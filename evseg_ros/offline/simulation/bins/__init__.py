"""Simulates a picking cell on its own clock: a bin of objects, and a hand with a camera."""
