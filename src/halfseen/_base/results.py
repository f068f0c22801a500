"""A small table of results, whose cells may be estimates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from halfseen.display import Result, rows_html
from halfseen.inference import Estimate


@dataclass(frozen=True)
class ResultTable(Result):
    """A small table of results. ``table[0]`` is a row, and ``table["name"]`` a column.

    Attributes
    ----------
    rows : sequence of dict
        The rows, whose cells may be estimates.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> trial = datasets.make_uplift(2000, 3)
    >>> table = metrics.uplift_table(trial.y, trial.uplift, trial.treatment, n_bins=2)
    >>> table["to"], table[0]["observed"].is_positive
    ([0.5, 1.0], True)
    """

    rows: Sequence[dict[str, Any]]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def __getitem__(self, key: int | str) -> Any:
        """A row by position, or a column by name."""
        return [row[key] for row in self.rows] if isinstance(key, str) else self.rows[key]

    def columns(self) -> dict[str, list[Any]]:
        """Plain columns: an estimate ``x`` becomes ``x``, ``x_low``, ``x_high`` and so on.

        Returns
        -------
        dict
            The columns by name.
        """
        flat: dict[str, list[Any]] = {}
        for name, first in self.rows[0].items() if self.rows else ():
            if not isinstance(first, Estimate):
                flat[name] = self[name]
                continue
            for part in ("estimate", "std_error", "low", "high", "p_value"):
                key = name if part == "estimate" else f"{name}_{part}"
                flat[key] = [getattr(cell, part) for cell in self[name]]
        return flat

    def _html(self, title: str) -> str:
        names = self.rows[0] if self.rows else ()
        return rows_html(title, {name: self[name] for name in names})

    def __str__(self) -> str:
        names = list(self.rows[0]) if self.rows else []
        cells = [[f"{v:.4g}" if isinstance(v, float) else str(v) for v in self[n]] for n in names]
        columns = [[name, *column] for name, column in zip(names, cells, strict=True)]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))
