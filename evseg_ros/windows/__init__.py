"""Cuts the streams into windows, cleans their events and turns them into images."""
