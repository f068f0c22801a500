"""The checked per-row facts of positive-unlabeled data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.score import Score
from halfseen._causal.units import Units
from halfseen._data.tables.columns import Column, read_column
from halfseen._data.tables.labels import read_labelled, read_labels, with_one_spelling
from halfseen._data.tables.vectors import (
    read_groups,
    read_label_propensity,
    read_weights,
    require_length,
    require_same_index,
)
from halfseen._engines.objectives import AuditedLabelling, Labelling
from halfseen._parallel.blocks import aligned, constant_like
from halfseen.errors import InputError, row_name, warn
from halfseen.inference import SURE_ERRORS, UNEVEN_WEIGHTS, Estimate, effective_size

_OUT_OF_REACH = 0.02  # a propensity below this share of the mean one is next to none
_SHARE_TO_WARN = 0.01  # of the rows, that may be out of reach unremarked
_SURE_LEVEL = 0.999  # a refusal must hardly ever come by chance


@dataclass(frozen=True)
class Labelled:
    """Labels of 0 or 1 with their weights, clusters and, where known, propensities."""

    labelled: Array
    weight: Array
    groups: Array | None
    propensity: Array
    """NaN where unknown."""
    classes: list[Any]
    """The user's values for unlabelled (None where there are several) and labelled."""
    audit: Array | None = None
    """The class of each checked unlabelled row, and NaN for all others."""
    audit_chance: Array | None = None
    """For the checked rows that were drawn at random, the chance of that; NaN for all others."""

    def __len__(self) -> int:
        return len(self.labelled)

    @cached_property
    def positive(self) -> Array:
        """s / e: how many positives each row stands for. It counts 1 - s / e as a negative."""
        counts = np.zeros_like(self.labelled)
        counts[self.labelled_rows] = 1 / self.propensity[self.labelled_rows]
        return counts

    @cached_property
    def labelled_rows(self) -> Array:
        return np.flatnonzero(self.labelled == 1)

    @cached_property
    def n_effective(self) -> float:
        """The number of equally weighted labelled rows that the labelled ones are worth."""
        return effective_size(self.weight[self.labelled_rows] * self.positive[self.labelled_rows])

    @cached_property
    def units(self) -> Units:
        return Units(self.weight / self.weight.sum(), self.groups)

    def mean(self, per_row: Array, level: float = 0.95) -> Estimate:
        """The weighted mean of a value a row, with its interval."""
        size = effective_size(self.weight)
        return Score(per_row, self.units.share, self.units, size).estimate(level)

    @cached_property
    def is_out_of_reach(self) -> Array:
        """The rows whose known propensity is so small that no labelled row is like them."""
        least = _OUT_OF_REACH * np.nanmean(self.propensity)
        return self.propensity < min(least, self.propensity[self.labelled_rows].min())

    def counted_prior(self, positive: Array) -> Estimate:
        """The mean of s / e. Rows out of reach count as ``positive`` says, and may be anything."""
        counted = replace(self.mean(self.positive), n_effective=self.n_effective)
        unseen = self.weight * self.is_out_of_reach / self.weight.sum()
        value, high = counted.estimate + unseen @ positive, counted.high + unseen.sum()
        return replace(counted, estimate=value, high=high).clipped(0, 1)

    def take(self, rows: Array) -> Labelled:
        return self.mapped(lambda values: values[rows])

    def mapped(self, pick: Callable[[Array], Array]) -> Labelled:
        names = "labelled", "weight", "groups", "propensity", "audit", "audit_chance"
        given = {name: getattr(self, name) for name in names}
        picked: Any = {name: pick(each) for name, each in given.items() if each is not None}
        return replace(self, **picked)

    def objective(self) -> Labelling:
        """Minus the log-likelihood of the labels, and of any audit."""
        if self.audit is None:
            return Labelling(self.labelled, self.weight)
        return AuditedLabelling(self.labelled, self.weight, self.audit)

    def require_both_labels(self) -> None:
        for side, cause in ((self.labelled, "No"), (1 - self.labelled, "Every")):
            if not (self.weight * side).any():
                raise InputError(
                    f"{cause} row is labelled, so there is only one class.",
                    "Labelled positives and unlabelled rows from the same sample are needed.",
                )


def read_labelling(
    s: Any, pos_label: Any, sample_weight: Any, groups: Any, **other_inputs: Any
) -> Labelled:
    """Labels whose propensities are unknown. The other inputs' indexes are checked too."""
    require_same_index(s=s, sample_weight=sample_weight, groups=groups, **other_inputs)
    labels = read_labelled(s, pos_label)
    n_rows = len(labels.values)
    weight = aligned(read_weights(sample_weight, n_rows), labels.values)
    unknown = constant_like(labels.values, np.nan)
    rows = Labelled(
        labels.values,
        weight,
        read_groups(groups, n_rows),
        unknown,
        [labels.negative, labels.positive],
    )
    rows.require_both_labels()
    return rows


def require_possible_prior(prior: Any, rows: Labelled | None) -> float:
    """A share of positives that the share of labelled rows, if given, does not rule out."""
    if not (isinstance(prior, Real) and 0 < float(prior) < 1):
        raise InputError(f"The prior is {prior!r}.", "Give a share between 0 and 1, such as 0.2.")
    if rows is not None and float(prior) < (labelled := rows.mean(rows.labelled, _SURE_LEVEL)).low:
        raise InputError(
            f"The prior is {prior:g}, but {labelled.estimate:.3g} of the rows are labelled, "
            "and all of those are positive.",
            "Give the share of positives among all rows, the labelled ones included.",
        )
    return float(prior)


def read_audit(audited: Any, labelled: Array, positive: Any, what: str = "audited") -> Array:
    """The checked class of each audited unlabelled row, and NaN for all others.

    ``audited`` is missing where a row was not checked. It holds 0 and 1, yes and no, or the
    labels' own values, of which ``positive`` is the one that marks a positive.
    """
    found = with_one_spelling(read_labels(read_column(audited, what)), positive, what)
    require_length(len(found.codes), len(labelled), what)
    is_checked, truth = found.codes >= 0, np.full_like(labelled, np.nan)
    if not (is_checked & (labelled == 0)).any():
        raise InputError(
            f"No unlabelled row has been {what}.",
            f"Give the true class of {'a random sample' if what == 'audited' else 'some'} of them, "
            "and leave the other rows empty.",
        )
    values = Column(what, found.codes[is_checked], found.values)
    is_own = found.find(positive) is not None
    truth[is_checked] = read_labelled(values, positive if is_own else None, True).values
    if (contradicted := (truth == 0) & (labelled == 1)).any():
        raise InputError(
            f"The audit finds {contradicted.sum():,} labelled row(s) negative, first in "
            f"{row_name(int(contradicted.argmax()))}. A labelled row must be a positive.",
            f"Give each {what} row's true class and leave the others empty, rather than marking "
            f"which rows were {what}. If those labels were wrong, remove them.",
        )
    return np.where(labelled == 1, np.nan, truth)


def read_known_labelling(
    s: Any, propensity: Any, pos_label: Any, sample_weight: Any, groups: Any, **other_inputs: Any
) -> Labelled:
    """Labels with their propensities, checked for rows that would swamp the rest."""
    rows = read_labelling(
        s, pos_label, sample_weight, groups, propensity=propensity, **other_inputs
    )
    chance = read_label_propensity(propensity, rows.labelled)
    rows = Labelled(rows.labelled, rows.weight, rows.groups, chance, rows.classes)
    count = np.count_nonzero(rows.weight[rows.labelled_rows])
    finding = (
        f"Some propensities are near 0 (the least is {chance[rows.labelled_rows].min():.2g}): "
        f"the {count:,} labelled rows have an effective sample size of {rows.n_effective:,.1f}."
    )
    if rows.n_effective < 2 <= count / 5:
        raise InputError(
            finding, "Check them, or leave out the rows that are hardly ever labelled."
        )
    if rows.n_effective < UNEVEN_WEIGHTS * count:
        warn(finding)
    has_tiny = np.fmin.reduce(chance) < _OUT_OF_REACH
    if (
        has_tiny
        and (share := np.average(rows.is_out_of_reach, weights=rows.weight)) > _SHARE_TO_WARN
    ):
        warn(
            f"{share:.0%} of the rows have a propensity at or near 0, so the labels say nothing of "
            "them. Their classes can only be extrapolated from the others."
        )
    return require_possible_propensities(rows)


def require_possible_propensities(rows: Labelled) -> Labelled:
    if np.average(rows.positive, weights=rows.weight) <= 1:
        return rows
    prior = rows.mean(rows.positive)
    if prior.estimate - SURE_ERRORS * prior.std_error > 1:
        raise InputError(
            f"By these propensities, {prior.estimate:.0%} of the rows would be positive.",
            "They are too small: each must be the chance that a positive row is labelled.",
        )
    return rows
