"""Examines the installation and recordings. The live graph is for `nodes.inspection`."""
