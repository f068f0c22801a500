"""SAR reduced to SCAR: a constant propensity within each stratum."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_count
from halfseen._base.docstrings import documented
from halfseen._base.parameters import PU
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design, Layout, level_design
from halfseen._data.encoder import MOST_EXACT_SPARSE
from halfseen.errors import InputError, listed
from halfseen.inference import Estimate
from halfseen.learners import models_from_state
from halfseen.pu.base import ModelPair
from halfseen.pu.likelihood import bounded_prior, fit_labels
from halfseen.typing import Columns, Label, Seed

MOST_STRATA = 1000
# Smaller strata mean that a feature is continuous, and would hold a label or two each.
_FEWEST_MEAN_ROWS = 20


@documented(PU)
class StratifiedSCAR(ModelPair):
    """SAR labelling as one SCAR problem for each combination of discrete propensity features.

    Each stratum gets its own logistic model of the class and its own constant propensity. Strata
    that are too small, or new, share a model of the class fitted to all rows, and their
    propensities are shrunk towards the strata's mean. Features too fine to stratify by are refused.

    Parameters
    ----------
    propensity_features
        The discrete columns of ``X`` on which labelling depends.
    min_labelled : int
        A stratum needs this many labelled rows, and as many unlabelled, to be fitted alone.

    Attributes
    ----------
    n_strata_ : int
        The number of strata fitted alone.

    References
    ----------
    Bekker, Robberechts and Davis (2019). Beyond the selected completely at random assumption for
    learning from positive and unlabeled data.

    Examples
    --------
    >>> import numpy as np
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4, n_propensity_features=1)
    >>> X = np.column_stack([data.X[:, :3], data.X[:, 3] > 0])
    >>> pu.StratifiedSCAR(propensity_features=[3]).fit(X, data.s).n_strata_
    2
    """

    def __init__(
        self,
        propensity_features: Columns | None = None,
        *,
        min_labelled: int = 30,
        penalty: float | str = "auto",
        pos_label: Label | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.propensity_features = propensity_features
        self.min_labelled = min_labelled
        self.penalty = penalty
        self._keep_shared(pos_label, baseline, as_of, random_state, n_jobs)

    def _fit(self, design: Design, rows: Labelled) -> None:
        require_count("min_labelled", self.min_labelled, 1)
        columns = self._propensity_design(design, self.propensity_features)
        self._keys, stratum = _distinct_rows(_keys_of(columns))
        sides = (rows.labelled, 1 - rows.labelled)
        counts = [np.bincount(stratum, side * (rows.weight > 0)) for side in sides]
        self._require_coarse(np.add(*counts))
        pooled = fit_labels(design, self._flags(stratum), rows, self.penalty)
        self._class_model, self._propensity_model = pooled.models
        self._alone: dict[int, list[Any]] = {}
        priors, sizes = [], []
        is_large = (np.minimum(*counts) >= self.min_labelled) & (len(self._keys) > 1)
        for number in np.flatnonzero(is_large).tolist():
            inside = np.flatnonzero(stratum == number)
            part, own = design.take(inside), rows.take(inside)
            if own.groups is not None and np.ptp(own.groups) == 0:  # the stratum is one cluster
                own = replace(own, groups=None)
            fit = fit_labels(part, part.of_features([]), own, self.penalty)
            self._alone[number] = fit.models
            priors.append(fit.prior)
            sizes.append(own.weight.sum() / rows.weight.sum())
        self.n_strata_ = len(self._alone)
        mean, shares = rows.mean(self._positive(design)), np.array([1 - sum(sizes), *sizes])
        self.prior_estimate_ = _combine(mean, [pooled.prior, *priors], shares, rows)

    def _require_coarse(self, sizes: Array) -> None:
        """Refuse strata that hold a handful of rows each, as a continuous feature makes."""
        if len(sizes) > min(MOST_STRATA, max(1, sizes.sum() / _FEWEST_MEAN_ROWS)):
            names = [self._encoder.schema.names[p] for p in self._propensity_columns]
            raise InputError(
                f"The values of {listed(names)} make {len(sizes):,} strata. There may be up to "
                f"{MOST_STRATA:,}, with at least {_FEWEST_MEAN_ROWS} rows each on average.",
                "Use fewer or coarser propensity features, or LinearSAR.",
                "Use fewer or coarser propensity features, or another --method.",
            )

    def _flags(self, stratum: Array) -> Design:
        count = self._n_flags
        return level_design(
            stratum if count else stratum * 0 - 1, count, count <= MOST_EXACT_SPARSE
        )

    @property
    def _n_flags(self) -> int:
        return len(self._keys) if len(self._keys) > 1 else 0

    def _stratum_of(self, design: Design) -> Array:
        """Each row's stratum; -1 for a new one."""
        count, keys = len(self._keys), _keys_of(design.of_features(self._propensity_columns))
        distinct, member = _distinct_rows(np.vstack([self._keys, keys]))
        number = np.full(len(distinct), -1)
        number[member[:count]] = np.arange(count)
        return number[member[count:]]

    def _positive(self, design: Design) -> Array:
        result, stratum = super()._positive(design), self._stratum_of(design)
        for number in self._alone.keys() & set(np.unique(stratum).tolist()):
            inside = np.flatnonzero(stratum == number)
            result[inside] = self._alone[number][0].predict(design.take(inside))
        return result

    def _propensity(self, design: Design) -> Array:
        by_stratum = self._propensity_model.predict(
            self._flags(np.append(np.arange(len(self._keys)), -1))
        )
        one_row = design.take(slice(0, 1)).of_features([])
        for number, (_, model) in self._alone.items():
            by_stratum[number] = model.predict(one_row)[0]
        return by_stratum[self._stratum_of(design)]

    def _state(self) -> State:
        alone = [
            {"stratum": number, "class_model": f.state(), "propensity_model": e.state()}
            for number, (f, e) in self._alone.items()
        ]
        return super()._state() | {"strata": self._keys, "alone": alone}

    def _propensity_layout(self) -> Layout:
        return self._flags(np.array([-1])).layout

    def _restore(self, state: State) -> None:
        self._keys = state["strata"]
        super()._restore(state)
        count, key_width = self._keys.shape
        if key_width != 1 + len(set(self._propensity_columns) & set(self._encoder.layout.source)):
            raise ValueError("the strata do not fit the propensity features")
        layout = self._encoder.layout
        self._alone = {
            range(count).index(entry["stratum"]): [
                *models_from_state([entry["class_model"]], layout, 1),
                *models_from_state([entry["propensity_model"]], layout.select(np.empty(0, int)), 1),
            ]
            for entry in state["alone"]
        }
        self.n_strata_ = len(self._alone)


def _keys_of(columns: Design) -> Array:
    """One number for each row and input column, equal where the values are equal."""
    source = columns.layout.source
    keys = [np.zeros(len(columns))]  # so that no features make one stratum
    for position in np.unique(source):
        own = columns.of_columns(np.flatnonzero(source == position))
        # A gap is stored as the column's mean, which can be a real value: its flag moves it off.
        steps = np.append(1, np.pi * np.arange(1, own.width))
        keys.append(own.stored_margins(0.0, steps))
    return np.column_stack(keys).astype(np.float32)


def _distinct_rows(keys: Array) -> tuple[Array, Array]:
    """As ``np.unique`` over rows with the inverse, but without sorting whole rows."""
    member = np.zeros(len(keys), np.intp)
    for column in keys.T:
        values, codes = np.unique(column, return_inverse=True)
        _, first, member = np.unique(member * len(values) + codes, True, True)
    return keys[first], member


def _combine(mean: Estimate, priors: list[Estimate], shares: Array, rows: Labelled) -> Estimate:
    """Add up the strata's intervals.

    Their errors lean the same way, so only the symmetric part is combined as independent.
    """
    below = shares * [prior.estimate - prior.low for prior in priors]
    above = shares * [prior.high - prior.estimate for prior in priors]
    even = np.minimum(below, above)
    shared = np.hypot(np.linalg.norm(even), mean.high - mean.estimate)
    low, high = mean.estimate - (below - even).sum(), mean.estimate + (above - even).sum()
    return bounded_prior(mean.estimate, low - shared, high + shared, rows)
