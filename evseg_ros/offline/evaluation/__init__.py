"""Scores the pipeline against true masks."""
