"""Adapts the user's settings to the two sources that bring a camera and a bin of their own."""

from evseg_ros.cell_defaults import for_simulated_cell
from evseg_ros.errors import Notify, warn
from evseg_ros.sensor.drivers import NO_TOPIC
from evseg_ros.settings import InputSettings, Settings, parse_settings

SIM, DEMO = "sim", "demo"


def for_source(settings: Settings, notify: Notify = warn) -> Settings:
    """`notify` is told of any settings that the source overrules."""
    if settings.source not in (SIM, DEMO):
        return settings
    fixed = {*InputSettings.model_fields, "driver"}
    if settings.frames_topic == NO_TOPIC:
        fixed.remove("frames_topic")
    if settings.source == DEMO:
        fixed.add("sim_bin")
    adapted = for_simulated_cell(parse_settings(settings.model_dump(exclude=fixed)))
    given = settings.model_dump(exclude_defaults=True)
    if names := ", ".join(name for name, value in given.items() if getattr(adapted, name) != value):
        notify(f"source {settings.source} has its own camera and bin, and so ignores {names}")
    return adapted
