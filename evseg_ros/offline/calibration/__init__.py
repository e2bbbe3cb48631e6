"""Finds the lens, the mount, the clock's offset and the table from a recording of a board."""
