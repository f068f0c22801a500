"""What the public signatures accept and return, for readers and for type checkers.

Inputs are described by what they can do, so no optional package is imported. A type checker thus
refuses a column's name where its values belong, but the number of dimensions is checked only when
the program runs.
"""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Protocol, TypeAlias, TypedDict

import numpy as np

from halfseen._base.docstrings import documented
from halfseen._base.parameters import JOB


class _HasShape(Protocol):
    @property
    def shape(self) -> object: ...


class _HasArray(Protocol):
    def __array__(self) -> object: ...


class _NonTextSequence(Protocol):
    """A sequence other than text, whose ``in`` takes only text."""

    def __contains__(self, value: object, /) -> bool: ...
    def __getitem__(self, position: int, /) -> object: ...
    def count(self, value: Any, /) -> int: ...


class _Fits(Protocol):
    def fit(self, *data: Any, **settings: Any) -> object: ...


class _HasSettings(Protocol):
    def get_params(self) -> object: ...


class _Splits(Protocol):
    def split(self, X: Any, y: Any, groups: Any, /) -> object: ...


VectorLike: TypeAlias = _HasShape | _HasArray | _NonTextSequence
"""A value for each row, in a list, a NumPy or PyArrow array, or a pandas, Polars or Dask series.

``Censored`` and ``Underreported`` outcomes and ``CrossFitted`` scores count too, as does an array
with a column for each arm where the parameter says so."""

TableLike: TypeAlias = VectorLike | Mapping[Any, object]
"""Features in a pandas, Polars, PyArrow or Dask table, a NumPy array, a SciPy sparse matrix, a
list of rows, or a dict of columns. Predictions also take one record as a dict, or a list of them.
"""

Label: TypeAlias = Hashable
"""One value of a column, such as an arm or an outcome. It may be text, a number or a bool."""

Columns: TypeAlias = str | int | np.integer[Any] | Iterable[Hashable]
"""One column or several, each by its name or its position."""

Numbers: TypeAlias = float | VectorLike
"""One number for all rows, or one for each."""

NumbersByArm: TypeAlias = Numbers | Mapping[Any, Numbers]
"""``Numbers`` for all arms alike, a dict of them by arm, or an array with a column for each arm."""

EstimatorLike: TypeAlias = _Fits | _HasSettings
"""A scikit-learn classifier, regressor or pipeline, or one that follows that interface."""

Propensity: TypeAlias = NumbersByArm | str | EstimatorLike
"""The known chance of each arm or, for observational data, ``"estimate"`` or a classifier."""

Splitter: TypeAlias = _Splits
"""A scikit-learn splitter, such as ``GroupKFold``."""

Seed: TypeAlias = int | np.integer[Any] | np.random.Generator | np.random.RandomState | None
"""A seed or a generator; None draws afresh each time."""

FilePath: TypeAlias = str | os.PathLike[str]
"""The path of a file or a folder."""

Setting: TypeAlias = Label | Iterable[Label] | Mapping[Any, object]
"""A command's option as it would be typed, or a list for ``A,B``, or a dict for ``ARM=A``."""

OneOrByArm: TypeAlias = Any
"""The result for the only or the chosen treated arm, or else a dict of results by arm.

Which it is depends on the data, so type checkers accept any use of it. The same holds for the
next three."""

FittedModel: TypeAlias = Any
"""A fitted estimator, of whichever class the file or the ``method`` names."""

Frame: TypeAlias = Any
"""A table or a column, in the form of whichever library was asked for or holds the data."""

Findings: TypeAlias = Any
"""What a report is drawn from, whose parts depend on the job."""


class FileOptions(TypedDict, total=False):
    """How a file is written. Each is asked for where the file leaves it open.

    Attributes
    ----------
    sheet
        A workbook's sheet.
    header_row
        The row that holds the columns' names, counted from 1.
    encoding
        The text's encoding unless it is UTF-8, such as "cp1252".
    decimal : {"point", "comma"}
        The decimal mark.
    dates : {"dmy", "mdy", "ymd"}
        The order of a date's parts.
    missing
        Further ways in which the file writes no value.
    codes
        Columns of a Stata, SPSS or SAS file to read by their codes, not their value labels.
    """

    sheet: str | None
    header_row: int | None
    encoding: str | None
    decimal: str | None
    dates: str | None
    missing: Setting | None
    codes: Columns | None


class RunOptions(FileOptions, total=False):
    """The keywords of every whole job, with those of :class:`FileOptions`.

    Attributes
    ----------
    id
        A column to copy to the output.
    as_of
        A column of dates, or one date. Other dates then count days before it.
    out
        Where to write the results too.
    overwrite
        Whether earlier results there may be replaced.
    seed
        Seeds the folds and any other random choice.
    scheduler
        The address of a Dask cluster to work on.
    command
        What the summary and the report give as the way to repeat the run; this call by default.
    """

    id: str | None
    as_of: Label | None
    out: FilePath | None
    overwrite: bool
    seed: int | None
    scheduler: str | None
    command: str


class ColumnOptions(RunOptions, total=False):
    """The columns' roles in a whole job, with the keywords of :class:`RunOptions`.

    Attributes
    ----------
    features, exclude, all_features
        The columns that were known beforehand: these, all others but these, or all others. One of
        the three is needed to fit a model.
    baseline
        Columns to vouch for as real features known beforehand, after a check has stopped them.
    categorical
        Columns to read as categories, not numbers.
    groups
        A column of clusters, or of people who have several rows.
    weight
        A column of sampling weights.
    """

    features: Columns | None
    exclude: Columns | None
    all_features: bool
    baseline: Columns | None
    categorical: Columns | None
    groups: str | None
    weight: str | None


@documented(JOB)
class TrialOptions(ColumnOptions, total=False):
    """A trial's design, follow-up and prices, with the keywords of :class:`ColumnOptions`."""

    observational: bool
    estimand: str
    adjust_for: Columns | None
    strata: Columns | None
    bands: Setting | None
    afterwards: Columns | None
    received: str | None
    missing_outcome: str | None
    cap: float | str | None
    subgroups: Columns | None
    guardrail: Setting | None
    rename: Setting | None
    time: str | None
    event: str | None
    horizon: float | None
    measure: str | None
    competing: Setting | None
    censored: Setting | None
    underreported: bool
    recording_features: Columns | None
    audited: str | None
    recording_rate: Setting | None
    recording_ratio: Setting | None
    recorded: Label | None
    value: Setting | None
    cost: Setting | None
    conversion_cost: Setting | None
    max_treated: Setting | None


__all__ = [
    "ColumnOptions",
    "Columns",
    "EstimatorLike",
    "FileOptions",
    "FilePath",
    "Findings",
    "FittedModel",
    "Frame",
    "Label",
    "Numbers",
    "NumbersByArm",
    "OneOrByArm",
    "Propensity",
    "RunOptions",
    "Seed",
    "Setting",
    "Splitter",
    "TableLike",
    "TrialOptions",
    "VectorLike",
]
