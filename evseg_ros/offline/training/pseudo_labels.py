"""Has a teacher label photos, so that a student can learn from real scenes that nobody labelled.

The teacher sees each photo sharp, lit and in colour. The student gets it filmed like any other
picture, so it is often dark or blurred, or has only events.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.files import read_rgb, whole_folder
from evseg_ros.inference.inputs import InputEncoder, resize
from evseg_ros.inference.proposals import select_candidates
from evseg_ros.offline.simulation.datasets.label_origins import note_origin
from evseg_ros.offline.simulation.datasets.pictures import (
    Picture,
    fit_to_sensor,
    pictures_in,
    write_picture,
)
from evseg_ros.offline.simulation.sensor.davis import linear_light
from evseg_ros.offline.training.export import Deployed
from evseg_ros.offline.training.network.segnet import BimodalSegNet
from evseg_ros.sensor.data import DAVIS346, Frame, join_events
from evseg_ros.windows.window import WINDOW_US, Window

_DOUBTFUL_SCORE = 0.25
_SURE_SCORE = 0.5
# Whatever has no label is taught as background, so a photo is used only if little of its objects'
# area has a doubtful score.
_MAX_DOUBTFUL_SHARE = 0.1
_MOST_OBJECTS = 50


def write_pseudo_labels(teacher: BimodalSegNet, folders: Sequence[Path], out: Path) -> None:
    """Makes `out` a folder of labelled pictures, from the photos that the teacher is sure of."""
    deployed = Deployed(teacher).eval().to("cuda" if torch.cuda.is_available() else "cpu")
    with whole_folder(out) as partial:
        for number, folder in enumerate(folders):
            if not (paths := pictures_in(folder)):
                raise EvsegError(f"{folder}: holds no .jpg or .png photos")
            note_origin(partial, f"{number}_{folder.name}", {"started_from": "teacher"})
            for index, path in enumerate(paths):
                rgb = fit_to_sensor(read_rgb(path), cv2.INTER_AREA)
                if (instances := _instances(deployed, rgb)) is not None:
                    name = f"{number}_{folder.name}_{index}"
                    write_picture(partial, name, Picture(rgb, instances))
        if not (partial / "rgb").is_dir():
            raise EvsegError("the teacher is sure of none of the --unlabelled photos")


@torch.no_grad()
def _instances(teacher: Deployed, rgb: Array) -> Array | None:
    # The photo becomes the frame of a window without events.
    frame = Frame((linear_light(rgb) * (2**16 - 1)).astype(np.uint16), WINDOW_US)
    window = Window(0, WINDOW_US, DAVIS346, join_events([]), frame)
    inputs = InputEncoder(teacher.network.input_size).encode(window)
    device = next(teacher.parameters()).device
    values = teacher(**{n: torch.from_numpy(array)[None].to(device) for n, array in inputs.items()})
    outputs = {n: v[0].cpu().numpy() for n, v in zip(teacher.output_names, values, strict=True)}
    candidates = select_candidates(outputs, _DOUBTFUL_SCORE, _MOST_OBJECTS)
    is_sure, areas = candidates.scores >= _SURE_SCORE, (candidates.logits > 0).sum(axis=(1, 2))
    if areas[~is_sure].sum() > _MAX_DOUBTFUL_SHARE * areas.sum():
        return None
    logits = [np.zeros(DAVIS346.shape), *(resize(mask, DAVIS346) for mask in candidates.logits)]
    return np.asarray(np.argmax(logits, axis=0), np.uint8)
