"""The ways in for large inputs: in memory, from a file, or on a Dask cluster."""

from halfseen.scale.fitting import scalable, scalable_fit
from halfseen.scale.scoring import row_by_row

__all__ = ["row_by_row", "scalable", "scalable_fit"]
