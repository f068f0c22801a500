"""A short tree that sums up a model's predictions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import shared_draws
from halfseen._base.results import ResultTable
from halfseen._data.design import Design
from halfseen._data.encoder import Encoder
from halfseen._engines.trees.binning import learn_bins
from halfseen._engines.trees.conditions import conditions_of, joined
from halfseen._engines.trees.ensemble import Ensemble
from halfseen._engines.trees.growing import Grower, Shape
from halfseen.explain.subject import one_or_all, subjects

_LEAST_SHARE = 0.05
# A split must account for this share of the variance of the predictions.
_LEAST_GAIN = 0.02


def segments(model: Any, X: Any, *, of: Any = None, max_depth: int = 2) -> Any:
    """Each segment's ``rule``, ``rows``, ``share`` of them and mean ``predicted``, highest first.

    They describe the model. For segments whose effects are measured, with intervals, use
    :class:`~halfseen.uplift.UpliftTree`. ``of`` is as in :func:`contributions`.
    """
    chosen = subjects(model, of)
    with model._reading(X) as design:
        return one_or_all(
            {
                key: segments_of(each(design), design, model._encoder, max_depth)
                for key, each in chosen.items()
            }
        )


def segments_of(
    predicted: Array, design: Design, encoder: Encoder, max_depth: int = 2
) -> ResultTable:
    n_rows, centred = len(predicted), predicted - predicted.mean()
    centred *= np.ptp(predicted) > 0 and 1 / centred.std()
    draws, ones = shared_draws(centred, None, np.random.default_rng(0)), np.ones(n_rows)
    binner, bins = learn_bins(design, 64, lambda: (centred, ones, draws))
    shape = Shape(max_depth, max(1, int(_LEAST_SHARE * n_rows)), 1.0, 64, _LEAST_GAIN * n_rows)
    terms = np.column_stack([centred, ones, ones, ones]).astype(np.float32)
    tree = Grower(binner, bins, shape, "gradient").grow(terms, ones.astype(np.uint8), 1.0, 0)
    leaf = Ensemble.of(binner, [tree], [np.arange(len(tree.left))]).total(design)

    def leaves(node: int, path: tuple[str, ...]) -> Iterator[dict[str, Any]]:
        if (left := int(tree.left[node])) != node:
            sides = conditions_of(encoder, design, binner, tree.feature[node], tree.mask[node])
            for side, condition in enumerate(sides):
                yield from leaves(left + side, (*path, condition))
        elif len(inside := predicted[leaf == node]):
            figures = {
                "rows": len(inside),
                "share": len(inside) / n_rows,
                "predicted": float(inside.mean()),
            }
            yield {"rule": joined(path) or "everyone"} | figures

    return ResultTable(sorted(leaves(0, ()), key=lambda row: -row["predicted"]))
