"""Whether follow-up reaches the horizon, in each arm and each stratum."""

from __future__ import annotations

from decimal import ROUND_DOWN, Context

import numpy as np

from halfseen._causal.overlap import SHARE_TO_REFUSE
from halfseen._causal.reach import Reach
from halfseen._causal.strata import Strata
from halfseen._causal.suspects import FALSE_ALARM
from halfseen._causal.trial import Trial
from halfseen.errors import InputError, listed
from halfseen.survival.endings import EVENT, Endings

FEW_FOLLOWED = 10  # with fewer at the horizon, an interval may be too narrow


def require_within_follow_up(endings: Endings, horizon: float, trial: Trial) -> None:
    time = endings.time
    arms = [(trial.arm == arm) & (trial.weight > 0) for arm in range(len(trial.sizes))]
    longest = [float(time[inside].max()) for inside in arms]
    if horizon > min(longest):
        raise InputError(
            f"The horizon, {horizon:g}, is past the end of follow-up: no one in the arm "
            f"{trial.arms[int(np.argmin(longest))]!r} was followed beyond {min(longest):g}.",
            "Choose an earlier horizon, in the same unit as the time.",
        )
    if len(ends := time[endings.kind == EVENT]) and ends.min() > horizon:
        raise InputError(
            f"No event comes by the horizon, {horizon:g}: they run from {ends.min():g} to "
            f"{ends.max():g}.",
            "Give the horizon in the unit of the times.",
        )


def require_strata_followed(endings: Endings, horizon: float, trial: Trial, strata: Strata) -> None:
    if not (short := _short_strata(endings, horizon, trial, strata)):
        return
    earlier, left = horizon, short
    while left:
        earlier = float(Context(3, ROUND_DOWN).create_decimal(repr(min(left.values()))))
        left = _short_strata(endings, earlier, trial, strata)
    raise InputError(
        f"The horizon, {horizon:g}, is past the end of follow-up in an arm of these strata of "
        f"{strata.by}: {listed([strata.names[code] for code in short], 5)}.",
        f"Choose a horizon of {earlier:g} or less, or leave out the rows of those strata.",
    )


def _short_strata(
    endings: Endings, horizon: float, trial: Trial, strata: Strata
) -> dict[int, float]:
    """Those that fall short, if they matter, each with a time to which a few rows were followed."""
    reach = Reach(endings.time, endings.left_before(horizon), horizon)
    is_used, n_arms = trial.weight > 0, len(trial.arms)
    left, followed = (
        strata.table(trial.arm, n_arms, 1.0 * (is_used & each))
        for each in (reach.left, reach.time >= horizon)
    )
    # In a small stratum all may leave by chance, and the others then stand for them.
    by_chance = (left.sum(axis=0) / (left + followed).sum(axis=0).clip(1)) ** left
    short: dict[int, float] = {}
    for code, arm in np.argwhere((followed == 0) & (by_chance < FALSE_ALARM)).tolist():
        own = reach.take(is_used & (strata.codes == code) & (trial.arm == arm))
        if own.falls_short:
            last = np.sort(own.time)[-min(FEW_FOLLOWED, (len(own.time) + 1) // 2)]
            short[code] = min(float(last), short.get(code, horizon))
    share = strata.totals(trial.unit_weight)[list(short)].sum()
    return short if share > SHARE_TO_REFUSE else {}
