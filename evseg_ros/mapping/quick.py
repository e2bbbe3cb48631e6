"""Replaces numpy functions whose overhead outweighs their work on a map's small arrays."""

import numpy as np

from evseg_ros.arrays import Array


def percentile(values: Array, percent: float) -> float:
    """Works like `np.percentile` over all the values. There must be at least one, and no NaN."""
    ranked = np.sort(values, axis=None)
    below, share = divmod((len(ranked) - 1) * percent / 100, 1)
    low = float(ranked[int(below)])
    return low + share * (float(ranked[int(below) + 1]) - low) if share else low


def median(values: Array) -> float:
    return percentile(values, 50)


def nonzero(is_set: Array) -> tuple[Array, Array]:
    """Works like `np.nonzero` for a boolean picture, and returns the rows and the columns."""
    return np.divmod(np.flatnonzero(is_set), is_set.shape[1])
