"""The tracker's memory, which its stateless network reads and rewrites in each window."""

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.model import NEXT, PER_OBJECT, Model, Values
from evseg_ros.sensor.data import Size
from evseg_ros.tracking.shape_priors import ShapePriors, one_more

_RECENT_EVERY_WINDOWS = 8
_OWNED_SHARE = 0.1


def flow_in_mask_cells(flow: Array) -> Array:
    """Converts the network's flow to (h/2, w/2, 2) steps to each cell's place a window ago."""
    return np.stack([2 * plane for plane in flow], axis=2)


class TrackerMemory:
    """The memory's arrays, which grow only with the objects. `ids` names the planes of `masks`."""

    def __init__(self, model: Model) -> None:
        self._model = model
        # Only the network reads these, so they never leave its device.
        self._resident = set(model.output_names) - {NEXT + n for n in (*PER_OBJECT, "flow")}
        self.clear()

    def clear(self) -> None:
        self.ids: list[int] = []
        self._arrays: Values = {
            name: np.zeros((0, *shape[1:]) if name in PER_OBJECT else shape, np.float32)
            for name, shape in self._model.info.inputs.items()
            if NEXT + name in self._model.output_names
        }
        self._renew = np.zeros(self._model.info.inputs["renew"], np.float32)
        self._windows = 0
        self.shapes = ShapePriors(self.mask_size)

    @property
    def masks(self) -> Array:
        """The (K, h, w) share of each cell that each object covers. It may be edited in place."""
        return np.asarray(self._arrays["masks"])

    @property
    def mask_size(self) -> Size:
        return Size(self.masks.shape[2], self.masks.shape[1])

    @property
    def flow(self) -> Array:
        return flow_in_mask_cells(self._arrays["flow"])

    def inputs(self, window: dict[str, Array]) -> Values:
        """Returns all of the network's inputs: those of the window, and the memory's."""
        arrays = self._arrays | {"shapes": self.shapes.expected, "renew": self._renew}
        if not self.ids:
            # The network needs one plane, even an empty one.
            arrays |= {name: one_more(arrays[name]) for name in (*PER_OBJECT, "shapes")}
        return window | arrays

    def advance(self, window: dict[str, Array]) -> None:
        self._windows += 1
        if self._windows % _RECENT_EVERY_WINDOWS == 0:
            self._renew[0] = 1
        outputs = self._model.run(self.inputs(window), self._resident)
        self._renew[:] = 0
        for name in self._arrays:
            value = outputs[NEXT + name]
            self._arrays[name] = value[: len(self.ids)] if name in PER_OBJECT else value
        if self._windows == 1:
            # There was no last window to have moved from.
            self._arrays["flow"][:] = 0

    def draw(self, object_id: int, mask: Array, *, is_whole: bool = True) -> None:
        """Adds the object, or replaces its mask, and its shape if whole. Others give way to it."""
        if object_id not in self.ids:
            self.ids.append(object_id)
            self._arrays |= {name: one_more(self._arrays[name]) for name in PER_OBJECT}
            self.shapes.append()
        masks, plane, mask = self.masks, self.ids.index(object_id), mask.clip(0, 1)
        if is_whole:
            self.shapes.draw(plane, mask)
        masks[plane] = 0
        masks *= np.minimum((1 - mask) / (masks.sum(axis=0) + np.float32(1e-6)), 1)
        masks[plane] = mask

    def remove(self, object_id: int) -> None:
        if object_id in self.ids:
            plane = self.ids.index(object_id)
            del self.ids[plane]
            self.shapes.delete(plane)
            self._arrays |= {name: np.delete(self._arrays[name], plane, 0) for name in PER_OBJECT}

    def take_as_reference(self, except_for: list[int]) -> None:
        """Remembers this window for the long term. The named objects keep their old features."""
        kept = self._arrays["reference_masks"][
            [self.ids.index(object_id) for object_id in except_for]
        ]
        self._renew[0] = 1
        self._renew[1] = kept.sum(axis=0) < _OWNED_SHARE
