"""Random 3D scenes in MuJoCo: their objects, their layout and their rendering."""
