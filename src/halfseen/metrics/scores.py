"""Uplift scores as the metrics take them: made on other data, or cross-fitted on these."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.ranks import ranks_within
from halfseen._causal.trial import Trial
from halfseen._data.tables.labels import label_key
from halfseen._data.tables.vectors import read_groups, read_numbers, require_same_index
from halfseen._parallel.blocks import Blocked, WholeRows
from halfseen.errors import InputError, listed
from halfseen.metrics.ties import without_rounding
from halfseen.typing import Numbers, VectorLike


@dataclass(frozen=True)
class CrossFitted(WholeRows):
    """Scores made by cross-fitting on the very rows that they are judged on.

    Such scores cannot simply be pooled. Folds differ in level, so rows are ranked within their
    fold. Each fold also helps to score the others, which can double the variance, so intervals are
    widened. Pass this object as the score to any uplift metric or policy. In an array or a data
    frame it is its ``mean``.

    Parameters
    ----------
    score
        The out-of-fold scores, (n,) or (n, treated arms).
    folds : (n,) array
        Each row's fold.
    repeats
        Further (score, folds) pairs, from other splits of the same rows.
    instability
        The share of the scores' variance that is due to the training sample, or one for each
        treated arm. The variance of an estimate is multiplied by 1 plus this; tests against zero
        always take it to be 1.
    is_confounded
        Whether the rows' chances of each arm differ, so that a metric needs them too.

    Examples
    --------
    >>> import numpy as np
    >>> from halfseen import metrics
    >>> scores = metrics.CrossFitted(np.array([0.1, 0.4, 0.2, 0.3]), folds=np.array([0, 1, 0, 1]))
    >>> scores.mean
    array([0.1, 0.4, 0.2, 0.3])
    """

    score: VectorLike
    folds: VectorLike
    repeats: tuple[tuple[VectorLike, VectorLike], ...] = ()
    instability: Numbers = 1.0
    is_confounded: bool = False

    @property
    def mean(self) -> Array:
        """Each row's out-of-fold score, averaged over the splits."""
        return np.stack([score for score, _ in self.splits], dtype=float).mean(axis=0)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.mean, dtype)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.mean)

    def __len__(self) -> int:
        return len(self.splits[0][1])

    def __getitem__(self, rows: Any) -> Any:
        return (
            self.mean[rows]
            if np.ndim(rows) == 0 and not isinstance(rows, slice)
            else self.take(rows)
        )

    def take(self, rows: Any) -> CrossFitted:
        """:meta private:"""
        first, *repeats = [(score[rows], folds[rows]) for score, folds in self.splits]
        return replace(self, score=first[0], folds=first[1], repeats=tuple(repeats))

    @property
    def splits(self) -> list[tuple[Any, Any]]:
        return [(self.score, self.folds), *self.repeats]


@dataclass(frozen=True)
class Scores:
    """One treated arm's scores: their sizes, their order, and their instability if cross-fitted."""

    size: Array
    order: Array
    instability: float | None = None


def indexed_parts(score: Any) -> Any:
    """What to check for a pandas index."""
    return score.score if isinstance(score, CrossFitted) else score


def read_scores(score: Any, n_rows: int, treated: list[Any], trial: Trial | None) -> list[Scores]:
    """The scores of each treated arm, from one column for all or one column each."""

    def read(values: Any) -> list[Array]:
        return list(map(without_rounding, by_arm(values, n_rows, treated, "score")))

    if not isinstance(score, CrossFitted):
        return [Scores(size, size) for size in read(score)]
    if score.is_confounded and trial is not None and trial.propensity is None:
        raise InputError(
            "These scores were cross-fitted with propensities or strata, so the arms differ.",
            'Give propensity= here too, with X= if it is "estimate" or a classifier; or strata=.',
        )
    sizes, ranks = [], []
    for values, labels in score.splits:
        require_same_index(score=values, folds=labels)
        folds = read_groups(labels, n_rows)
        if folds is None or 2 * len(np.unique(folds)) > n_rows:
            raise InputError(
                "Cross-fitted scores need folds of two rows or more, within which to rank.",
                "Give each row's fold, from a split into 5 or 10.",
            )
        sizes.append(read(values))
        ranks.append([ranks_within(column, folds) for column in sizes[-1]])
    instability = np.broadcast_to(np.asarray(score.instability).clip(0, 1), len(treated)).tolist()
    means = ([sum(arm) / len(arm) for arm in zip(*each, strict=True)] for each in (sizes, ranks))
    return list(map(Scores, *means, instability))


def by_arm(values: Any, n_rows: int, treated: list[Any], what: str) -> list[Array]:
    """A column of numbers for each treated arm."""
    columns: list[Any]
    frame = nw.from_native(values, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        named = {label_key(str(name).removeprefix("uplift_")): name for name in frame.columns}
        wanted = list(map(label_key, treated))
        is_by_arm = set(named) == set(wanted)
        if not is_by_arm and len(named) > 1 and isinstance(frame.columns[0], str):
            cause = f"The columns of the {what} are called {listed(frame.columns)}."
            raise InputError(cause, f"Name them after the treated arms: {listed(treated)}.")
        names = [named[key] for key in wanted] if is_by_arm else frame.columns
        columns = [frame.get_column(name) for name in names]
    elif isinstance(values, dict):
        given = {label_key(arm): column for arm, column in values.items()}
        if set(given) != set(map(label_key, treated)):
            cause = f"The {what} is given for {listed(values)}."
            raise InputError(cause, f"Give it for each treated arm: {listed(treated)}.")
        columns = [given[label_key(arm)] for arm in treated]
    else:
        is_matrix = isinstance(values, np.ndarray | Blocked | list | tuple) and np.ndim(values) == 2
        columns = list(np.transpose(values)) if is_matrix else [values]
    if len(columns) not in (1, len(treated)):
        raise InputError(
            f"The {what} has {len(columns)} columns.",
            f"Give one, or one for each treated arm in the order {listed(treated)}.",
        )
    numbers = [read_numbers(column, n_rows, what) for column in columns]
    return numbers * (len(treated) // len(numbers))
