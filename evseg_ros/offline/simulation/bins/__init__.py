"""A picking cell that runs on simulated time: a bin of objects, and a hand with a camera."""
