"""The best linear projection of the conditional average effect on chosen features."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._base.results import ResultTable
from halfseen._causal.scenarios import allowing_for
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._causal.trial import Trial
from halfseen._data.design import LEVEL, NUMBER, RAMP, Design
from halfseen._data.encoder import Encoder, learn_encoder
from halfseen._data.tables.columns import read_column
from halfseen._data.tables.schema import positions_of
from halfseen._data.tables.table import read_table
from halfseen._data.tables.vectors import require_length
from halfseen._parallel.partitions import use_threads
from halfseen.errors import InputError, listed, warn
from halfseen.inference import Estimate
from halfseen.typing import Columns, Label, TableLike, VectorLike

MOST_TERMS = 200  # they are held as dense columns, each with its own score
# With fewer rows of an arm for each term, the residuals are no guide to the coefficients' errors.
_ROWS_PER_TERM = 2
# A term with less of its spread left by the earlier ones only repeats them.
_REPEATED = 1e-5
_MOST_LEVERAGE = 0.99  # at 1, the correction of a residual would be infinite


@documented(TRIAL)
@use_threads(-1)
def best_linear_projection(
    y: VectorLike,
    treatment: VectorLike,
    features: TableLike | Columns | None = None,
    *,
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> ResultTable:
    """The best linear projection of the CATE: the linear function of features closest to it.

    It regresses the AIPW scores on the features, and does not assume that the CATE is linear.

    Parameters
    ----------
    features
        A column or table, or names of columns of ``X``; by default, all of ``X``. A category's
        levels are compared with its commonest. A missing number counts as the mean and sets a flag.
        A term that repeats earlier ones is left out, with a warning.

    Returns
    -------
    ResultTable
        With ``arm``, ``term`` and ``coefficient``, per unit of the term. The intercept is first.

    References
    ----------
    Semenova and Chernozhukov (2021). Debiased machine learning of conditional average treatment
    effects and other causal functions.

    Examples
    --------
    >>> from halfseen import datasets, effects
    >>> trial = datasets.make_uplift(2000, 3)
    >>> table = effects.best_linear_projection(trial.y, trial.treatment, {"x": trial.X[:, 0]})
    >>> table[1]["term"], round(table[1]["coefficient"].estimate, 2)
    ('x', 0.06)
    """
    is_named = isinstance(features, str) or (
        isinstance(features, list | tuple) and len(features) != np.size(treatment)  # type: ignore[arg-type]
    )
    study = read_study(y, treatment, options, features=None if is_named else features)
    if features is not None and not is_named:
        if not isinstance(features, dict) and len(getattr(features, "shape", ())) != 2:
            name = str(getattr(features, "name", None) or "feature")
            features = {name: read_column(features, name)}
        require_length((table := read_table(features)).n_rows, len(study.trial), "features")
        encoder, design = learn_encoder(features, study.trial.weight, table.names)
    elif study.encoder is None or study.design is None:
        raise InputError("There are no features to project on.", "Give features as a table, or X.")
    elif is_named:
        encoder, design = study.encoder, study.design
    else:
        encoder, design = study.features
    chosen = positions_of(features, encoder.schema.names, "features") if is_named else None
    names, matrix = terms_of(encoder, design, study.trial.weight, chosen)
    rows = []
    for code in study.chosen_arms(arm):
        rows += (own := projection_of(study, code, names, matrix, level))
        if repeats := [name for name in names if name not in [row["term"] for row in own]]:
            warn(f"Terms left out as repeating the others: {listed(repeats)}.")
    return ResultTable(rows)


def terms_of(
    encoder: Encoder,
    design: Design,
    weight: Array,
    chosen: list[int] | None = None,
    most: int = MOST_TERMS,
) -> tuple[list[str], Array]:
    """The names and (n, terms) values of the numbers, flags and levels, in their own units."""
    layout = design.layout
    is_term = (layout.spread > 0) & (layout.role != RAMP)
    is_term &= chosen is None or np.isin(layout.source, chosen)
    sizes = design.sums(weight)[1:]
    for source in np.unique(layout.source[layout.role == LEVEL]):
        levels = np.flatnonzero(layout.source == source)
        is_term[levels[sizes[levels].argmax()]] = False
    if (count := int(is_term.sum())) > most:
        cause = f"The projection would have {count:,} terms; the limit is {most}."
        raise InputError(cause, "Choose fewer with features=.")
    design, names = design.of_columns(columns := np.flatnonzero(is_term)), encoder.column_names()
    slots = columns[layout.role[columns] == NUMBER]
    parts = [np.empty((len(design), 0))]
    parts += (
        [design.numbers() * encoder.divisor[slots] + encoder.shift[slots]] if len(slots) else []
    )
    parts += [design.marks().toarray()] if len(slots) < count else []
    return [names[column] for column in columns], np.hstack(parts)


def projection_of(
    study: Study, arm: int, names: list[str], matrix: Array, level: float = 0.95
) -> list[dict[str, Any]]:
    """The rows of :func:`best_linear_projection` for one arm."""
    trial = study.trial
    contrast = study.contrast(arm)
    weight, groups, matrix = contrast.weight, contrast.pair.groups, matrix[contrast.rows]
    # Powers of two change no digit, and keep the squares of very large or small numbers in range.
    units = np.ldexp(0.5, np.frexp(np.abs(matrix).max(axis=0))[1])
    centre = weight @ (matrix := matrix / units)
    kept = _independent(np.sqrt(weight)[:, None] * (matrix - centre), np.abs(centre))
    centre, terms = centre[kept], matrix[:, kept] - centre[kept]
    if _ROWS_PER_TERM * len(kept) > (fewest := np.bincount(contrast.pair.arm).min()):
        raise InputError(
            f"The projection has {len(kept):,} terms, and an arm has only {fewest:,} rows.",
            "Choose fewer with features=.",
        )
    terms /= (scale := np.sqrt(weight @ terms**2))
    slopes = np.linalg.solve(terms.T @ (weight[:, None] * terms), terms.T)
    leverage = weight * np.einsum("ij,ji->i", terms, slopes)
    leverage = leverage if groups is None else np.bincount(groups, leverage)[groups]
    # Each coefficient is the weighted mean of its loading times the score.
    loadings = [1 - centre / scale @ slopes, *(slopes / scale[:, None])]

    def coefficients(pair: Trial) -> list[Estimate]:
        own, found = contrast.at(pair), []
        centred = own.effect - own.mean
        residual = centred - terms @ (slopes @ (weight * centred))
        # A row draws the fit towards itself, which hides part of its error (HC2).
        residual /= np.sqrt(1 - leverage.clip(max=_MOST_LEVERAGE))
        for loading in loadings:
            errors = loading * residual
            b = errors + weight @ (loading * own.effect - errors)
            found.append(own.covariance(loading, b - centred * loading).estimate(level))
        return found

    estimates = allowing_for(contrast.pair.versions(), contrast.pair, coefficients)
    estimates[1:] = map(Estimate.times, estimates[1:], (1 / units[kept]).tolist())
    return [
        {"arm": trial.arms[arm], "term": name, "coefficient": each}
        for name, each in zip(["intercept", *(names[j] for j in kept)], estimates, strict=True)
    ]


def _independent(columns: Array, sizes: Array) -> list[int]:
    """The centred columns that vary, beyond rounding at their ``sizes``, and repeat no earlier."""
    left, kept = columns.T @ columns, []
    least = np.maximum(_REPEATED**2 * left.diagonal(), (1e-12 * sizes) ** 2)
    for j in range(len(left)):
        if left[j, j] > least[j]:
            kept.append(j)
            left = left - np.outer(left[j] / left[j, j], left[j])
    return kept
