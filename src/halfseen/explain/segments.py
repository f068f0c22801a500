"""A short tree that sums up a model's predictions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import TINY, Array, State
from halfseen._base.docstrings import documented
from halfseen._base.estimator import Estimator
from halfseen._base.folds import shared_draws, spread_rows
from halfseen._base.parameters import COMMON
from halfseen._base.results import ResultTable
from halfseen._data.design import Design
from halfseen._data.encoder import Encoder
from halfseen._engines.trees.binning import learn_bins
from halfseen._engines.trees.conditions import conditions_of, joined, with_round_cuts
from halfseen.display import one_or_all
from halfseen.explain.subject import subjects
from halfseen.policy.tree_search import Node, Search
from halfseen.typing import Label, OneOrByArm, TableLike

_LEAST_SHARE = 0.05  # of the rows; a smaller segment is not worth a rule
# A split must account for this share of the variance of the predictions.
_LEAST_GAIN = 0.02
_BINS = 64
# Given a table of importance, rules keep to the strongest features that make up this share of it.
_DRIVERS_SHARE = 0.8
# Predictions have no noise to average out, so more rows would not change the rules.
_ROWS_SEARCHED = 20_000


@documented(COMMON)
def segments(
    model: Estimator, X: TableLike, *, of: Label | None = None, max_depth: int = 2
) -> OneOrByArm:
    """Sum up a model's predictions in a few segments, by a surrogate tree.

    Pairs of splits are searched together, so a feature that only goes with two others does not
    displace them. The segments describe the model. For segments whose effects are measured, with
    intervals, use :class:`~halfseen.uplift.UpliftTree`.

    Parameters
    ----------
    model, of
        As in :func:`contributions`.
    max_depth
        The most conditions in a rule.

    Returns
    -------
    ResultTable, or a dict of them by arm
        Each segment's ``rule``, ``rows``, ``share`` of them and mean ``predicted``, highest first.

    Examples
    --------
    >>> from halfseen import datasets, explain, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> X = {"new": trial.X[:, 0] > 0}
    >>> explain.segments(uplift.TwoModel().fit(X, trial.y, trial.treatment), X)["rule"]
    ['new is 1', 'new is 0']
    """
    chosen = subjects(model, of)
    with model._reading(X) as design:
        found = {
            key: segments_of(each(design), design, model._encoder, max_depth)
            for key, each in chosen.items()
        }
    return one_or_all(found)


@dataclass(frozen=True)
class Leaf:
    """``n_alike`` counts the rules of the same form that the search could have chosen instead."""

    rule: str
    inside: Array
    n_alike: float
    parent: Leaf | None = None


def segments_of(
    predicted: Array, design: Design, encoder: Encoder, max_depth: int = 2, drivers: Any = None
) -> ResultTable:
    rows: list[State] = [
        {
            "rule": leaf.rule,
            "rows": int(leaf.inside.sum()),
            "share": float(leaf.inside.mean()),
            "predicted": float(predicted[leaf.inside].mean()),
        }
        for leaf in leaves_of(predicted, design, encoder, max_depth, drivers)
    ]
    return ResultTable(sorted(rows, key=lambda row: -row["predicted"]))


def leaves_of(
    predicted: Array, design: Design, encoder: Encoder, max_depth: int = 2, drivers: Any = None
) -> list[Leaf]:
    """``drivers`` is a table of importance, with which the rules are to agree."""
    n_rows, centred = len(predicted), predicted - predicted.mean()
    centred *= np.ptp(predicted) > 0 and 1 / centred.std()
    draws, ones = shared_draws(centred, None, np.random.default_rng(0)), np.ones(n_rows)
    binner, bins = learn_bins(design, _BINS, lambda: (centred, ones, draws))
    binner, bins = with_round_cuts(encoder, design, binner, bins)
    rows = spread_rows(n_rows, _ROWS_SEARCHED)
    used = np.arange(bins.shape[1]) if drivers is None else _strongest(drivers, encoder)
    search = _VarianceSearch(
        binner.n_bins[used], binner.is_category[used], _LEAST_SHARE, _LEAST_GAIN
    )
    gains = np.column_stack([np.zeros(len(rows)), centred[rows]])
    root = search.grow(bins[rows][:, used], gains, np.full(len(rows), 1 / len(rows)), max_depth)
    bins = binner.transform(design)  # as in prediction, which bins a large category differently

    def n_conditions(feature: int) -> float:
        if feature >= len(binner.edges):  # any set of a category's levels
            return 2.0 ** min(int(np.sum(encoder.layout.feature == feature)), 500)
        cuts = int(binner.n_bins[feature]) - 2
        return 4 * cuts + 2 if (bins[:, feature] == 0).any() else 2 * cuts

    def leaves(node: Node, path: tuple[str, ...], own: Leaf) -> Iterator[Leaf]:
        if node.goes_right is None:
            yield from [own] * bool(own.inside.any())
            return
        feature = int(used[node.feature])
        goes_right = np.pad(node.goes_right, (0, 256 - len(node.goes_right)))
        mask = np.packbits(goes_right, bitorder="little").view("<u8")
        sides = conditions_of(encoder, design, binner, feature, mask)
        n_alike = own.n_alike * bins.shape[1] * n_conditions(feature) / (1 + len(path))
        for side, child in enumerate(node.children):
            inside, longer = goes_right[bins[:, feature]] == side, (*path, sides[side])
            yield from leaves(
                child, longer, Leaf(joined(longer), own.inside & inside, n_alike, own)
            )

    return list(leaves(root, (), Leaf("everyone", np.ones(n_rows, bool), 1.0)))


def _strongest(drivers: ResultTable, encoder: Encoder) -> Array:
    """The features' places among the bins. There are at least two, so that they can interact."""
    count = max(2, 1 + int(np.searchsorted(np.cumsum(drivers["share"]), _DRIVERS_SHARE)))
    names, layout = drivers["feature"][:count], encoder.layout
    positions = [place for place, name in enumerate(encoder.schema.names) if name in names]
    found = np.unique(layout.feature[np.isin(layout.source, positions)])
    return found if len(found) else np.arange(layout.feature.max(initial=0) + 1)


class _VarianceSearch(Search):
    """A leaf is worth the variance that its mean explains. The terms are 0, the sum and weight."""

    def _worth(self, sums: Array) -> Array:
        return np.where(sums[2] >= self.least, sums[1] ** 2 / sums[2].clip(TINY), -np.inf)

    def _with_ties_broken(self, values: list[Array], alone: list[Array]) -> list[Array]:
        """Of two orders of the same splits, the one with the stronger first reads better."""
        return [ahead + 1e-6 * own for ahead, own in zip(values, alone, strict=True)]

    def _pruned(self, node: Node) -> Node:
        return node
