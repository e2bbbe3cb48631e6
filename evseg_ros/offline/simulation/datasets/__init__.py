"""Reads and writes labelled pictures and clips, and makes training windows from pictures.

`samples` draws the conditions of the segmenter's samples, and `sequences` those of the tracker's.
Both get their windows from `training_windows`, which runs the pipeline's synchroniser.
"""
