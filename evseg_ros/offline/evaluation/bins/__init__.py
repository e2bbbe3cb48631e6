"""Runs the pick loop on simulated bins, and judges it."""
