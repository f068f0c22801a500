"""Unlabelled rows whose true class was checked: in a random audit, or in any order."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._causal.labelled import Labelled, read_audit
from halfseen._data.tables.vectors import read_probabilities
from halfseen._parallel.blocks import aligned
from halfseen.errors import InputError, row_name
from halfseen.inference import cluster_inflation

# An audit is taken not to be random beyond this many standard errors: once in 2,000 by chance.
_NOT_RANDOM = 3.5
# Chances of an audit are often rounded, so they may miss the rows' number by this share as well.
_ROUNDING = 0.1
# So many positives and no negative suggest that the negatives were left empty.
_ALL_POSITIVE = 20


def with_checks(rows: Labelled, audited: Any, audit_probability: Any, reviewed: Any) -> Labelled:
    """The rows with both kinds of check. One that is audited and reviewed counts as audited."""
    if audited is None and audit_probability is not None:
        raise InputError(
            "There are chances of an audit, but no audit.",
            "Give the audited rows' true classes too, or leave the chances out.",
        )
    given = {"audited": audited, "reviewed": reviewed}
    found = [
        read_audit(each, rows.labelled, rows.classes[1], name)
        for name, each in given.items()
        if each is not None
    ]
    if not found:
        return rows
    if (differs := found[0] == 1 - found[-1]).any():
        raise InputError(
            f"The audit and the review disagree on {differs.sum():,} row(s), first in "
            f"{row_name(int(differs.argmax()))}.",
            "Give each row its one true class.",
        )
    if not rows.weight[~np.isnan(found[0])].any():
        name = "reviewed" if audited is None else "audited"
        raise InputError(f"Every {name} row has a weight of zero.", "Correct the weights.")
    rows = replace(rows, audit=np.where(np.isnan(found[0]), found[-1], found[0]))
    if audited is None:
        return rows
    if (count := np.count_nonzero(found[0] == 1)) >= _ALL_POSITIVE and not (found[0] == 0).any():
        raise InputError(
            f"All {count:,} audited rows are positive, as a random sample would hardly be.",
            "Write 0 for each audited row that was found negative. If they are the top of a list, "
            "give them as reviewed.",
        )
    return replace(rows, audit_chance=_chances(rows, ~np.isnan(found[0]), audit_probability))


def _chances(rows: Labelled, is_audited: Array, given: Any) -> Array:
    if given is None:
        return np.where(is_audited, 1.0, np.nan)
    chance = read_probabilities(given, len(rows), "audit_probability", allow_missing=True)
    chance = aligned(chance, rows.labelled)
    if (is_lacking := is_audited & ~(chance > 0)).any():
        raise InputError(
            f"{is_lacking.sum():,} audited row(s) have no chance of an audit above 0, first in "
            f"{row_name(int(is_lacking.argmax()))}.",
            "Give each audited row the chance with which it was drawn, and give rows that were not "
            "drawn at random as reviewed.",
        )
    chance = np.where(is_audited, chance, np.nan)
    stands_for = np.nan_to_num(1 / chance)
    total, error = stands_for.sum(), np.sqrt(stands_for @ (stands_for - is_audited))
    least, most = np.count_nonzero(may_be_audited(rows, chance)), (1 - rows.labelled).sum()
    if abs(total - min(max(total, least), most)) > _NOT_RANDOM * error + _ROUNDING * least:
        raise InputError(
            f"By their chances the audited rows stand for {total:,.0f} rows, "
            f"but {least:,} unlabelled rows could have been drawn.",
            "Give the chance with which each was drawn, from a draw that could reach all of those. "
            "If this is a later round's sheet, keep the earlier rounds' rows in it.",
        )
    return chance


def may_be_audited(rows: Labelled, audit_chance: Array) -> Array:
    """The unlabelled rows, less those that were only reviewed."""
    assert rows.audit is not None
    return (rows.labelled == 0) & (np.isnan(rows.audit) | ~np.isnan(audit_chance))


def looks_random(rows: Labelled, sampled_with: Array | float, score: Array) -> bool:
    """Whether the audited rows' scores are like those of the rows that they stand for.

    The rows are in memory, each there with the chance ``sampled_with``. The audit may have been
    drawn before the review or after it, so either pool of rows will do.
    """
    assert rows.audit_chance is not None
    audited, count = np.flatnonzero(~np.isnan(rows.audit_chance)), np.ones(len(rows)) / sampled_with
    share = count[audited] / rows.audit_chance[audited]
    share, order, gaps = share / max(share.sum(), TINY), np.unique_inverse(score)[1], []
    groups = None if rows.groups is None else rows.groups[audited]
    for pool in (rows.labelled == 0, may_be_audited(rows, rows.audit_chance)):
        tied = np.bincount(order, count * pool) / (count @ pool)
        rank = (tied.cumsum() - tied / 2)[order] - 0.5
        variance = np.average(np.square(rank), weights=count * pool) * (share @ share)
        variance *= cluster_inflation(share * rank[audited], groups)
        gaps.append(abs(share @ rank[audited]) / np.sqrt(variance + 1e-12))
    return bool(min(gaps) < _NOT_RANDOM)
