"""Finds the reported mask that shows a true object."""

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.evaluation.vos import SAME_IOU, jaccard


def matching_id(truth: Array, labels: Array) -> int:
    """Returns the id in `labels` whose IoU with the boolean mask `truth` is over 0.5, or else 0."""
    commonest = int(np.bincount(labels[truth], minlength=1).argmax())
    return commonest if jaccard(truth, labels == commonest) > SAME_IOU else 0
