"""The share of positives and its range, by whatever AutoPU has to stand on."""

from __future__ import annotations

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.labelled import Labelled
from halfseen._causal.score import Score
from halfseen._engines.linear.penalty import design_effect
from halfseen._engines.objectives import hidden_probability, loss_at, sigmoid
from halfseen._parallel.blocks import constant_like
from halfseen.inference import Estimate, critical_value, cross_fitting_factor, from_std_error
from halfseen.pu.auto.blend import Blend
from halfseen.pu.auto.candidates import Candidates
from halfseen.pu.likelihood import LEVEL, bounded_prior, plausible_priors

# A candidate within so much log-likelihood of the best is not ruled out by the held-out rows.
_AS_GOOD = 4.0
# Nor is one that lacks only this share of what the best explains: a rough form, not a wrong split.
_ROUGHNESS = 0.02
# For the range, the class's logit may bend a little, and the level go nearly anywhere.
_BEND_PENALTY, _LEVEL_PENALTY = 10.0, 0.1
_NARROW_RATIO = 1.5


def prior_of(maker: Candidates, blend: Blend) -> tuple[str, Estimate]:
    """The footing, and the prior."""
    rows = maker.rows
    if maker.prior is not None:
        return "prior", from_std_error(maker.prior, 0.0, LEVEL, len(rows))
    positive = sigmoid(blend.held_out[0])
    if maker.known is not None:
        return "propensity", rows.counted_prior(positive)
    if rows.audit is not None:
        return "audit", _audited_prior(
            rows, hidden_probability(positive, sigmoid(blend.held_out[1]), rows.labelled)
        )
    return "form", _prior_by_form(maker, blend)


def is_narrow(prior: Estimate) -> bool:
    return prior.high <= _NARROW_RATIO * prior.low


def _audited_prior(rows: Labelled, hidden: Array) -> Estimate:
    """The model's count, corrected by its errors on the audited rows; its form does not matter."""
    assert rows.audit is not None
    share, is_audited = rows.weight / rows.weight.sum(), ~np.isnan(rows.audit)
    unlabelled = share * (1 - rows.labelled)
    stands_for = is_audited * unlabelled.sum() / (share @ is_audited)
    error = np.nan_to_num(rows.audit - hidden)
    bias = (share * stands_for) @ error / unlabelled.sum()
    b = hidden + bias * (1 - rows.labelled) + stands_for * (error - bias)
    # One more surprise's worth, or an audit that happened to meet none would seem certain.
    unseen = float(np.square(share * stands_for).sum() / is_audited.sum())
    prior = Score(b, share, rows.units, is_audited.sum(), extra_variance=unseen).estimate(LEVEL)
    return prior.clipped(float(share @ rows.labelled), 1)


def _prior_by_form(maker: Candidates, blend: Blend) -> Estimate:
    """The range spans the levels that fit held-out rows, and every candidate that does."""
    rows, (problem, fit) = (
        maker.rows,
        maker.levels.small_model(blend.held_out, _BEND_PENALTY, _LEVEL_PENALTY),
    )
    noise = maker.objective.weight_noise()
    if rows.groups is not None:
        noise *= design_effect(problem, fit.parameters, rows.groups)
    best = min(candidate.loss for candidate in blend.candidates)
    levels = [constant_like(rows.labelled, level) for level in maker.objective.intercepts()]
    constant = loss_at(maker.objective, levels)
    allowed = best + noise * _AS_GOOD + _ROUGHNESS * max(constant - best, 0)
    priors = [c.prior for c in blend.candidates if c.loss <= allowed]
    prior = max(map(maker.mean, (blend.models[0].predict(maker.design), rows.labelled)))
    priors += [prior, *plausible_priors(problem, fit, cross_fitting_factor() * noise)]
    labelled = rows.mean(rows.labelled, LEVEL)
    reach = critical_value(LEVEL) * labelled.std_error * prior / labelled.estimate
    below, above = (np.hypot(end(priors) - prior, reach) for end in (min, max))
    return bounded_prior(prior, prior - below, prior + above, rows)
