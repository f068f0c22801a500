"""Whether a treatment makes the competing events worse."""

from __future__ import annotations

from dataclasses import dataclass, replace

from halfseen._base.arrays import Array
from halfseen._causal.study import Study
from halfseen.analysis.evidence import within_overlap
from halfseen.analysis.supplement import Basis
from halfseen.effects.average import effect_of
from halfseen.inference import Estimate
from halfseen.metrics.curves import top_effect
from halfseen.metrics.ranking import rank_arms
from halfseen.survival import Censored
from halfseen.survival.censored import CompetingTrial
from halfseen.survival.curves import curves_of, rise_from_exposure
from halfseen.survival.endings import CENSORED, EVENT


@dataclass(frozen=True)
class CompetingEffect:
    """One arm's effects, in the outcome's unit.

    Attributes
    ----------
    effect : on the competing events
    either : on those and the event together; None unless both are bad
    from_exposure : the part of ``effect`` that comes from more people staying at risk
    top : ``effect`` among the best-ranked
    concern : "worse", "displaced", "worse in the top" or None; see :func:`_concern`
    """

    effect: Estimate
    either: Estimate | None
    from_exposure: float
    top: Estimate
    concern: str | None


def competing_effects(
    basis: Basis, y: Censored, counted: Array, is_good: bool
) -> dict[str, CompetingEffect]:
    """By treated arm, for the competing events of the ``counted`` rows."""
    study, evidence, endings = basis.study, basis.evidence, y.endings()
    others = (endings.kind != CENSORED) & ~counted
    other = Censored(endings.time, counted, y.horizon, y.measure, competing_event=others)
    if isinstance(study.trial, CompetingTrial) and (endings.kind[others] == EVENT).all():
        outcome = study.trial.competing
    else:  # only some of the competing events count
        design, strata = study.design, study.strata
        known = design if strata is None else strata.beside(design, study.trial.weight)
        outcome = other.filled_in(study.for_everyone(), known)[0].outcome
    rival = study.with_outcome(replace(study.trial, outcome=outcome, scenarios=None))
    curves = list(curves_of(other, study.trial).values())
    are_both_bad = evidence.goal.sign < 0 and not is_good
    ranking, found = rank_arms(*within_overlap(rival, basis.benefit)), {}
    for code, (name, benefit) in enumerate(evidence.benefits.items(), start=1):
        effect = effect_of(rival.trial, code, rival.expected, estimand=evidence.estimand)
        either = _on_either(study, rival, code, evidence.estimand) if are_both_bad else None
        exposure = max(rise_from_exposure(curves[0], curves[code], y.measure == "time_lost"), 0.0)
        top = top_effect(ranking(code), evidence.top_share)
        own = CompetingEffect(effect, either, exposure, top, None)
        gains = benefit, evidence.arms[name].top
        found[name] = own if is_good else replace(own, concern=_concern(own, *gains))
    return found


def _on_either(study: Study, rival: Study, arm: int, estimand: str) -> Estimate:
    trial = replace(rival.trial, outcome=study.trial.outcome + rival.trial.outcome)
    own, other = study.expected, rival.expected
    expected = None if own is None or other is None else own + other
    return effect_of(trial, arm, expected, estimand=estimand)


def _concern(found: CompetingEffect, benefit: Estimate, top_benefit: Estimate) -> str | None:
    """Why a fall in the event cannot be taken for a gain.

    The competing events clearly rise, by more than longer exposure explains; or their rise, clear
    or not, is large enough to account for the gain; or that happens where the scores point.
    """
    effect, either = found.effect, found.either
    if effect.low > found.from_exposure:
        return "worse"
    rise = effect.estimate - found.from_exposure
    if either is not None and either.high >= 0 and 0 < benefit.low <= rise:
        return "displaced"
    if found.top.is_positive and (either is None or found.top.estimate >= top_benefit.low):
        return "worse in the top"
    return None
