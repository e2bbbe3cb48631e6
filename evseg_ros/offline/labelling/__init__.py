"""Turns recordings into training pictures, with SAM 2.1."""
