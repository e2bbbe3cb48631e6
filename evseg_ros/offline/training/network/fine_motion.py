"""Corrects a flow to a fraction of a pixel, by one Lucas-Kanade step with learned weights.

Matching cells of 8 pixels errs by about a pixel a window, which soon carries a mask off its object.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from evseg_ros.inference.inputs import EVENT_CHANNELS, IMAGE_CHANNELS
from evseg_ros.offline.training.network.motion import cell_positions, warp

_PLANES = 4
# This gain makes the blending weights large compared with the optimiser's steps.
_PLANE_GAIN = 1 / 8
_WIDTH = 16
_OUTLIER = 0.3
# These weigh the given flow, as squared slopes: in an object's fit, and at most in a cell's.
_JOINT_PRIOR = 3e-4
_LOCAL_PRIOR = 0.1
_RIDGE = (1e-3, 1e-3, 1e-5) * 2


class Planes(nn.Module):
    """A layer that blurs and blends the frame and the events into planes at stride 4.

    The planes move with the picture, so Lucas-Kanade can align them.
    """

    def __init__(self) -> None:
        super().__init__()
        self.blend = nn.Conv2d(IMAGE_CHANNELS + EVENT_CHANNELS, _PLANES, 4, 2, 1, bias=False)
        # The planes start as the frame, the signed events, the frame brought up to date, and the
        # change alone.
        frame, signed, change = torch.tensor(
            [[1 / 3] * 3 + [0, 0, 0], [0, 0, 0, -1, 1, 0], [0, 0, 0, 0, 0, 1]]
        )
        blends, blur = (
            torch.stack([frame, signed, frame + change, change]),
            torch.tensor([1, 3, 3, 1]),
        )
        with torch.no_grad():
            self.blend.weight.copy_(
                blends[..., None, None] * blur[:, None] * blur / 64 / _PLANE_GAIN
            )

    def forward(self, image: Tensor, events: Tensor) -> Tensor:
        with torch.autocast(image.device.type, enabled=False):
            halved = [functional.avg_pool2d(maps, 2) for maps in (image, events)]
            planes: Tensor = self.blend(torch.cat(halved, dim=1))
        return _PLANE_GAIN * planes.contiguous()


class FineMotion(nn.Module):
    """The Lucas-Kanade step. `width` is the number of channels in the flow estimator's features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.features = nn.Conv2d(width + 2 * _PLANES, _WIDTH, 1)
        self.overall = nn.Linear(3 * _PLANES, _WIDTH, bias=False)
        # The outputs are each plane's weight, the trust in the object's motion, and the weight of
        # that prior.
        self.output = nn.Conv2d(_WIDTH, _PLANES + 2, 1)
        with torch.no_grad():
            self.output.weight *= 0.3
            self.output.get_parameter("bias").copy_(torch.tensor([-1, -3, -1, -3, 0, -1]))

    def forward(
        self, current: Tensor, previous: Tensor, flow: Tensor, features: Tensor, objects: Tensor
    ) -> Tensor:
        """Returns the corrected flow.

        `current` and `previous` come from `Planes`. `objects` says where each object should be now.
        """
        with torch.autocast(flow.device.type, enabled=False):
            start = flow.detach()
            xx, xy, yy, xt, yt, tt = _products(current, warp(previous, start))
            sizes = torch.cat([current, previous, current - previous], dim=1).abs().mean(dim=(2, 3))
            hidden = self.features(torch.cat([features.float(), _level(xx + yy), _level(tt)], 1))
            hidden = (hidden + self.overall(_level(sizes))[..., None, None]).relu()
            weights, in_joint, firmness = self.output(hidden).sigmoid().split([_PLANES, 1, 1], 1)
            xx, xy, yy, xt, yt = (
                (weights * product).sum(dim=1, keepdim=True) for product in (xx, xy, yy, xt, yt)
            )
            u, v = start.chunk(2, dim=1)
            system = torch.cat([xx, xy, yy, xt + xx * u + xy * v, yt + xy * u + yy * v], dim=1)
            joint = _solve_by_object(system + _JOINT_PRIOR * _holding(flow), objects)
            prior = (_LOCAL_PRIOR * firmness + 1e-3) * _holding(flow + in_joint * (joint - flow))
            return _solve_by_cell(_smooth(system) + prior)


def _products(current: Tensor, carried: Tensor) -> tuple[Tensor, ...]:
    """Returns the products of the slopes in x, y and time, at the flow's stride."""
    both = current + carried
    x = functional.pad(both[:, :, 1:-1, 2:] - both[:, :, 1:-1, :-2], (1, 1, 1, 1)) / 2
    y = functional.pad(both[:, :, 2:, 1:-1] - both[:, :, :-2, 1:-1], (1, 1, 1, 1)) / 2
    # The sensor's column pattern stands still, and would hold every flow back.
    x = x - x.mean(dim=2, keepdim=True)
    t = current - carried
    t = t - t.mean(dim=(2, 3), keepdim=True)
    damping = (1 + t * t / _OUTLIER**2).rsqrt()
    x, y, t = x * damping, y * damping, t * damping
    products = torch.cat([x * x, x * y, y * y, x * t, y * t, t * t], dim=1)
    return functional.avg_pool2d(products, 2).chunk(6, dim=1)


def _level(energy: Tensor) -> Tensor:
    return (energy + 1e-3).log() / 2 + 2


def _holding(flow: Tensor) -> Tensor:
    """Returns the normal equations, as xx, xy, yy, x and y, whose solution is this flow."""
    ones = torch.ones_like(flow[:, :1])
    return torch.cat([ones, 0 * ones, ones, flow], dim=1)


def _smooth(maps: Tensor) -> Tensor:
    return functional.avg_pool2d(functional.avg_pool2d(maps, 2, 1, 1), 2, 1)


def _solve_by_cell(system: Tensor) -> Tensor:
    xx, xy, yy, x, y = system.chunk(5, dim=1)
    return torch.cat([yy * x - xy * y, xx * y - xy * x], dim=1) / (xx * yy - xy * xy)


def _solve_by_object(system: Tensor, objects: Tensor) -> Tensor:
    """Fits one affine motion to each object and one to the background, and returns their flow."""
    batch, _, rows, columns = system.shape
    # An object's edge is what shows its motion, so its region goes a little beyond the edge.
    near = (2.5 * _smooth(objects)).clamp(max=1.0).flatten(2)
    owners = near / near.sum(dim=1, keepdim=True).clamp(min=1.0)
    owners = torch.cat([owners, 1 - owners.sum(dim=1, keepdim=True)], dim=1)
    x, y = cell_positions(system).flatten(1)
    basis = torch.stack([(x - columns / 2) / 16, (y - rows / 2) / 16, torch.ones_like(x)])
    terms = system.flatten(2)[:, :, None] * (basis[:, None] * basis).flatten(0, 1)
    sums = (owners * owners) @ terms.flatten(1, 2).transpose(1, 2)
    xx, xy, yy, x, y = sums.reshape(batch, -1, 15, 3).chunk(5, dim=2)
    halves = torch.cat([xx, xy, x[..., 2:]], dim=3), torch.cat([xy, yy, y[..., 2:]], dim=3)
    ridge = functional.pad(torch.diag(system.new_tensor(_RIDGE)), (0, 1))
    motions = _solve(torch.cat(halves, dim=2) + ridge)
    by_cell = (motions.transpose(1, 2) @ owners).reshape(batch, 2, 3, -1)
    return (by_cell * basis).sum(dim=2).reshape(batch, 2, rows, columns)


def _solve(augmented: Tensor) -> Tensor:
    """Solves by Gauss-Jordan elimination, as ONNX has no solver.

    The systems are positive definite, so they need no pivoting.
    """
    units = torch.eye(augmented.shape[-2], device=augmented.device)
    for index in range(len(units)):
        here = slice(index, index + 1)
        row = augmented[..., here, :]
        augmented = augmented - (augmented[..., here] - units[:, here]) * (row / row[..., here])
    return augmented[..., -1]
