"""Adapts the settings to the sources `sim` and `demo`, which have their own camera and bin."""

from evseg_ros.cell_defaults import for_simulated_cell
from evseg_ros.errors import Notify, warn
from evseg_ros.sensor.drivers import NO_TOPIC
from evseg_ros.settings import InputSettings, Settings, parse_settings

SIM, DEMO = "sim", "demo"


def for_source(settings: Settings, notify: Notify = warn) -> Settings:
    """Returns the settings to use with their source. `notify` is told of any that it overrules."""
    if settings.source not in (SIM, DEMO):
        return settings
    overruled = {*InputSettings.model_fields, "driver"}
    if settings.frames_topic == NO_TOPIC:
        overruled.remove("frames_topic")
    if settings.source == DEMO:
        overruled.add("sim_bin")
    adapted = for_simulated_cell(parse_settings(settings.model_dump(exclude=overruled)))
    given = settings.model_dump(exclude_defaults=True)
    if names := ", ".join(name for name, value in given.items() if getattr(adapted, name) != value):
        notify(f"source {settings.source} has its own camera and bin, and so ignores {names}")
    return adapted
