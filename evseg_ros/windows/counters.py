"""Defines the counters that account for every event and frame that the synchroniser is given."""

from dataclasses import dataclass


@dataclass
class Counters:
    """Running totals for one stream.

    `events` is always the sum of the events dropped, filtered, windowed and waiting. Lost data
    never arrived. Dropped data arrived, but could not be used.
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
