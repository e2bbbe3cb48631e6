"""Labelled pictures and clips on disk, and the training samples that are filmed from them."""
