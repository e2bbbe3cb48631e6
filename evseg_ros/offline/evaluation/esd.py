"""Reads the ESD data set as cases.

No real file of it was available, so every assumption about the format is checked.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from scipy.io import loadmat

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError, cause_of
from evseg_ros.offline.evaluation.cases import SPARSE, Case, CaseData, Truth
from evseg_ros.offline.simulation.datasets.pictures import pictures_in
from evseg_ros.sensor.data import DAVIS346, EventBatch, make_events
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US

_VARIABLE = "event_labeled"
_EXPECTED = f"expected {_VARIABLE}, N x 6: x, y, polarity, time in ns, depth, label"
_FOLDER_NAME = re.compile(r"(\d+)_obj_(.+)speed_(.+)_([^_]+light)_(\d+)height")
_FACTORS = "Objects", "Speed", "Trajectory", "Lighting", "Height"
_DURATIONS_S = 0.05, 3_600


def esd_cases(folder: Path) -> list[Case]:
    """Takes the whole set, one of its halves, or one condition. Each camera gives one case."""
    cases = []
    for above in ("", "*/", "*/*/"):
        for path in sorted(folder.glob(f"{above}events/*.mat")):
            # These two files hold the events again as pictures, and the masks of those pictures.
            if path.name.endswith("events_frame.mat"):
                continue
            match = _FOLDER_NAME.fullmatch(name := path.resolve().parents[1].name)
            conditions = (
                dict(zip(_FACTORS, match.groups(), strict=True)) if match else {"Folder": name}
            )
            load, pictures = partial(_load, path), pictures_in(path.parents[1] / "RGB" / "images")
            cases.append(Case(str(path), str(path), load, conditions, (SPARSE,), pictures=pictures))
    return cases


def _load(path: Path, _: Settings) -> CaseData:
    """Loads the events alone, because the set's pictures come from another camera."""
    table = _read_table(path)
    x, y, polarity, t_ns, _depth, label = table[np.argsort(table[:, 3], kind="stable")].T
    for name, values, limit in (("x", x, 346), ("y", y, 260), ("label", label, 1 << 16)):
        if values.min() < 0 or values.max() >= limit or (values % 1).any():
            raise EvsegError(f"{path}: {_EXPECTED}, but {name} is not a whole number below {limit}")
    if not np.isin(polarity, (-1, 0, 1)).all():
        raise EvsegError(f"{path}: {_EXPECTED}, but the third column is no polarity")
    if not _DURATIONS_S[0] <= (seconds := np.ptp(t_ns) / 1e9) <= _DURATIONS_S[1]:
        raise EvsegError(f"{path}: {_EXPECTED}, but it would then last {seconds:g} s")
    events = make_events((t_ns - t_ns[0]) // 1000, x, y, polarity > 0)
    cuts = events["t_us"].searchsorted(np.arange(WINDOW_US, events["t_us"][-1] + 1, WINDOW_US))
    windows = np.split(events, cuts)
    truths = _truths(windows, np.split(label, cuts))
    return CaseData((EventBatch(batch, DAVIS346) for batch in windows), truths)


def _read_table(path: Path) -> Array:
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                # MATLAB 7.3 stores columns first.
                table = np.array(file[_VARIABLE], float).T
        else:
            table = np.array(loadmat(path, variable_names=[_VARIABLE])[_VARIABLE], float)
    except Exception as error:  # The two readers' errors have no common base.
        raise EvsegError(f"{path}: {_EXPECTED} ({cause_of(error)})") from error
    if table.ndim != 2 or table.shape[1] != 6 or not len(table) or not np.isfinite(table).all():
        raise EvsegError(f"{path}: {_EXPECTED}, all finite, but its shape is {table.shape}")
    return table


def _truths(windows: list[Array], labels: list[Array]) -> Iterator[Truth]:
    """Yields a mask for each window with events, in which a pixel has its last event's label."""
    for number, (events, label) in enumerate(zip(windows, labels, strict=True), start=1):
        if len(events):
            image, valid = np.zeros(DAVIS346.shape, np.uint16), np.zeros(DAVIS346.shape, bool)
            image[events["y"], events["x"]], valid[events["y"], events["x"]] = label, True
            yield Truth(number * WINDOW_US, image, valid)
