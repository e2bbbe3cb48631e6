"""Defines the array type that signatures use. Docstrings give the shapes and dtypes."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
