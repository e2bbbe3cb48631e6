"""Turns recordings into labelled training pictures with SAM 2.1, and writes the clicks page."""
