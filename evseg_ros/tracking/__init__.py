"""Keeps each object's mask and id from window to window, in both modes.

Start with `tracker`, which calls the rest in order: `motion`, `changes`, `propagator` in mode
`egmm`, `keyframe_detector` and `large_detector`, and last `table`, which owns the ids.
"""
