"""Runs the training loop, on a CPU or a GPU, in one process or under `torchrun`."""

import os
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from copy import deepcopy
from functools import cache
from pathlib import Path

import torch
from torch import distributed, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from evseg_ros.errors import EvsegError
from evseg_ros.inference.training_data import join_digests
from evseg_ros.offline.training.checkpoints import CHECKPOINT_NAME, Checkpoint
from evseg_ros.offline.training.curves import Curves
from evseg_ros.offline.training.frozen_features import WithTokens
from evseg_ros.offline.training.gradients import Gradients, GraphedGradients
from evseg_ros.offline.training.network.egmm import EgmmNet
from evseg_ros.offline.training.network.segnet import BimodalSegNet
from evseg_ros.offline.training.network.trunk import Trunk
from evseg_ros.offline.training.optimiser import Optimiser, schedule
from evseg_ros.offline.training.precision import exempt_slow_convolutions
from evseg_ros.offline.training.recipes import Recipe
from evseg_ros.offline.training.replay import Batch, ReplayBuffer

_SAVE_EVERY_S = 60
_LOG_EVERY_STEPS = 25
_AVERAGE_OVER_STEPS = 300


class Trainer:
    """The trainer of one run. It resumes from the checkpoint in `run`, if there is one."""

    def __init__(self, recipe: Recipe, run: Path) -> None:
        self._recipe, self._run = recipe, run
        self._device = _join_processes()
        self.rank = distributed.get_rank() if distributed.is_initialized() else 0
        saved = self._saved_run()
        architecture = saved.architecture if saved else recipe.architecture
        if not recipe.architecture.extends(architecture) or (
            saved and (saved.classes, saved.tracker) != (recipe.classes, recipe.tracker)
        ):
            raise EvsegError(
                f"{run}: holds a run with another mode, another preset or other classes"
            )
        if saved and not saved.optimisers:
            raise EvsegError(f"{run}: holds weights alone; pass them as --init of a new run")
        self.step = saved.step if saved else 0
        # The pseudo-labels and the objective share one teacher, which is loaded when first needed.
        self._teacher = cache(recipe.load_teacher)
        self._batches = recipe.with_pseudo_labels(run, self._teacher).batches(self.step, self.rank)

        torch.manual_seed(recipe.seed)
        network = saved.averaged_network() if saved else recipe.new_network()
        if recipe.train_encoders and isinstance(network, EgmmNet):
            network.unfreeze_trunk()
        if recipe.pretrained:
            _freeze_general_filters(network)
        if recipe.frozen_vit and isinstance(network, BimodalSegNet) and network.vit:
            network.vit.freeze()
            self._batches = WithTokens(self._batches, deepcopy(network.vit.dinov2))
        self._network = network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._average = deepcopy(self._network)
        self._averaged_and_current = [
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (self._average, self._network)
        ]
        if self._device.type == "cpu":
            exempt_slow_convolutions(self._network)
        self._optimiser = Optimiser(
            self._network, recipe.learning_rate, recipe.weight_decay, muon=recipe.muon
        )
        if saved:
            self._network.load_state_dict(saved.weights)
            self._average.load_state_dict(saved.averaged_weights)
            self._optimiser.restore(saved.optimisers)
        if self.rank == 0:
            run.mkdir(parents=True, exist_ok=True)
            self._curves = Curves(run, self.step, recipe.steps)

    def train(self) -> Iterator[float]:
        """Yields each step's loss."""
        if self.rank == 0:
            self._network.trained_on |= self._recipe.picture_digests()
        network = self._recipe.objective(self._network, self._teacher).to(self._device).train()
        if distributed.is_initialized():
            network = nn.parallel.DistributedDataParallel(network, gradient_as_bucket_view=True)
        is_steady = self._recipe.replay and not distributed.is_initialized()
        is_graphed = is_steady and self._device.type == "cuda"
        gradients = (GraphedGradients if is_graphed else Gradients)(network, self._device)
        saved_at, history = time.monotonic(), []
        with closing(self._stream()) as batches:
            while self.step < self._recipe.steps:
                history.append(self._learn(gradients, next(batches)))
                self.step += 1
                yield sum(history[-1].values())
                is_last = self.step == self._recipe.steps
                if is_last or self.step % _LOG_EVERY_STEPS == 0:
                    if self.rank == 0:
                        self._curves.add(self.step, history)
                    history.clear()
                if is_last or time.monotonic() - saved_at > _SAVE_EVERY_S:
                    self._save()
                    saved_at = time.monotonic()
        if distributed.is_initialized():
            distributed.destroy_process_group()

    def _saved_run(self) -> Checkpoint | None:
        """Returns the run's checkpoint, if it has one.

        The first process reads it and sends it to the others, which may be on other machines.
        """
        is_saved = self.rank == 0 and (self._run / CHECKPOINT_NAME).exists()
        saved = [Checkpoint.load(self._run) if is_saved else None]
        if distributed.is_initialized():
            distributed.broadcast_object_list(saved)
        return saved[0]

    def _stream(self) -> Generator[Batch, None, None]:
        """Yields batches on the device."""
        recipe = self._recipe
        loader = DataLoader(
            self._batches,
            batch_size=None,
            num_workers=recipe.workers,
            pin_memory=self._device.type == "cuda",
            # A replay buffer takes samples in any order, so it need not wait for a slow worker.
            in_order=not recipe.replay,
        )
        if recipe.replay:
            buffer = ReplayBuffer(recipe.replay, recipe.architecture.input_size, self._device)
            yield from buffer.stream(loader, recipe.batch_size)
        else:
            for batch in loader:
                yield {name: tensor.to(self._device) for name, tensor in batch.items()}

    def _learn(self, gradients: Gradients, batch: Batch) -> dict[str, float]:
        losses, norm = gradients(batch)
        self._optimiser.step(schedule(self.step, self._recipe.steps))
        # The average forgets quickly at first, so that a short run is not mostly its starting
        # point.
        share = max(1 / _AVERAGE_OVER_STEPS, 10 / (self.step + 10))
        get_ema_multi_avg_fn(1 - share)(*self._averaged_and_current, None)  # type: ignore[no-untyped-call]
        # Reading a value waits for the GPU, so all of the step's work is queued first.
        if not norm.isfinite():
            raise EvsegError(f"training diverged at step {self.step}: lower the learning rate")
        return dict(zip(losses, torch.stack(list(losses.values())).tolist(), strict=True))

    def _save(self) -> None:
        if self.rank == 0:
            Checkpoint(
                self._network.architecture,
                self._recipe.classes,
                self.step,
                self._network.state_dict(),
                self._average.state_dict(),
                self._optimiser.state(),
                self._recipe.tracker,
                join_digests(self._network.trained_on),
            ).save(self._run / CHECKPOINT_NAME)


def _freeze_general_filters(network: Trunk) -> None:
    """Freezes the stem and the 5x5 depthwise filters of the image encoder.

    They suit any picture, and their gradients cost the most time.
    """
    for name, parameter in network.image_stages.named_parameters():
        if name.startswith("0.stem") or parameter.shape[1:] == (1, 5, 5):
            parameter.requires_grad_(False)


def _join_processes() -> torch.device:
    gpus = torch.cuda.device_count()
    if "WORLD_SIZE" in os.environ and not distributed.is_initialized():
        # NCCL needs a GPU for each process, while Gloo lets processes share one.
        has_own_gpu = int(os.environ.get("LOCAL_WORLD_SIZE", "1")) <= gpus
        distributed.init_process_group("nccl" if has_own_gpu else "gloo")
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % gpus)
    torch.backends.cudnn.benchmark = True
    return torch.device("cuda")
