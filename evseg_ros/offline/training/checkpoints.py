"""Saves and loads a run's state, which is enough to resume the run or to export its model."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from evseg_ros.errors import EvsegError
from evseg_ros.files import whole_file
from evseg_ros.inference.training_data import split_digests
from evseg_ros.offline.training.network.channel_groups import channel_groups, narrow
from evseg_ros.offline.training.network.egmm import EgmmNet
from evseg_ros.offline.training.network.presets import Architecture, TrackerDesign
from evseg_ros.offline.training.network.segnet import BimodalSegNet
from evseg_ros.sensor.data import Size

FORMAT_VERSION = 1
CHECKPOINT_NAME = "checkpoint.pt"

_ONLY_OURS = "give a run of `evseg train`, a .pt file of `evseg export`, or `--init shipped`"


@dataclass(frozen=True)
class Checkpoint:
    """The state of a run after `step` steps.

    `classes` names the object classes, without the background. A segmenter has no `tracker`.
    `trained_on` has the digests of the training pictures, with spaces between; older files lack it.
    """

    architecture: Architecture
    classes: tuple[str, ...]
    step: int
    weights: dict[str, Any]
    averaged_weights: dict[str, Any]
    optimisers: list[dict[str, Any]]
    tracker: TrackerDesign | None = None
    trained_on: str = ""

    def save(self, path: Path) -> None:
        # The file holds only plain types, so that loading never has to run code from it.
        architecture = asdict(self.architecture) | {
            "input_size": tuple(self.architecture.input_size)
        }
        plain = {"architecture": architecture, "tracker": self.tracker and asdict(self.tracker)}
        with whole_file(path) as partial:
            torch.save(vars(self) | plain | {"version": FORMAT_VERSION}, partial)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Loads a checkpoint from its file, or from its run's folder."""
        path = path / CHECKPOINT_NAME if path.is_dir() else path
        if not path.is_file():
            raise EvsegError(f"{path}: missing, so there is no checkpoint to read")
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # Unpickling other bytes raises all sorts.
            raise EvsegError(f"{path}: not a readable checkpoint: {_ONLY_OURS}") from error
        foreign = EvsegError(
            f"{path}: not an evseg checkpoint of format version {FORMAT_VERSION}: {_ONLY_OURS}"
        )
        try:
            if state.pop("version") != FORMAT_VERSION:
                raise foreign
            architecture = state.pop("architecture")
            architecture["input_size"] = Size(*architecture["input_size"])
            tracker = state.pop("tracker", None)
            return cls(
                Architecture(**architecture), **state, tracker=tracker and TrackerDesign(**tracker)
            )
        except (KeyError, TypeError, AttributeError, RuntimeError) as error:
            raise foreign from error

    def weights_only(self) -> "Checkpoint":
        """Returns a copy of a quarter of the size, which can be exported or start a run.

        The copy cannot resume its run.
        """
        # Sixteen bits are enough for DINOv2's matrices, which are most of the large preset.
        averaged = {
            name: tensor.half() if name.startswith("vit.dinov2") and tensor.ndim == 2 else tensor
            for name, tensor in self.averaged_weights.items()
        }
        return replace(self, weights={}, averaged_weights=averaged, optimisers=[])

    def averaged_network(self) -> BimodalSegNet | EgmmNet:
        network = build_network(self.architecture, self.classes, self.tracker)
        network.load_state_dict(self.averaged_weights)
        network.trained_on = split_digests(self.trained_on)
        return network.eval()


def build_network(
    architecture: Architecture,
    classes: tuple[str, ...],
    tracker: TrackerDesign | None,
    *,
    pretrained: bool = False,
) -> BimodalSegNet | EgmmNet:
    network = (
        EgmmNet(architecture, tracker)
        if tracker
        else BimodalSegNet(architecture, class_count(classes), pretrained=pretrained)
    )
    widths = dict(architecture.inner_widths)
    for name, group in channel_groups(network) if widths else ():
        if name in widths:
            narrow(group, torch.arange(widths[name]))
    return network


def class_count(names: tuple[str, ...]) -> int:
    """Returns the class head's width, which counts the background as a class."""
    return len(names) + 1 if names else 0
