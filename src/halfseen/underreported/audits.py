"""Audits: the true outcome, checked on a random sample of each arm's unrecorded rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_share
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._causal.scenarios import SCENARIO_LEVEL
from halfseen._causal.study import StudyOptions, read_study
from halfseen._causal.trial import Trial
from halfseen.errors import InputError
from halfseen.inference import critical_value, effective_size
from halfseen.typing import Label, VectorLike
from halfseen.underreported.footing import FEWEST_AUDITS, read_records

# With fewer finds than this, or fewer blanks, an audit's own spread is too small a guide.
_FEW_FINDS = 20


def audited_outcome(trial: Trial, audit: Array, guess: Array) -> tuple[Array, list[list[Array]]]:
    """A pseudo-outcome for the true outcome, and the scenarios that small audits leave.

    Each unrecorded row gets its ``guess``, and the audited ones add the guess's error for all
    the rows that they stand for. A poor guess adds noise but no bias, and the audit's own error
    is in the spread of the result.
    """
    outcome, shifts = trial.outcome.copy(), []
    for arm in range(len(trial.arms)):
        unrecorded = (trial.arm == arm) & (trial.outcome == 0)
        rows = np.flatnonzero(unrecorded & ~np.isnan(audit))
        if not (checked := trial.share[rows]).any():
            continue
        coverage = checked.sum() / trial.share[unrecorded].sum()
        error = audit[rows] - guess[rows]
        bias = np.average(error, weights=checked)
        outcome[unrecorded] = guess[unrecorded] + bias
        outcome[rows] += (error - bias) / coverage
        size, found = effective_size(checked), float(np.average(audit[rows], weights=checked))
        if size * min(found, 1 - found) < _FEW_FINDS and coverage < 1 - 1e-9:
            shifts.append((unrecorded, _beyond_wald(found, size) * np.sqrt(1 - coverage)))
    return outcome, [[outcome + rows * shift for shift in ends] for rows, ends in shifts]


@documented(TRIAL)
def rows_to_audit(
    y: VectorLike,
    treatment: VectorLike,
    margin: float,
    *,
    recording_rate: float | None = None,
    level: float = 0.95,
    control: Label | None = None,
    pos_label: Label | None = None,
) -> dict[Any, int]:
    """Size a validation study: how many unrecorded rows to audit, for an ATE of this precision.

    The plan is for independent, equally weighted rows and no features, which can only help.

    Parameters
    ----------
    y
        Each row's recorded outcome.
    margin
        The wanted half-width of the interval; 0.02 is two percentage points.
    recording_rate
        A guess at the lowest recording rate of any arm. By default the plan holds whatever the
        rates are.

    Returns
    -------
    dict
        For each arm, the number of rows to draw at random from its unrecorded ones.

    Examples
    --------
    >>> from halfseen import datasets, underreported
    >>> records = datasets.make_underreported(4000, 3)
    >>> underreported.rows_to_audit(records.s, records.treatment, margin=0.05)
    {0: 522, 1: 444}
    """
    require_share("margin", margin)
    if recording_rate is not None:
        require_share("recording_rate", recording_rate)
    read_records(y, pos_label)
    trial = read_study(y, treatment, StudyOptions(control=control, pos_label=pos_label)).trial
    return audit_plan(trial, margin, recording_rate, level)


def audit_plan(
    trial: Trial, margin: float, recording_rate: float | None = None, level: float = 0.95
) -> dict[Any, int]:
    """Neyman's allocation for each treated arm with the control, which gets the most it needs."""
    sizes = np.bincount(trial.arm[trial.weight > 0])
    recorded = trial.arm_means()
    missing = np.maximum(1 - recorded, 1e-12)
    most = 1 if recording_rate is None else np.minimum(recorded / recording_rate, 1)
    # Each variance is taken at the possible true rate that makes it largest.
    true, hidden = np.clip(0.5, recorded, most), np.minimum((most - recorded) / missing, 0.5)
    sampling, spread = true * (1 - true) / sizes, missing * np.sqrt(hidden * (1 - hidden))
    pool, plan = np.round(sizes * missing), np.zeros(len(sizes))
    for arm in trial.treated_arms:
        pair = [0, arm]
        room = (margin / critical_value(level)) ** 2 - sampling[pair].sum()
        if room <= 0:
            raise InputError(
                f"A margin of {margin:g} is out of reach: with every row audited it could still "
                f"be {critical_value(level) * np.sqrt(sampling[pair].sum()):.2g}.",
                "Ask for a wider margin, or enlarge the trial.",
            )
        plan[pair] = np.maximum(plan[pair], _allocate(spread[pair], pool[pair], room))
    counts = np.minimum(np.ceil(plan).clip(FEWEST_AUDITS), pool)
    return dict(zip(trial.arms, map(int, counts), strict=True))


def _allocate(spread: Array, pool: Array, room: float) -> Array:
    """The fewest audits m with sum(spread^2 (1/m - 1/pool)) within ``room``."""
    finite = spread**2 / np.maximum(pool, 1)
    counts = spread * spread.sum() / (room + finite.sum())
    if (is_full := counts > pool).any():  # that arm then leaves all the room to the other
        return np.where(is_full, pool, spread**2 / (room + finite))
    return counts


def _beyond_wald(found: float, size: float) -> Array:
    """What Wilson's interval for a share adds to the plain one, below and above."""
    z = critical_value(SCENARIO_LEVEL)
    plain = z**2 * found * (1 - found) / size
    centre = (found + z**2 / (2 * size)) / (1 + z**2 / size)
    half = np.sqrt(plain + z**4 / (4 * size**2)) / (1 + z**2 / size)
    sides = np.array([-1, 1])
    return sides * np.sqrt(np.maximum((centre + sides * half - found) ** 2 - plain, 0))
