"""Strata: the sites, waves or pairs within which the arms were dealt."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from halfseen._base.arrays import TINY, Array
from halfseen._base.folds import draw_for_rows, generator
from halfseen._causal.trial import Trial
from halfseen._causal.units import FEWEST_ROWS
from halfseen._data.design import Design
from halfseen._data.encoder import learn_encoder
from halfseen._data.tables.columns import Column
from halfseen._data.tables.hashing import N_HASHED_GROUPS, too_many_levels
from halfseen._data.tables.labels import Labels, read_labels
from halfseen._data.tables.table import read_columns
from halfseen._data.tables.text import level_text
from halfseen._data.tables.vectors import require_length, require_no_gaps
from halfseen._parallel.blocks import Blocked, aligned, look_up, rowwise
from halfseen.errors import InputError, listed, warn

# With fewer rows or groups, a stratum's own mean would take a good part of each row's effect away.
_FEWEST_UNITS = 10
# Small strata that hold less of the weight than this hardly count in a variance.
_NEGLIGIBLE_SHARE = 0.03


@dataclass(frozen=True)
class Strata:
    """Each row's stratum.

    Attributes
    ----------
    codes : (n,) codes into ``names``
    columns : the names of the columns that they come from
    is_small : for each stratum, whether it is too small to have an outcome level of its own
    """

    codes: Array
    names: list[str]
    columns: list[str]
    is_small: Array

    @property
    def by(self) -> str:
        return " and ".join(map(repr, self.columns))

    def take(self, rows: Any) -> Strata:
        return replace(self, codes=self.codes[rows])

    def totals(self, values: Array) -> Array:
        return np.bincount(self.codes, values, len(self.names))

    def cells(self, arm: Array, n_arms: int) -> Array:
        """Each row's place in a flattened (strata, arms) table."""
        return self.codes * n_arms + arm

    def table(self, arm: Array, n_arms: int, values: Array) -> Array:
        """The values' sums, (strata, arms)."""
        sums = np.bincount(self.cells(arm, n_arms), values, len(self.names) * n_arms)
        return sums.reshape(-1, n_arms)

    def for_rows(self, table: Array) -> Array:
        """From (strata, arms) to (n, arms)."""
        return np.column_stack([look_up(column, self.codes) for column in table.T])

    def beside(self, design: Design | None, weight: Array) -> Design | None:
        """The design with the stratum as a last category, unless all strata are small."""
        if self.is_small.all():
            return design
        codes = look_up(np.where(self.is_small, -1, np.arange(len(self.names))), self.codes)
        column = Column("stratum", codes, [f"s{i}" for i in range(len(self.names))], True)
        own = learn_encoder({"stratum": column}, weight, ["stratum"])[1]
        return own if design is None else _side_by_side(design, own)


def read_strata(strata: Any, arm: Array) -> Strata:
    """From one column, or from a table whose combinations of values are the strata."""
    if isinstance(strata, str):
        raise InputError(f"strata is {strata!r}.", "Give the column itself, with a value a row.")
    columns = read_columns(strata, "strata")
    codes: Any = None
    names: list[str] = []
    for column in columns:
        require_length(len(column), len(arm), "strata")
        labels = stratum_labels(column)
        require_no_gaps(labels.codes < 0, "stratum")
        own, texts = aligned(labels.codes, arm).astype(np.intp), [*map(level_text, labels.values)]
        if codes is None:
            codes, names = own, texts
        else:
            pairs, codes = np.unique(codes * len(texts) + own, return_inverse=True)
            names = [f"{names[i // len(texts)]} / {texts[i % len(texts)]}" for i in pairs]
    return Strata(codes, names, [each.name for each in columns], np.zeros(len(names), bool))


def stratum_labels(column: Column) -> Labels:
    if column.is_hashed:
        raise too_many_levels(column.name)
    return read_labels(column, fold_case=False)


def stratified(trial: Trial, strata: Strata) -> tuple[Trial, Strata]:
    """The trial with each stratum's shares as its propensities, and small strata as clusters.

    A stratum that lacks an arm gets no weight. Given chances that differ within a stratum stand.
    """
    if trial.propensity is None or _are_even(trial.propensity, trial.weight, strata):
        sizes = strata.table(trial.arm, len(trial.arms), trial.weight)
        is_whole = has_every_arm(strata, sizes, strata.totals(1.0 * (trial.weight > 0)))
        shares = np.where(is_whole[:, None], sizes, sizes[is_whole].sum(axis=0))
        weight = trial.weight if is_whole.all() else trial.weight * look_up(is_whole, strata.codes)
        chances = strata.for_rows(shares / shares.sum(axis=1, keepdims=True))
        trial = replace(trial, weight=weight, propensity=chances)
    return _with_small_as_clusters(trial, strata)


def has_every_arm(strata: Strata, sizes: Array, rows: Array) -> Array:
    """By stratum, from its arms' ``sizes``. It tells the user of the ``rows`` of the others."""
    if not (is_whole := sizes.min(axis=1) > 0).any():
        way_out = (
            "If whole sites or people were given one arm, give them {}; if they changed arm from "
            "period to period, keep only the periods as strata. Otherwise use coarser strata, or "
            "fewer arms at a time."
        )
        raise InputError(
            f"No stratum of {strata.by} has rows of every arm, so there is nothing to compare.",
            *map(way_out.format, ("as groups=", "with --groups")),
        )
    _tell_set_aside(strata, rows * ~is_whole, "lacks an arm")
    return is_whole


def has_outcomes(strata: Strata, arm: Array, is_used: Array, is_seen: Array) -> Array:
    """By stratum, whether no arm has lost them all. It tells the user of the others.

    Chance empties an arm of a few rows, as in a pair, and those losses must stay in the bounds.
    """
    n_arms = int(arm.max()) + 1
    rows, seen = (strata.table(arm, n_arms, 1.0 * each) for each in (is_used, is_used & is_seen))
    is_kept: Any = ((seen > 0) | (rows < FEWEST_ROWS)).all(axis=1)
    if not rows[is_kept].any():
        raise InputError(
            f"Every stratum of {strata.by} has lost all outcomes of an arm.",
            'If a blank means that nothing happened, give missing_outcome="zero".',
            "If a blank means that nothing happened, give --missing-outcome zero.",
        )
    _tell_set_aside(strata, rows.sum(axis=1) * ~is_kept, "has lost all outcomes of an arm")
    return is_kept


def _tell_set_aside(strata: Strata, rows: Array, reason: str) -> None:
    if names := [strata.names[code] for code in np.flatnonzero(rows)]:
        warn(
            f"Set aside {rows.sum():,.0f} row(s) whose stratum of {strata.by} {reason}: "
            f"{listed(names, 5)}. The result holds for the other strata."
        )


def count_units(trial: Trial, strata: Strata) -> Array:
    """The rows that carry weight or, where groups lie within strata, those: (strata, arms)."""
    count = 1.0 * (trial.weight > 0)
    if trial.groups is not None and _hold_whole_groups(strata, trial.groups):
        count = count / look_up(np.bincount(trial.groups, count).clip(1), trial.groups)
    return strata.table(trial.arm, len(trial.arms), count)


def _are_even(chances: Array, weight: Array, strata: Strata) -> bool:
    """Whether all rows of a stratum have the same chances."""
    totals = strata.totals(weight).clip(TINY)
    for arm in range(chances.shape[1]):
        mean = look_up(strata.totals(weight * chances[:, arm]) / totals, strata.codes)
        if (np.abs(chances[:, arm] - mean) * (weight > 0)).max() > 1e-9:
            return False
    return True


def _hold_whole_groups(strata: Strata, groups: Array) -> bool:
    mean = np.bincount(groups, strata.codes) / np.bincount(groups).clip(1)
    return bool((look_up(mean, groups) == strata.codes).all())


def _with_small_as_clusters(trial: Trial, strata: Strata) -> tuple[Trial, Strata]:
    """A small stratum's level cancels in the sum of its rows' errors, as in a paired t-test."""
    units, sizes = count_units(trial, strata), strata.totals(trial.weight)
    is_small = (units.sum(axis=1) < _FEWEST_UNITS - 0.5) & (sizes > 0)
    if is_small.sum() < _FEWEST_UNITS:  # so few clusters are worse, where rows can show the noise
        is_small &= units.min(axis=1) < 1.5
    if sizes[is_small].sum() < _NEGLIGIBLE_SHARE * sizes.sum():
        return trial, strata
    is_small |= sizes == 0
    strata, groups = replace(strata, is_small=is_small), trial.groups
    if groups is not None and not _hold_whole_groups(strata, groups):
        return trial, strata
    if groups is None and isinstance(trial.arm, Blocked):
        groups = draw_for_rows(_random_group, trial.arm, generator(0))
    others = len(is_small) + (np.arange(len(trial)) if groups is None else groups)
    clusters = np.where(look_up(is_small, strata.codes), strata.codes, others)
    return replace(trial, groups=clusters), strata


def _random_group(random: np.random.Generator, count: int) -> Array:
    """Rows merged at random are independent too, and few enough to sum by."""
    return random.integers(N_HASHED_GROUPS, size=count)


def _side_by_side(design: Design, category: Design) -> Design:
    first, last = design.layout, category.layout
    position = int(first.source.max(initial=-1)) + 1
    last = replace(last, source=last.source + position, family=(last.family > 0) * (1 + position))
    names = ("centre", "scale", "spread", "source", "role", "family")
    parts: Any = {name: np.append(getattr(first, name), getattr(last, name)) for name in names}
    n_exact = first.n_exact + last.n_exact * (first.n_exact == design.width)
    marks = category.sparse if design.sparse is None else _joined(design.sparse, category.sparse)
    return Design(design.dense, marks, replace(first, **parts, n_exact=n_exact), None, design.real)


@rowwise
def _joined(first: Any, second: Any) -> Any:
    return sparse.hstack([first, second], format="csr")
