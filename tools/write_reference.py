"""Writes docs/reference.md and config/grasp_seg.yaml from the topics and the settings."""

import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from evseg_ros import settings
from evseg_ros.output import topics

ROOT = Path(__file__).resolve().parent.parent
SECTIONS: tuple[type[BaseModel], ...] = (
    settings.LiveSettings,
    settings.InputSettings,
    settings.WindowSettings,
    settings.InferenceSettings,
    settings.GraspSettings,
    settings.CellSettings,
)
TOPICS = {
    "Published by `inference`": topics.RESULTS,
    "Published by `synchronizer`": topics.WINDOWS,
    "Read by `inference`, in mode `egmm`": topics.PROMPTS,
    "Read by `inference`, from a planner": topics.REQUESTS,
    "Published by `inference`, for a planner": topics.REPLIES,
    "Services of `inference`": topics.SERVICES,
    "Read by the simulated `cell`": topics.CELL_COMMANDS,
    "Published by the simulated `cell`": topics.CELL_STATE,
}


def default(field: FieldInfo) -> str:
    value = field.default
    return value if isinstance(value, str) and value else json.dumps(value)


def parameter_file() -> Iterator[str]:
    yield "# Every setting, at its default. Copy it for `params_file:=` or `evseg run --config`."
    yield "# Those marked * can also be set while the nodes run.\n/**:\n  ros__parameters:"
    for index, section in enumerate(SECTIONS):
        yield "\n" * (index > 0) + f"    ### {section.__doc__}"
        for name, field in section.model_fields.items():
            mark, values = "* " * (name in settings.TUNABLE), settings.describe_values(field)
            text = f"{mark}{field.description}{values and f' ({values})'}"
            yield textwrap.fill(text, 100, initial_indent="    # ", subsequent_indent="    # ")
            yield f"    {name}: {default(field)}"


def page() -> Iterator[str]:
    yield "# Topics and parameters\n"
    yield "`python tools/write_reference.py` writes this page from the code, and a test checks it."
    yield "[ROS 2](ros.md) says how to use what is listed.\n\n## Topics\n"
    yield "All are under the namespace, by default `/evseg`. The camera's own are under"
    yield "[Connecting a camera](camera.md)."
    for title, group in TOPICS.items():
        yield f"\n### {title}\n\n| Name | Type | Content |\n|---|---|---|"
        for name, (kind, content) in group.items():
            yield f"| `{name}` | `{re.sub('/(msg|srv)/', '/', kind)}` | {content} |"
    yield "\n## Parameters\n"
    yield "[`config/grasp_seg.yaml`](../config/grasp_seg.yaml) has them all, to copy."
    yield "Those marked \\* can also be set while the nodes run."
    for section in SECTIONS:
        is_early = issubclass(settings.SynchronizerSettings, section)
        yield f"\n### {str(section.__doc__).rstrip('.')}\n"
        yield f"Of the node `{'synchronizer' if is_early else 'inference'}`.\n"
        yield "| Name | Default | Values | Meaning |\n|---|---|---|---|"
        for name, field in section.model_fields.items():
            mark, values = " \\*" * (name in settings.TUNABLE), settings.describe_values(field)
            yield f"| `{name}`{mark} | `{default(field)}` | {values} | {field.description} |"


def files() -> dict[Path, str]:
    parts = {"config/grasp_seg.yaml": parameter_file(), "docs/reference.md": page()}
    return {ROOT / name: "\n".join(lines) + "\n" for name, lines in parts.items()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
