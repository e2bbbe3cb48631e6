"""Holds the parts of `speed.py`. Each module's `report` prints its tables."""
