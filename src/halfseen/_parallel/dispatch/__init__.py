"""The ways in for large inputs: in memory, from a file, or on a Dask cluster."""

from halfseen._parallel.dispatch.fitting import scalable, scalable_fit, whole_rows_for
from halfseen._parallel.dispatch.scoring import columns_of, row_by_row

__all__ = ["columns_of", "row_by_row", "scalable", "scalable_fit", "whole_rows_for"]
