"""Runs SAM 2.1, which refines masks and propagates them from frame to frame."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import torch
import transformers

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError, cause_of
from evseg_ros.offline.labelling.hints import Hint, Hints

MODEL = "facebook/sam2.1-hiera-tiny"

# This is half of SAM's usual side. It is still more than a DAVIS346 has, and many times faster.
_SIDE_PX = 512


class Sam:
    def __init__(self) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        size = {"height": _SIDE_PX, "width": _SIDE_PX}
        try:
            config = transformers.Sam2VideoConfig.from_pretrained(MODEL)
            _set_side(config)
            self._model: Any = transformers.Sam2VideoModel.from_pretrained(MODEL, config=config)
            self._processor: Any = transformers.Sam2VideoProcessor.from_pretrained(MODEL)
        except OSError as error:
            raise EvsegError(f"{MODEL} could not be downloaded ({cause_of(error)})") from error
        self._processor.video_processor.size = size
        self._processor.target_size = _SIDE_PX
        self._model.to(self._device)

    @torch.inference_mode()
    def propagate(
        self, frames: Sequence[Array], hints: Mapping[int, Hints]
    ) -> Iterator[tuple[int, Array]]:
        """Yields each RGB frame's index and its (H, W) object ids.

        It goes forwards from the first frame with a hint, and then backwards from there. `hints`
        maps a frame's index to its hints.
        """
        if not any(hints.values()):
            yield from enumerate(np.zeros(frame.shape[:2], np.uint16) for frame in frames)
            return
        session = self._processor.init_video_session(list(frames), inference_device=self._device)
        for index, objects in sorted(hints.items()):
            for object_id, hint in objects.items():
                self._processor.add_inputs_to_inference_session(
                    session, index, object_id, **_inputs(hint)
                )
            # Each addition makes the session forget that the earlier objects are new too.
            session.obj_with_new_inputs = list(objects)
            self._model(session, frame_idx=index)
        first, size = min(hints), frames[0].shape[1::-1]
        for index in (*range(first, len(frames)), *range(first - 1, -1, -1)):
            output = self._model(session, frame_idx=index, reverse=index < first)
            logits = [cv2.resize(mask[0], size) for mask in output.pred_masks.float().cpu().numpy()]
            best = np.argmax([np.zeros_like(logits[0]), *logits], axis=0)
            yield index, np.array([0, *output.object_ids], np.uint16)[best]


def _set_side(config: Any) -> None:
    config.image_size = config.prompt_encoder_config.image_size = _SIDE_PX
    config.vision_config.backbone_feature_sizes = [[_SIDE_PX // step] * 2 for step in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [_SIDE_PX // 16] * 2


def _inputs(hint: Hint) -> dict[str, Any]:
    if hint.mask is not None:
        return {"input_masks": hint.mask}
    inputs: dict[str, Any] = {"input_boxes": [[list(hint.box)]]} if hint.box else {}
    if hint.clicks:
        inputs["input_points"] = [[[[u, v] for u, v, _ in hint.clicks]]]
        inputs["input_labels"] = [[[int(is_on) for *_, is_on in hint.clicks]]]
    return inputs
