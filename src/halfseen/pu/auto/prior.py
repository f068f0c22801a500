"""The share of positives and the number of hidden ones, by whatever AutoPU has to stand on."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._causal.labelled import Labelled
from halfseen._causal.score import Score
from halfseen._causal.units import Units
from halfseen._engines.objectives import hidden_probability
from halfseen.errors import InputError, warn
from halfseen.inference import Estimate, critical_value, from_std_error
from halfseen.pu.auto.anchors import Anchors
from halfseen.pu.auto.checks import may_be_audited
from halfseen.pu.auto.fitted import Fitted
from halfseen.pu.auto.posterior import Fit
from halfseen.pu.likelihood import LEVEL, bounded_prior
from halfseen.pu.profile import priors_within

# The range holds the priors of the splits within so much log-likelihood of the best. That is more
# than a 95% interval's 1.92, since the candidates are estimates too.
_AS_GOOD = 3.0
# However many the labels, the small model's form leaves the prior in doubt by this share of it.
_MISFIT = 0.05
# So many purities are tried, which fixes the least to 1%. No reviewed row counts as less likely
# than the second figure, or one wrong entry would settle it.
_PURITIES, _SURPRISE = 100, 0.01
# One number misleads about a range whose top is more than this many times its bottom.
_NARROW_RATIO = 1.5
# Two anchors disagree where they lie this many standard errors apart.
_APART = 3.5
_SOURCES = {
    "audit": "the audit",
    "propensity": "the known propensities",
    "prior": "the given prior",
}


def prior_of(fitted: Fitted, rows: Labelled, anchors: Anchors) -> tuple[str, Estimate]:
    """What the prior rests on, and the prior. Of several anchors, the most precise counts."""
    value = max(fitted.prior, float(np.average(rows.labelled, weights=rows.weight)))
    found: dict[str, Estimate] = {}
    if rows.audit_chance is not None:
        found["audit"] = _audited_prior(rows, _hidden(fitted, rows))
    if not np.isnan(rows.propensity).all():
        found["propensity"] = rows.counted_prior(fitted.held_out[0])
    if anchors.prior is None and not found:
        footing = "form" if rows.audit is None else "review"
        return footing, _prior_by_form(fitted, value, rows, anchors)
    _require_agreement(found, anchors.prior)
    footing = min(found, key=lambda name: found[name].std_error, default="prior")
    if anchors.prior is None:
        return footing, found[footing]
    low, high = anchors.prior
    if found and low < high and not low <= (other := found[footing]).estimate <= high:
        value = other.estimate
        warn(
            f"By {_SOURCES[footing]} the share of positives is {other.estimate:.3g} "
            f"({other.low:.3g} to {other.high:.3g}), which is outside the given prior. The given "
            "prior is used; leave it out if it is only a guess."
        )
    elif found and found[footing].high - found[footing].low < high - low:
        return footing, found[footing].clipped(low, high)
    value = min(max(value, low), high)
    exact = from_std_error(value, (high - low) / (2 * critical_value(LEVEL)), LEVEL, len(rows))
    return "prior", replace(exact, low=low, high=high)


def is_narrow(prior: Estimate) -> bool:
    return prior.high <= _NARROW_RATIO * prior.low


def hidden_count(fitted: Fitted, rows: Labelled, footing: str, prior: Estimate) -> Estimate:
    """The positives among these unlabelled rows. Those that were checked count as what they are."""
    is_open = (
        rows.labelled == 0 if rows.audit is None else (rows.labelled == 0) & np.isnan(rows.audit)
    )
    known = np.zeros_like(rows.labelled) if rows.audit is None else np.nan_to_num(rows.audit)
    n_found, n_open = float(known.sum()), int(np.count_nonzero(is_open))
    if footing == "audit":
        return _audited_count(rows, _hidden(fitted, rows), is_open).plus(n_found)
    # Weights give shares of the population, and the count is of the rows in the table.
    some, count = fitted.rows, np.ones(len(fitted.rows)) / fitted.sample.chance
    positive, chance = fitted.sampled_chances
    hidden = hidden_probability(positive, chance, some.labelled) * (1 - some.labelled)
    hidden = (hidden if some.audit is None else hidden * np.isnan(some.audit)) + TINY
    scale = len(rows) * np.average(hidden, weights=count) / np.average(hidden, weights=some.weight)
    certain = np.average(rows.labelled + known, weights=rows.weight)
    return prior.plus(-certain).times(scale).clipped(0, n_open).plus(n_found)


def _hidden(fitted: Fitted, rows: Labelled) -> Array:
    return hidden_probability(fitted.held_out[0], fitted.held_out[1], rows.labelled)


def _require_agreement(found: dict[str, Estimate], given: tuple[float, float] | None) -> None:
    ranges = {
        name: (
            min(each.low, each.estimate - _APART * each.std_error),
            max(each.high, each.estimate + _APART * each.std_error),
        )
        for name, each in found.items()
    } | ({"prior": given} if given else {})
    high, low = max(ranges, key=lambda n: ranges[n][0]), min(ranges, key=lambda n: ranges[n][1])
    if ranges[high][0] > ranges[low][1]:
        raise InputError(
            f"The anchors disagree: the share of positives is at most {ranges[low][1]:.3g} by "
            f"{_SOURCES[low]}, and at least {ranges[high][0]:.3g} by {_SOURCES[high]}.",
            "Check both, and give only the one that you trust most.",
        )


def _stands_for(rows: Labelled, weight: Array) -> tuple[Array, Array]:
    """The rows that the audit drew from, and how many of those each audited row stands for."""
    assert rows.audit_chance is not None
    pool, inverse = may_be_audited(rows, rows.audit_chance), np.nan_to_num(1 / rows.audit_chance)
    return pool, inverse * (weight @ pool) / (weight @ inverse)


def _audited_prior(rows: Labelled, hidden: Array) -> Estimate:
    """The model's count, corrected by its errors on the audited rows; its form does not matter."""
    assert rows.audit is not None
    share, error = rows.weight / rows.weight.sum(), np.nan_to_num(rows.audit - hidden)
    pool, stands_for = _stands_for(rows, share)
    bias = (share * stands_for) @ error / (share @ pool)
    b = hidden + np.where(pool, bias + stands_for * (error - bias), error)
    # One more surprise's worth, or an audit that happened to meet none would seem certain.
    n_audited = int(np.count_nonzero(stands_for))
    unseen = float(np.square(share * stands_for).sum() / n_audited)
    prior = Score(b, share, rows.units, n_audited, extra_variance=unseen).estimate(LEVEL)
    return prior.clipped(float(share @ (rows.labelled + np.nan_to_num(rows.audit))), 1)


def _audited_count(rows: Labelled, hidden: Array, is_open: Array) -> Estimate:
    """The positives among the rows still open, which only the draw of the audit leaves in doubt."""
    assert rows.audit is not None
    stands_for = _stands_for(rows, np.ones_like(hidden))[1]
    others, n_audited = (stands_for - 1).clip(0), int(np.count_nonzero(stands_for))
    if (n_open := int(np.count_nonzero(is_open))) == 0:
        return from_std_error(0.0, 0.0, LEVEL, n_audited)
    error = np.nan_to_num(rows.audit - hidden)
    size, bias = np.sqrt(stands_for * others), others @ error / others.sum()
    variance, freedom = Units(size / size.sum(), rows.groups).spread(size * (error - bias))
    variance += size @ size / n_audited
    value = float(hidden @ is_open + bias * n_open)
    freedom = min(freedom, max(n_audited - 1, 1))
    return from_std_error(value, variance**0.5, LEVEL, n_audited, freedom).clipped(0, n_open)


def _prior_by_form(fitted: Fitted, value: float, rows: Labelled, anchors: Anchors) -> Estimate:
    """By the profile likelihood over the splits. Increasing labelling leaves no upper bound."""
    least = min(fit.loss for fit in fitted.fits)
    found = _priors_as_good(fitted.fits, least)
    low, high = min(found), max(found)
    if not (anchors.is_increasing or anchors.is_form_trusted):
        # Until the rate of labels levels off, it may be the propensity that rises with the score.
        rising = fitted.small.rising_fits()
        high = max([high, *_priors_as_good(rising, min([least, *(fit.loss for fit in rising)]))])
    below, above = np.hypot([max(value - low, 0), max(high - value, 0)], _MISFIT * value)
    low, high = value - below, 1.0 if anchors.is_increasing else value + above
    if not anchors.is_form_trusted:
        # Labels level off at any purity, and only the form says that it is 1. Where the classes
        # overlap, the clearest rows may be no purer than the labelled ones are on average.
        some = fitted.rows
        purity = np.average(fitted.sampled_chances[0], weights=some.weight * some.labelled)
        low *= _least_purity(fitted, purity)
    return bounded_prior(value, low, high, rows)


def _least_purity(fitted: Fitted, lowest: float) -> float:
    """The least factor of f, from ``lowest`` up and with f e fixed, that reviewed rows allow."""
    if (truth := fitted.rows.audit) is None or not (is_seen := ~np.isnan(truth)).any():
        return lowest
    positive, chance = fitted.sampled_chances[:, is_seen]
    factors, weight = np.linspace(lowest, 1, _PURITIES), fitted.rows.weight[is_seen]
    hidden = positive * (factors[:, None] - chance) / (1 - positive * chance).clip(_SURPRISE)
    likely = np.where(truth[is_seen] == 1, hidden, 1 - hidden).clip(_SURPRISE)
    # Unequal weights are worth their effective number of rows.
    fits = np.log(likely) @ weight * weight.sum() / (weight @ weight or 1)
    return float(factors[fits >= fits.max() - _AS_GOOD].min())


def _priors_as_good(fits: list[Fit], least: float) -> list[float]:
    """Between the levels of each variation, and by the error of the prior at each level."""
    found: list[float] = []
    for _, own in groupby(fits, lambda fit: fit.variation):
        priors, errors, excess = np.array([(f.prior, f.error, f.loss - least) for f in own]).T
        reach, is_in = errors * np.sqrt(2 * (_AS_GOOD - excess).clip(0)), excess < _AS_GOOD
        found += [*priors_within(priors, excess, _AS_GOOD)]
        found += [*(priors - reach)[is_in], *(priors + reach)[is_in]]
    return found
