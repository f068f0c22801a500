"""Names for the array types in signatures, and the floor under a divisor."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A NumPy array; docstrings give its shape."""

Rows: TypeAlias = slice | NDArray[Any]
"""A choice of rows: a slice or their positions."""

State: TypeAlias = dict[str, Any]
"""JSON values and plain arrays, as they go into a model file."""

TINY = 1e-300
"""A floor that turns 0 / 0 into 0, and changes no real divisor."""
