"""SAR reduced to SCAR: a constant propensity within each stratum."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from halfseen.arrays import Array, State
from halfseen.errors import InputError, listed
from halfseen.inference import Estimate
from halfseen.labelled import Labelled
from halfseen.learners import models_from_state
from halfseen.linear.design import Design
from halfseen.pu.base import ModelPair
from halfseen.pu.likelihood import bounded_prior, fit_labels
from halfseen.settings import require_count

MOST_STRATA = 1000
_POOLED = -1


class StratifiedSCAR(ModelPair):
    """One SCAR problem for each combination of discrete propensity features.

    Each stratum gets its own logistic model of the class and its own constant propensity. Rows
    of strata that are too small, or new, get a model pooled over all rows, with a propensity
    that is logistic in the propensity features. Features too fine to stratify by are refused.

    Parameters
    ----------
    propensity_features : names or positions of discrete features, optional
    min_labelled : int
        A stratum needs this many labelled rows, and as many unlabelled, to be fitted alone.

    The other parameters are those of :class:`~halfseen.pu.base.PUEstimator`.

    Attributes
    ----------
    n_strata_ : int
        The number of strata fitted alone.
    """

    def __init__(
        self,
        propensity_features: Any = None,
        *,
        min_labelled: int = 30,
        penalty: float | str = "auto",
        pos_label: Any = None,
        baseline: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.propensity_features = propensity_features
        self.min_labelled = min_labelled
        self.penalty = penalty
        self.pos_label = pos_label
        self.baseline = baseline
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, design: Design, rows: Labelled) -> None:
        require_count("min_labelled", self.min_labelled, 1)
        columns = self._propensity_design(design, self.propensity_features)
        self._keys = self._large_strata(columns, rows)
        self.n_strata_ = len(self._keys)
        pooled = fit_labels(design, columns, rows, self.penalty)
        self._class_model, self._propensity_model = pooled.models
        stratum = self._stratum_of(design)
        self._models: list[list[Any]] = []
        priors = []
        for number in range(self.n_strata_):
            inside = np.flatnonzero(stratum == number)
            part = design.take(inside)
            own = rows.take(inside)
            if own.groups is not None and np.ptp(own.groups) == 0:  # the stratum is one cluster
                own = replace(own, groups=None)
            fit = fit_labels(part, part.of_features([]), own, self.penalty)
            self._models.append(fit.models)
            priors.append(fit.prior)
        shares = np.bincount(stratum + 1, rows.weight, 1 + self.n_strata_) / rows.weight.sum()
        mean = rows.mean(self._positive(design))
        self.prior_estimate_ = _combine(mean, [pooled.prior, *priors], shares, rows)

    def _large_strata(self, columns: Design, rows: Labelled) -> Array:
        """The keys of the strata that can be fitted alone."""
        if columns.width == 0:
            return np.empty((0, 0))
        keys, member = _distinct_rows(_keys_of(columns))
        sides = (rows.labelled, 1 - rows.labelled)
        counts = [np.bincount(member, side * (rows.weight > 0)) for side in sides]
        is_large = np.minimum(*counts) >= self.min_labelled
        covered = np.average((np.add(*counts) >= self.min_labelled)[member], weights=rows.weight)
        if covered < 0.5 or is_large.sum() > MOST_STRATA:
            names = [self._encoder.schema.names[p] for p in self._propensity_columns]
            raise InputError(
                f"The values of {listed(names)} make {len(keys):,} strata, and {covered:.0%} of "
                f"the rows are in one of {self.min_labelled} rows or more. At "
                f"least half must be, in at most {MOST_STRATA:,} strata.",
                "Use fewer or coarser propensity features, or LinearSAR.",
                "Use fewer or coarser propensity features, or another --method.",
            )
        return keys[is_large]

    def _stratum_of(self, design: Design) -> Array:
        if self.n_strata_ == 0:
            return np.full(len(design), _POOLED)
        keys = _keys_of(design.of_features(self._propensity_columns))
        distinct, member = _distinct_rows(np.vstack([self._keys, keys]))
        number = np.full(len(distinct), _POOLED)
        number[member[: self.n_strata_]] = np.arange(self.n_strata_)
        return number[member[self.n_strata_ :]]

    def _positive(self, design: Design) -> Array:
        result, stratum = super()._positive(design), self._stratum_of(design)
        for number in np.unique(stratum[stratum != _POOLED]):
            inside = np.flatnonzero(stratum == number)
            result[inside] = self._models[number][0].predict(design.take(inside))
        return result

    def _propensity(self, design: Design) -> Array:
        one_row = design.take(slice(0, 1)).of_features([])
        constants = np.array([*(pair[1].predict(one_row)[0] for pair in self._models), np.nan])
        stratum = self._stratum_of(design)
        return np.where(stratum == _POOLED, super()._propensity(design), constants[stratum])

    def _state(self) -> State:
        return super()._state() | {
            "strata": self._keys,
            "stratum_class_models": [pair[0].state() for pair in self._models],
            "stratum_propensity_models": [pair[1].state() for pair in self._models],
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._keys = state["strata"]
        self.n_strata_, key_width = self._keys.shape
        if self.n_strata_ and key_width != len(
            set(self._propensity_columns) & set(self._encoder.layout.source)
        ):
            raise ValueError("the strata do not fit the propensity features")
        classes = models_from_state(
            state["stratum_class_models"], self._encoder.width, self.n_strata_
        )
        levels = models_from_state(state["stratum_propensity_models"], 0, self.n_strata_)
        self._models = [list(pair) for pair in zip(classes, levels, strict=True)]


def _keys_of(columns: Design) -> Array:
    """One number for each row and input column, equal where the values are equal."""
    source = columns.layout.source
    keys = []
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
