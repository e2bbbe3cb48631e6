"""Holds radiance sources, which give the sensor model the light of each moment.

They are made from still pictures, layered animations, videos or rendered scenes. A lamp
wraps another source. `optics` and `sprites` prepare the pictures that sources show.
"""
