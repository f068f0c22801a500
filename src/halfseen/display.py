"""How results show in a notebook, and turn into data frames."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from html import escape
from importlib import import_module
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

import numpy as np

from halfseen._base.checks import require_choice
from halfseen.typing import Frame

_FRAME_MAKERS = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}
_MOST_ROWS_SHOWN, _END_ROWS = 25, 5  # a longer table shows its ends alone


class Result:
    """What all results share: they show as tables in a notebook, and become data frames.

    Public fields are sorted by what they hold. Single values and estimates are the *figures*.
    One-dimensional arrays as long as the first are the result's *rows*. Other results are *parts*.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> trial = datasets.make_uplift(2000, 3)
    >>> curve = metrics.uplift_curve(trial.y, trial.uplift, trial.treatment, n_points=3)
    >>> list(curve.columns())[:2], len(curve.to_frame("pyarrow"))
    (['fraction', 'gain'], 3)
    """

    def columns(self) -> dict[str, Any]:
        """The result as plain columns: its rows, else its ``table``, else its figures as one row.

        Returns
        -------
        dict
            The columns by name.
        """
        if rows := self._rows():
            return rows
        if isinstance(table := self._fields().get("table"), Result):
            return table.columns()
        return {name: [value] for name, value in _flat(self._fields()).items()}

    def to_frame(self, library: str = "pandas") -> Frame:
        """The result as a data frame, with the columns of :meth:`columns`.

        Parameters
        ----------
        library : {"pandas", "polars", "pyarrow"}
            Whose kind of table to make.

        Returns
        -------
        data frame
        """
        require_choice("library", library, _FRAME_MAKERS)
        if find_spec(library) is None:
            way_out = f'Run: pip install {library}. Or use to_frame("pyarrow").'
            raise ModuleNotFoundError(f"{library} is not installed. {way_out}", name=library)
        return getattr(import_module(library), _FRAME_MAKERS[library])(self.columns())

    def _repr_html_(self) -> str:
        return f"<div>{self._html(type(self).__name__)}</div>"

    def _html(self, title: str) -> str:
        fields = self._fields()
        pieces = [figures_html(title, {n: v for n, v in fields.items() if _is_figure(v)})]
        if rows := self._rows():
            pieces.append(rows_html("", rows))
        for name, value in fields.items():
            if isinstance(value, Result) and not _is_figure(value):
                pieces.append(value._html(name))
            elif isinstance(value, list) and value and isinstance(value[0], Result):
                pieces.append(rows_html(name, _side_by_side(value)))
        return "".join(pieces)

    def _fields(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields if field.repr}

    def _rows(self) -> dict[str, Any]:
        fields = self._fields()
        if "table" in fields:  # then arrays are its raw material
            return {}
        arrays = {n: v for n, v in fields.items() if isinstance(v, np.ndarray) and v.ndim == 1}
        return {n: v for n, v in arrays.items() if len(v) == len(next(iter(arrays.values())))}


class Figure(Result):
    """A result that ``str`` tells in a few words, and that so fills one cell within another."""


class ByArm(dict[Any, Any], Result):
    """A result for each treated arm: a dict, which displays and becomes a frame as one table."""

    def columns(self) -> dict[str, Any]:
        """The arms' columns one below another, led by ``arm``."""
        stacked: dict[str, list[Any]] = {"arm": []}
        for arm, result in self.items():
            columns = result.columns() if isinstance(result, Result) else {"value": [result]}
            stacked["arm"] += [arm] * len(next(iter(columns.values())))
            for name, values in columns.items():
                stacked.setdefault(name, []).extend(values)
        return stacked

    def _html(self, title: str) -> str:
        if all(isinstance(result, Figure) for result in self.values()):
            columns = {"arm": list(self), **_side_by_side(list(self.values()))}
            return rows_html(title, columns)
        return "".join(
            result._html(f"{type(result).__name__}: {arm}")
            if isinstance(result, Result)
            else figures_html("", {arm: result})
            for arm, result in self.items()
        )

    def _repr_html_(self) -> str:
        return f"<div>{self._html('')}</div>"


def significant(value: float, digits: int = 4) -> str:
    """Rounded to so many digits, and written out with separators."""
    return f"{float(f'{value:.{digits}g}'):,.12g}"


def one_or_all(results: dict[Any, Any]) -> Any:
    """The only result itself, or else all of them by arm."""
    return ByArm(results) if len(results) > 1 else next(iter(results.values()))


def figures_html(title: str, figures: Mapping[Any, Any]) -> str:
    """A table of names and values. Like all text here, they are escaped."""
    rows = (f"<tr>{_cell(name, 'th')}{_cell(value)}</tr>" for name, value in figures.items())
    return _table(title, "".join(rows))


def rows_html(title: str, columns: Mapping[str, Any]) -> str:
    """A table of columns; of a long one, the first and last rows."""
    count = len(next(iter(columns.values()), ()))

    def lines(positions: range) -> str:
        cells = ("".join(_cell(column[p]) for column in columns.values()) for p in positions)
        return "".join(f"<tr>{row}</tr>" for row in cells)

    head = "<thead><tr>" + "".join(_cell(name, "th") for name in columns) + "</tr></thead>"
    if count <= _MOST_ROWS_SHOWN:
        return _table(title, head + lines(range(count)))
    note = f"… {count - 2 * _END_ROWS:,} more rows"
    gap = f'<tr><td colspan="{len(columns)}" style="text-align: center">{note}</td></tr>'
    first, last = lines(range(_END_ROWS)), lines(range(count - _END_ROWS, count))
    return _table(title, head + first + gap + last)


def _table(title: str, body: str) -> str:
    style = "caption-side: top; text-align: left; font-weight: bold; white-space: nowrap"
    caption = f'<caption style="{style}">{escape(title)}</caption>' if title else ""
    # The classes keep Jupyter from setting what lies between two dollar signs as mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{body}</table>'


def _cell(value: Any, tag: str = "td") -> str:
    return f'<{tag} style="text-align: left">{escape(_text(value))}</{tag}>'


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {_text(each)}" for name, each in value.items())
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{value:.0f}" if 1000 <= abs(float(value)) < 1e15 else f"{value:.4g}"
    return str(value)


def _is_figure(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_figure, value.values()))
    return isinstance(value, Figure) or np.isscalar(value)


def _side_by_side(results: Sequence[Result]) -> dict[str, list[Any]]:
    fields = [result._fields() for result in results]
    return {name: [each[name] for each in fields] for name in fields[0]}


def _flat(fields: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """The single values; those of an estimate ``x`` are ``x``, ``x_low`` and so on."""
    flat: dict[str, Any] = {}
    for name, value in fields.items():
        key = prefix if prefix and name == "estimate" else f"{prefix}_{name}".lstrip("_")
        if isinstance(value, Mapping | Figure):
            flat |= _flat(value if isinstance(value, Mapping) else value._fields(), key)
        elif value is None or np.isscalar(value):
            flat[key] = value
    return flat
