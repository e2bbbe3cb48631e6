"""Reads and writes `labels.json`, which says that a model labelled a folder's pictures.

For each recording, the file also says what the model started from.
"""

import json
from collections.abc import Mapping
from pathlib import Path

from evseg_ros.errors import EvsegError
from evseg_ros.files import whole_file
from evseg_ros.offline.simulation.datasets.pictures import LABELS_NAME

FORMAT_VERSION = 1
MARK = "model-labelled"


def read_origins(folder: Path) -> dict[str, object]:
    path = folder / LABELS_NAME
    try:
        return dict(json.loads(path.read_bytes())["recordings"]) if path.exists() else {}
    except (ValueError, KeyError, TypeError) as error:
        raise EvsegError(f"{path}: not as evseg label wrote it") from error


def note_origin(folder: Path, recording: str, origin: Mapping[str, str]) -> None:
    path, recordings = folder / LABELS_NAME, read_origins(folder) | {recording: dict(origin)}
    folder.mkdir(parents=True, exist_ok=True)
    with whole_file(path) as partial:
        document = {"format_version": FORMAT_VERSION, "labels": MARK, "recordings": recordings}
        partial.write_text(json.dumps(document, indent=2) + "\n")
