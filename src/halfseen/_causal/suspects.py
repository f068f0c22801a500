"""Columns that go with the arm: whether their values do, and what they look like."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy import special

from halfseen._base.arrays import Array
from halfseen._base.folds import generator, spread_rows
from halfseen._causal.trial import Trial
from halfseen._data.tables.columns import Column
from halfseen._data.tables.reading import DATE
from halfseen._data.tables.text import holds_numbers, is_present

STRATUM, PERSON = "a wave or a site", "a person or a cluster"
STEPPED, PERIOD = "a cluster that changes arm over time", "a period"
# The chance that a truly randomised design is refused, over all columns and arms together.
FALSE_ALARM = 1e-4
# Standard deviations between the arms' means, below which a difference is not material.
MATERIAL = 0.05
# The same for a category's levels together, and the z-score that their summed squares must reach.
_MATERIAL_OVER_LEVELS, _Z_OVER_LEVELS = 0.2, 8.0
_FEWEST_CLUSTERS, _FEWEST_CLUSTERS_AN_ARM = 10, 4  # fewer could line up with the arms by chance
_MOST_WAVES = 12  # so few whole numbers are told from a count by their sizes alone
_MOST_ROWS_A_PERSON = 50  # on average; with more, a name such as user is not proof enough
_STRATUM_NAME = re.compile(
    r"(?i)(.*[\W_])?((school|strat|clinic|hospital|village)[a-z]*|(batch|block|cent(er|re)|city|"
    r"cohort|country|date|day|market|month|pair|period|phase|quarter|region|round|site|store|wave|"
    r"week|year)(id)?)([\W_](id|no|nr|num|number|code|name))?"
)
_TIME_NAME = re.compile(r"(?i)date|day|month|period|phase|quarter|round|wave|week|year")
# A stepped wedge shows in so many rows, and is sought among so many columns.
_WEDGE_ROWS, _WEDGE_COLUMNS = 20_000, 6
_LATER_NAME = re.compile(
    r"(?i)(.*[\W_])?(after|final|follow[\W_]?up|outcome|post|response|result|status|\d+[dwmy])"
    r"([\W_].*)?"
)
_PERSON_NAME = re.compile(
    r"(?i)id|(account|client|customer|hh|household|member|participant|patient|person|subject|user)"
    r"[\W_]?(id|no|nr|number|key)?"
)


@dataclass(frozen=True)
class Role:
    """The part in the design that the last of these columns seems to play."""

    kind: str
    names: list[str]

    @property
    def name(self) -> str:
        return self.names[-1]

    @property
    def option(self) -> str:
        return "strata" if self.kind == STRATUM else "groups"

    @property
    def typed(self) -> str:
        names = as_typed(self.names) if self.kind == STRATUM else shlex.quote(self.name)
        periods = f" {Role(STRATUM, self.names[:-1]).typed}" if self.kind == STEPPED else ""
        return f"--{self.option} {names}{periods}"


def design_role(kinds: Mapping[str, str | None], strata: list[str]) -> Role | None:
    """The likeliest cause among the suspects. Repeated people make other columns suspect too."""
    if STEPPED in (named := {kind: name for name, kind in kinds.items()}):
        return Role(STEPPED, [named[PERIOD], named[STEPPED]])
    names = sorted(kinds, key=lambda name: not is_named_like_design(name))
    for kind in (PERSON, STRATUM):
        if name := next((name for name in names if kinds[name] == kind), None):
            return Role(kind, [*(strata if kind == STRATUM else []), name])
    return None


def as_typed(names: Iterable[str]) -> str:
    """A list of columns, ready for a shell."""
    return shlex.quote(",".join(f'"{name}"' if "," in name else name for name in names))


def differ_over_levels(squares: Array, observed: Array, noise: Array, variance: Array) -> bool:
    """Whether many small levels decide the arm together, although none need stand out.

    Each has its squared gap between two arms, that gap's variance as ``observed`` and at most,
    and the ``variance`` of its own flag.
    """
    excess = ((squares - observed) / variance).sum()
    error = np.sqrt(2 * np.square(noise / variance).sum())
    return bool(excess > max(_MATERIAL_OVER_LEVELS**2, _Z_OVER_LEVELS * error))


def typical_share(trial: Trial, arm: int) -> Array:
    """The standard deviation of each row's signed share, over the draws of the arms."""
    scale = np.sqrt(1 / trial.chance(arm) + 1 / trial.chance(0))
    return trial.weight / trial.weight.sum() * scale


def levels_predict_arm(codes: Array, trial: Trial, n_tests: int = 1) -> bool:
    """The randomisation check for one category, given as codes from 0 of rows in memory."""
    share = np.bincount(codes, trial.unit_weight)
    variance = share * (1 - share)
    used, cells, owner = variance > 1e-12, None, codes
    if trial.groups is not None:
        pairs, cells = np.unique(trial.groups * len(share) + codes, return_inverse=True)
        owner = pairs % len(share)
    critical = special.ndtri(FALSE_ALARM / (2 * n_tests * len(share) * (len(trial.arms) - 1)))
    for arm in trial.treated_arms:
        signed = trial.signed_share(arm)
        observed = np.bincount(
            owner, np.square(signed if cells is None else np.bincount(cells, signed))
        )
        noise = np.maximum(observed, np.bincount(codes, typical_share(trial, arm) ** 2))[used]
        squares = np.square(np.bincount(codes, signed))[used]
        if (squares > np.maximum(critical**2 * noise, MATERIAL**2 * variance[used])).any():
            return True
        if differ_over_levels(squares, observed[used], noise, variance[used]):
            return True
    return False


def level_codes(column: Column) -> Array | None:
    """Codes from 0 for text, dates and whole numbers, with one for gaps; None for measurements."""
    values = np.where(is_present(column), column.values, -np.inf)
    if column.levels is None and (values != np.floor(values)).any():
        return None
    return np.unique(values, return_inverse=True)[1]


def is_named_like_design(name: str) -> bool:
    return bool(_STRATUM_NAME.fullmatch(name) or _PERSON_NAME.fullmatch(name))


def looks_like(column: Column, arm: Array) -> str | None:
    """PERSON for a column that marks repeated people; STRATUM for one that could be; or None."""
    if (codes := level_codes(column)) is None:
        return None
    is_number = holds_numbers(column) and column.reading.kind != DATE
    table = np.zeros((codes.max() + 1, arm.max() + 1))
    np.add.at(table, (codes, arm), 1)
    gaps = np.unique(codes[~is_present(column)])
    has_many_gaps, table = table[gaps].sum() > len(arm) / 4, np.delete(table, gaps, axis=0)
    if len(table) < 2 or has_many_gaps:
        return None
    if _marks_people(table, column.name, is_number):
        return PERSON
    sizes = table.sum(axis=1)
    if sizes[table.all(axis=1)].sum() < sizes.sum() / 3:
        return None
    if _STRATUM_NAME.fullmatch(column.name) or column.reading.kind == DATE:
        return STRATUM
    if len(table) < 3 or sizes.max() > sizes.sum() / 2 or _LATER_NAME.fullmatch(column.name):
        return None
    return STRATUM if not is_number or _are_codes(table) else None


def stepped_wedge(columns: Mapping[str, Column], arm: Array) -> Role | None:
    """Among columns that look like strata, a period and a cluster that together decide the arm.

    Within a cluster, the arms are then before and after. Only within a period can they be compared.
    """
    if len(columns) < 2:
        return None
    rows, found = spread_rows(len(arm), _WEDGE_ROWS), []
    ties = generator(0).random(len(rows))  # the file's own order must not pass for time
    names = sorted(columns, key=lambda name: not is_named_like_design(name))[:_WEDGE_COLUMNS]
    every = {name: level_codes(columns[name].take(rows)) for name in names}
    codes, arm = {name: each for name, each in every.items() if each is not None}, arm[rows]
    for period, cluster in permutations(codes, 2):
        order = np.lexsort((ties, codes[period], codes[cluster]))
        own = codes[cluster][order]
        changes = np.bincount(own[1:], (np.diff(own) == 0) & (np.diff(arm[order]) != 0))
        due, due_in_period = (_changes_by_chance(codes[name], arm) for name in (cluster, period))
        is_once = changes.max() == 1 and due > changes.sum() + _FEWEST_CLUSTERS
        is_stepped = is_once or changes.sum() < min(due, due_in_period) / 4
        if (
            is_stepped
            and len(changes) >= _FEWEST_CLUSTERS_AN_ARM
            and due_in_period > _FEWEST_CLUSTERS
        ):
            is_time = columns[period].reading.kind == DATE or _TIME_NAME.search(period)
            found.append((not is_time, changes.mean(), -len(changes), [period, cluster]))
    return Role(STEPPED, min(found)[-1]) if found else None


def _changes_by_chance(codes: Array, arm: Array) -> float:
    """How often the arm would change from row to row within these values, in a random order."""
    squares = sum(np.bincount(codes, arm == each) ** 2 for each in np.unique(arm))
    return float(len(arm) - (squares / np.bincount(codes)).sum())


def _marks_people(table: Array, name: str, is_number: bool) -> bool:
    """From the rows by value and arm: whether values repeat, and by their name or in one arm."""
    sizes, own = table.sum(axis=1), table.argmax(axis=1)
    repeats = sizes.sum() - len(sizes)
    if len(sizes) < _FEWEST_CLUSTERS or sizes.max() > sizes.sum() / 4 or repeats < sizes.sum() / 20:
        return False
    if _PERSON_NAME.fullmatch(name) and sizes.mean() <= _MOST_ROWS_A_PERSON:
        return True
    # A measurement that the treatment moves far enough has one arm to each value too.
    if (
        is_number
        and np.count_nonzero(np.diff(own)) < len(table.T)
        and not is_named_like_design(name)
    ):
        return False
    by_chance = repeats * (1 - table.sum(axis=0).max() / sizes.sum())
    return bool(
        by_chance >= 2 * _FEWEST_CLUSTERS
        and (sizes - table.max(axis=1)).sum() <= by_chance / 50
        and np.bincount(own, minlength=len(table.T)).min() >= _FEWEST_CLUSTERS_AN_ARM
    )


def _are_codes(table: Array) -> bool:
    """A count thins out towards its end, and neighbouring ages have like shares of the arms."""
    sizes = table.sum(axis=1)
    if len(table) <= _MOST_WAVES:
        return bool(sizes.min() >= sizes.max() / 10)
    excess = (table[:, 0] - sizes * table[:, 0].sum() / sizes.sum()) / np.sqrt(sizes)
    return bool(excess[1:] @ excess[:-1] < excess @ excess / 4)
