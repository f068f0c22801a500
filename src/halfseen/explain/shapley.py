"""Sharing a prediction out among the features, by Shapley values on sampled orders."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from halfseen._base.arrays import TINY, Array
from halfseen._base.docstrings import documented
from halfseen._base.estimator import Estimator
from halfseen._base.folds import spread_rows
from halfseen._base.parameters import COMMON
from halfseen._base.results import ResultTable
from halfseen._data.design import Design
from halfseen._data.tables.schema import Features, Schema
from halfseen.display import ByArm, Result, one_or_all, rows_html
from halfseen.errors import InputError, listed
from halfseen.explain.subject import Predict, subjects
from halfseen.typing import Frame, Label, OneOrByArm, TableLike

OTHERS, _POOL = "(other features)", -1
# A row takes two predictions for each feature that is not pooled, and each reference row.
_MOST_PLAYERS, _N_REFERENCES = 15, 16
# Choosing the references by this many probes costs about as much as centring the values does.
_N_PROBES, _MIXES_PER_PROBE = 24, 4
# The typical rows are spread evenly over the predictions of a larger sample.
_MOST_BACKGROUND_ROWS, _MOST_SCORED_ROWS = 300, 50_000
# Predictions spent on finding the features that matter, there and at each end of the scores.
_MOST_TRIALS, _N_EXTREMES = 30_000, 10
_CELLS_AT_ONCE = 4_000_000  # bounds the memory that made-up rows take
# Features that move the prediction by less than this share of what the strongest does are pooled.
_NEGLIGIBLE = 0.02
# Sharing the pool out again costs a few predictions a row for each feature, so it has limits.
_MOST_COLUMNS, _POOL_REFERENCES = 500, 4


@dataclass(frozen=True)
class Contributions(Result):
    """Shapley values, from :func:`contributions`.

    ``base + values.sum(axis=1)`` is each row's prediction.

    Attributes
    ----------
    features : list of str
        The model's columns, in their order. One that it does not use has values of zero. Of over
        500, just the strongest fifteen are given, and the others share a last column.
    values : (n, features) array
        What each feature adds to each row's prediction.
    base : float
        The mean prediction of the background rows.
    data : (n, features) array
        The rows' own values of the features: numbers, or the names of levels.
    unread : tuple of str
        The features that the model never reads, such as those in ``adjust_for``.

    Examples
    --------
    >>> import numpy as np
    >>> from halfseen import datasets, explain, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit(trial.X, trial.y, trial.treatment)
    >>> found = explain.contributions(model, trial.X[:100])
    >>> np.allclose(found.base + found.values.sum(axis=1), model.predict(trial.X[:100]))
    True
    """

    features: list[str]
    values: Array
    base: float
    data: Array | None = field(default=None, repr=False)
    unread: tuple[str, ...] = field(default=(), repr=False)

    def to_shap(self) -> Frame:
        """Hand the values to the plots of the package shap, which must be installed.

        Returns
        -------
        shap.Explanation
            Of the features that the model reads.
        """
        try:
            import shap
        except ImportError:
            raise InputError("shap is not installed.", "Run: pip install shap") from None
        base = np.full(len(self.values), self.base)
        read = [place for place, name in enumerate(self.features) if name not in self.unread]
        names = [self.features[place] for place in read]
        data = None if self.data is None else self.data[:, read]
        return shap.Explanation(self.values[:, read], base, data, feature_names=names)

    def columns(self) -> dict[str, Array]:
        return dict(zip(self.features, self.values.T, strict=True))

    def _html(self, title: str) -> str:
        return rows_html(f"{title}, added to {self.base:.4g}", self.columns())


class ContributionsByArm(ByArm):
    """The :class:`Contributions` of each treated arm."""

    def to_shap(self) -> Any:
        raise InputError(
            f"A shap plot shows one arm, and these contributions are for {listed(list(self))}.",
            f"Name one, as in contributions(model, X, of={next(iter(self))!r}).to_shap().",
        )


@documented(COMMON)
def contributions(
    model: Estimator, X: TableLike, *, of: Label | None = None, background: TableLike | None = None
) -> OneOrByArm:
    """Shapley values: how much each feature adds to each row's prediction, against typical rows.

    Parameters
    ----------
    model
        A fitted uplift or PU model.
    of
        A treated arm or, for a PU model, "class" (the default) or "propensity".
    background
        The typical rows; ``X`` by default.

    Returns
    -------
    Contributions, or a dict of them by arm

    References
    ----------
    Lundberg and Lee (2017). A unified approach to interpreting model predictions.

    Examples
    --------
    >>> from halfseen import datasets, explain, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit(trial.X, trial.y, trial.treatment)
    >>> explain.contributions(model, [[1, -1, 0]], background=trial.X).values.round(2)
    array([[ 0.08, -0.04,  0.  ]])
    """
    chosen = subjects(model, of)
    with (
        model._reading(X) as design,
        model._reading(X if background is None else background) as typical,
    ):
        schema, found = model._encoder.schema, {}
        features, read = schema.read(X), {*schema.numeric, *schema.categories}
        unread = tuple(name for place, name in enumerate(schema.names) if place not in read)
        for key, predict in chosen.items():
            positions, values, base = _explain(predict, design, typical, len(schema.names))
            data = _own_values(schema, features, positions)
            found[key] = Contributions(_labels(positions, schema.names), values, base, data, unread)
        return ContributionsByArm(found) if len(found) > 1 else one_or_all(found)


@documented(COMMON)
def importance(model: Estimator, X: TableLike, *, of: Label | None = None) -> OneOrByArm:
    """Feature importance: each feature's mean absolute Shapley value.

    It describes the model, not the evidence for it.

    Parameters
    ----------
    model, of
        As in :func:`contributions`.

    Returns
    -------
    ResultTable, or a dict of them by arm
        Each ``feature``, its ``importance``, and its ``share`` of all.

    Examples
    --------
    >>> from halfseen import datasets, explain, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit(trial.X, trial.y, trial.treatment)
    >>> sorted(explain.importance(model, trial.X)["feature"][:2])  # the two that modify the effect
    ['x0', 'x1']
    """
    chosen = subjects(model, of)
    with model._reading(X) as design:
        names = model._encoder.schema.names
        return one_or_all({key: importance_of(each, design, names) for key, each in chosen.items()})


def importance_of(predict: Predict, design: Design, names: list[str]) -> ResultTable:
    positions, values, _ = _explain(predict, None, design, len(names), _N_REFERENCES // 2)
    sizes = np.abs(values).mean(axis=0)
    rows = [
        {"feature": name, "importance": float(size), "share": float(size / (sizes.sum() or 1))}
        for name, size in zip(_labels(positions, names), sizes, strict=True)
    ]
    return ResultTable(sorted(rows, key=lambda row: (row["feature"] == OTHERS, -row["importance"])))  # type: ignore[operator]


def _labels(positions: list[int], names: list[str]) -> list[str]:
    return [OTHERS if position == _POOL else names[position] for position in positions]


def _own_values(schema: Schema, features: Features, positions: list[int]) -> Array:
    """NaN where a value is missing, or the model does not read it."""
    shape = features.numbers.shape[0], len(positions)
    data = np.full(shape, np.nan, object if schema.categories else float)
    codes = dict(zip(schema.categories, features.codes, strict=True))
    slots = {position: slot for slot, position in enumerate(schema.numeric)}
    for place, position in enumerate(positions):
        if position in codes:
            data[:, place] = np.array(schema.level_names(position), object)[1 + codes[position]]
        elif position in slots:
            column = features.numbers[:, [slots[position]]]
            data[:, place] = (column.toarray() if sparse.issparse(column) else column)[:, 0]
    return data


def _some(predicted: Array, design: Design) -> Design:
    """Rows spread evenly over the predictions, so that a rare, large one is among them."""
    rows = spread_rows(len(design), _MOST_SCORED_ROWS)
    places = spread_rows(len(rows), _MOST_BACKGROUND_ROWS)
    return design.take(rows[np.argsort(predicted[rows], kind="stable")[places]])


def _explain(
    predict: Predict,
    design: Design | None,
    background: Design,
    width: int,
    n_references: int = _N_REFERENCES,
) -> tuple[list[int], Array, float]:
    """The input columns' positions, their values and the base.

    With no ``design``, the typical rows themselves are explained, and the pool stays whole.
    """
    if len(background) < 2:
        raise InputError(
            "One row alone has nothing to be compared with.",
            "Give more rows or, for contributions, typical ones as background=.",
        )
    random, predicted = np.random.default_rng(0), predict(background)
    typical, extremes = _some(predicted, background), _extremes(predicted, background)
    usual = predict(typical)
    players, positions = _players(predict, [typical, extremes], typical, width, random)
    if design is None or len(typical) <= n_references:  # averages over rows need less care
        places = spread_rows(len(usual), n_references)
        references = np.argsort(usual, kind="stable")[places]
    else:
        references = _representative(predict, typical, players, n_references, random)
    orders = [random.permutation(len(players)) for _ in references]

    def values_of(rows: Design) -> Array:
        """Each order is also walked backwards, which settles interactions of two exactly."""
        total, own = np.zeros((len(rows), len(players))), predict(rows)
        for reference, order in zip(references, orders, strict=True):
            walked = np.logical_or.accumulate(players[order])[:-1]
            steps = _predict_mixed(
                predict, rows, typical, np.full(len(rows), reference), np.vstack([walked, ~walked])
            )
            start = np.full(len(rows), usual[reference])
            forward, backward = np.split(steps, 2)
            change = np.diff([start, *forward, own], axis=0) - np.diff(
                [own, *backward, start], axis=0
            )
            total[:, order] += change.T / (2 * len(references))
        return total

    # The few references are not quite typical, which shifts each feature's values by a constant.
    centre = values_of(typical)
    values = (centre if design is None else values_of(design)) - centre.mean(axis=0)
    if design is None or width > _MOST_COLUMNS:
        order = np.argsort(np.array(positions) % (width + 1))
        return np.take(positions, order).tolist(), values[:, order], float(usual.mean())
    every = np.zeros((len(design), width))
    for position, column in zip(positions, values.T, strict=True):
        if position != _POOL:
            every[:, position] = column
        elif len(pooled := np.setdiff1d(typical.layout.source, positions)):
            keeps = pooled[:, None] != np.arange(width)
            every[:, pooled] = _shared_out(column, predict, design, typical, keeps)
    return list(range(width)), every, float(usual.mean())


def _representative(
    predict: Predict, typical: Design, players: Array, count: int, random: np.random.Generator
) -> Array:
    """A few rows that, on average, interact with other rows' values as all the typical ones do.

    Among skewed predictions, one extreme row in so few would count for far more than it should.
    """
    rows, responses = np.arange(len(typical)), []
    for _ in range(_N_PROBES):
        keeps = (random.random((_MIXES_PER_PROBE, len(players))) < 0.5) @ players
        one, other = (
            _predict_mixed(predict, typical, typical, np.full(len(rows), donor), keeps)
            for donor in random.choice(rows, 2, replace=False)
        )
        responses.append(one - other)  # what a row does by itself is put right by the centring
    apart = np.vstack(responses).T
    apart -= apart.mean(axis=0)
    chosen = spread_rows(len(rows), count)
    for place in [*range(count)] * 3:  # each is swapped for the row that best offsets the others
        others = np.delete(chosen, place)
        misfit = np.square(apart + apart[others].sum(axis=0)).sum(axis=1)
        misfit[others] = np.inf
        chosen[place] = misfit.argmin()
    return chosen


def _shared_out(
    pool: Array, predict: Predict, design: Design, typical: Design, keeps: Array
) -> Array:
    """Each pooled feature gets what it changes by itself, and a like share of what that leaves."""
    references = spread_rows(len(typical), _POOL_REFERENCES)

    def alone(rows: Design) -> Array:
        donors = (np.full(len(rows), each) for each in references)
        mixed = [_predict_mixed(predict, rows, typical, donor, keeps) for donor in donors]
        return (predict(rows) - np.array(mixed)).mean(axis=0).T

    own = alone(design) - alone(typical).mean(axis=0)
    sizes = np.abs(own) + TINY
    return own + (pool - own.sum(axis=1))[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))


def _extremes(predicted: Array, design: Design) -> Design:
    """The rows with the highest and lowest predictions, where rare features show."""
    count = min(_N_EXTREMES, len(predicted))
    low, high = np.partition(predicted, [count - 1, -count])[[count - 1, -count]]
    rows = np.flatnonzero((predicted <= low) | (predicted >= high))
    order = rows[np.argsort(predicted[rows], kind="stable")]
    return design.take(np.append(order[:_N_EXTREMES], order[-_N_EXTREMES:]))


def _players(
    predict: Predict,
    samples: list[Design],
    typical: Design,
    width: int,
    random: np.random.Generator,
) -> tuple[Array, list[int]]:
    """Which input columns each player holds, (players, columns), and the players' positions."""
    used = np.unique(typical.layout.source)
    alone, moves = used[:, None] == np.arange(width), np.zeros(len(used))
    for whole in samples:
        rows = whole.take(spread_rows(len(whole), max(20, _MOST_TRIALS // (1 + len(used)))))
        mixed = _predict_mixed(
            predict, rows, typical, random.choice(len(typical), len(rows)), ~alone
        )
        change = np.abs(mixed - predict(rows)).mean(axis=1)
        moves = np.maximum(moves, change / (change.max(initial=0) or 1))
    ranked = np.argsort(-moves, kind="stable")[:_MOST_PLAYERS]
    chosen = ranked[moves[ranked] > _NEGLIGIBLE]
    players, positions = alone[chosen], used[chosen].tolist()
    if len(chosen) == len(used) > 0:
        return players, positions
    return np.vstack([players, ~players.any(axis=0)]), [*positions, _POOL]


def _predict_mixed(
    predict: Predict, rows: Design, donors: Design, donor: Array, keeps: Array
) -> Array:
    """(mixes, rows) predictions, with the input columns that a mix does not keep from donors."""
    size, found = max(1, int(_CELLS_AT_ONCE / (rows.cells_per_row + keeps.shape[1]))), [np.empty(0)]
    for first in range(0, len(keeps) * len(rows), size):
        mix, row = np.divmod(np.arange(first, min(first + size, len(keeps) * len(rows))), len(rows))
        found.append(predict(rows.take(row).mixed(donors.take(donor[row]), keeps[mix])))
    return np.concatenate(found).reshape(len(keeps), len(rows))
