"""Compares the tracker with SAM 2.1 tiny on dark videos. It needs the `label` extra."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from transformers import Sam2VideoModel, Sam2VideoProcessor

from cases.clips import Clip, ClipRun
from cases.tracking import video_clip
from evseg_ros.arrays import Array
from evseg_ros.offline.evaluation.figures import exact_figures
from evseg_ros.offline.labelling.frame_selection import viewable
from evseg_ros.offline.simulation.sensor.davis import DARK
from evseg_ros.sensor.data import Frame
from evseg_ros.settings import Settings

MODEL = "facebook/sam2.1-hiera-tiny"
DENOISING_PX = 1.2


class Sam2:
    def __init__(self) -> None:
        self._model = Sam2VideoModel.from_pretrained(MODEL)
        self._processor = Sam2VideoProcessor.from_pretrained(MODEL)

    def run(self, clip: Clip) -> list[Array]:
        """Follows the first true mask through brightened, smoothed frames. It cannot use events."""
        video = [_brightened(item) for item in clip.items if isinstance(item, Frame)]
        first = clip.truths[0].labels
        session = self._processor.init_video_session(video=video)
        self._processor.add_inputs_to_inference_session(
            session, frame_idx=0, obj_ids=1, input_masks=first > 0
        )
        masks = []
        with torch.inference_mode():
            for output in self._model.propagate_in_video_iterator(session, start_frame_idx=0):
                logits = output.pred_masks[0, 0].float().numpy()
                masks.append((cv2.resize(logits, first.shape[::-1]) > 0) * first.max())
        return masks


def _brightened(frame: Frame) -> Array:
    return cv2.GaussianBlur(viewable(frame), (0, 0), DENOISING_PX)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+", help="folders under JPEGImages/")
    parser.add_argument("--model", default="", help="an ONNX file (default: the shipped one)")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    settings = Settings(mode="egmm", model=options.model)
    sam = Sam2()
    methods: dict[str, Callable[[Clip], ClipRun]] = {
        "tracker": lambda clip: clip.score(settings),
        MODEL: lambda clip: clip.score_masks(sam.run(clip)),
    }

    print("| Video | Model | J&F | ms a window, one core |\n" + "|---" * 4 + "|")
    for folder in options.videos:
        clip = video_clip(folder, DARK, np.random.default_rng(0)).prompted()
        for name, method in methods.items():
            started = time.process_time()
            rows = method(clip).rows
            window_ms = 1000 * (time.process_time() - started) / len(rows)
            score = exact_figures([rows])["j_and_f"]
            print(f"| {folder.name} | {name} | {score:.2f} | {window_ms:.0f} |", flush=True)


if __name__ == "__main__":
    main()
