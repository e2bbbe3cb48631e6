"""The synchroniser's account of what it was given."""

from dataclasses import dataclass


@dataclass
class Counters:
    """`events` is always the sum of the four counts below it.

    What is lost never arrived. What is dropped arrived, but could not be used.
    """

    events: int = 0
    events_dropped: int = 0
    events_filtered: int = 0
    events_windowed: int = 0
    events_waiting: int = 0
    packets_lost: int = 0
    frames: int = 0
    frames_dropped: int = 0
    frames_lost: int = 0
    windows: int = 0
    clock_jumps: int = 0
