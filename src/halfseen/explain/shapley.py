"""Sharing a prediction out among the features, by Shapley values on sampled orders."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import spread_rows
from halfseen._base.results import ResultTable
from halfseen._data.design import Design
from halfseen.display import Result, rows_html
from halfseen.errors import InputError
from halfseen.explain.subject import Predict, one_or_all, subjects

OTHERS = "(other features)"
_MOST_PLAYERS = 15
_N_REFERENCES = 16
_MOST_BACKGROUND_ROWS = 300
_MOST_SCORED_ROWS = 50_000
_MOST_TRIALS = 30_000
_N_EXTREMES = 10
_CELLS_AT_ONCE = 4_000_000
# Features that move the prediction by less than this share of what the strongest does are pooled.
_NEGLIGIBLE = 0.02


@dataclass(frozen=True)
class Contributions(Result):
    """``base + values.sum(axis=1)`` is each row's prediction.

    Attributes
    ----------
    features : list of str
        Strongest first. Those that hardly matter, or are past the fifteenth, share a last column.
    values : (n, features) array
    base : float
        The mean prediction of the background rows.
    """

    features: list[str]
    values: Array
    base: float

    def columns(self) -> dict[str, Array]:
        return dict(zip(self.features, self.values.T, strict=True))

    def _html(self, title: str) -> str:
        return rows_html(f"{title}, added to {self.base:.4g}", self.columns())


def contributions(model: Any, X: Any, *, of: Any = None, background: Any = None) -> Any:
    """How much each feature adds to each row's prediction, against typical rows.

    Parameters
    ----------
    of : a treated arm or, for a PU model, "class" (the default) or "propensity"
        With several treated arms and none named, the result is a dict by arm.
    background : table, optional
        The typical rows; ``X`` by default.
    """
    chosen = subjects(model, of)
    with (
        model._reading(X) as design,
        model._reading(X if background is None else background) as typical,
    ):
        names = model._encoder.schema.names
        return one_or_all(
            {key: _explain(each, design, typical, names) for key, each in chosen.items()}
        )


def importance(model: Any, X: Any, *, of: Any = None) -> Any:
    """Each ``feature``'s mean absolute contribution, as ``importance``, and its ``share`` of all.

    It describes the model, not the evidence for it. ``of`` is as in :func:`contributions`.
    """
    chosen = subjects(model, of)
    with model._reading(X) as design:
        names = model._encoder.schema.names
        return one_or_all({key: importance_of(each, design, names) for key, each in chosen.items()})


def importance_of(predict: Predict, design: Design, names: list[str]) -> ResultTable:
    found = _explain(predict, None, design, names, n_references=_N_REFERENCES // 2)
    sizes = np.abs(found.values).mean(axis=0)
    rows = [
        {"feature": name, "importance": float(size), "share": float(size / (sizes.sum() or 1))}
        for name, size in zip(found.features, sizes, strict=True)
    ]
    return ResultTable(sorted(rows, key=lambda row: (row["feature"] == OTHERS, -row["importance"])))  # type: ignore[operator]


def _some(predicted: Array, design: Design) -> Design:
    """Rows spread evenly over the predictions, so that a rare, large one is among them."""
    rows = spread_rows(len(design), min(len(design), _MOST_SCORED_ROWS))
    places = spread_rows(len(rows), min(len(rows), _MOST_BACKGROUND_ROWS))
    return design.take(rows[np.argsort(predicted[rows], kind="stable")[places]])


def _explain(
    predict: Predict,
    design: Design | None,
    background: Design,
    names: list[str],
    n_references: int = _N_REFERENCES,
) -> Contributions:
    """With no ``design``, the typical rows themselves are explained."""
    if len(background) < 2:
        raise InputError(
            "One row alone has nothing to be compared with.",
            "Give more rows or, for contributions, typical ones as background=.",
        )
    random, predicted = np.random.default_rng(0), predict(background)
    typical, extremes = _some(predicted, background), _extremes(predicted, background)
    usual = predict(typical)
    players, labels = _players(predict, [typical, extremes], typical, names, random)
    references = np.argsort(usual, kind="stable")[
        spread_rows(len(usual), min(len(usual), n_references))
    ]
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
    values = centre if design is None else values_of(design)
    return Contributions(labels, values - centre.mean(axis=0), float(usual.mean()))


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
    names: list[str],
    random: np.random.Generator,
) -> tuple[Array, list[str]]:
    """Which input columns each player holds, (players, columns), and the players' names."""
    used = np.unique(typical.layout.source)
    alone, moves = used[:, None] == np.arange(len(names)), np.zeros(len(used))
    for whole in samples:
        rows = whole.take(
            spread_rows(len(whole), min(len(whole), max(20, _MOST_TRIALS // (1 + len(used)))))
        )
        mixed = _predict_mixed(
            predict, rows, typical, random.choice(len(typical), len(rows)), ~alone
        )
        change = np.abs(mixed - predict(rows)).mean(axis=1)
        moves = np.maximum(moves, change / (change.max(initial=0) or 1))
    ranked = np.argsort(-moves, kind="stable")[:_MOST_PLAYERS]
    chosen = ranked[moves[ranked] > _NEGLIGIBLE]
    players, labels = alone[chosen], [names[position] for position in used[chosen]]
    if len(chosen) == len(used) > 0:
        return players, labels
    return np.vstack([players, ~players.any(axis=0)]), [*labels, OTHERS]


def _predict_mixed(
    predict: Predict, rows: Design, donors: Design, donor: Array, keeps: Array
) -> Array:
    """(mixes, rows) predictions, with the input columns that a mix does not keep from donors."""
    size, found = max(1, int(_CELLS_AT_ONCE / (rows.cells_per_row + keeps.shape[1]))), [np.empty(0)]
    for first in range(0, len(keeps) * len(rows), size):
        mix, row = np.divmod(np.arange(first, min(first + size, len(keeps) * len(rows))), len(rows))
        found.append(predict(rows.take(row).mixed(donors.take(donor[row]), keeps[mix])))
    return np.concatenate(found).reshape(len(keeps), len(rows))
