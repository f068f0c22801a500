"""The policies that may be advised: one arm for all whom it does not harm, or each one's best."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from halfseen._base.arrays import Array
from halfseen.analysis.appraisal import Appraisal
from halfseen.analysis.harms import HarmFinder, Marked
from halfseen.analysis.subgroups import Subgroups
from halfseen.analysis.winner import Winner
from halfseen.inference import Estimate
from halfseen.policy.terms import ORDER_ONLY, flattened
from halfseen.policy.valuation import PolicyValue, Totals, caps_for, chosen_arms

# The control's part of a gain's variance is kept below this, where its integral stays accurate.
_MOST_SHARED = 0.95


@dataclass(frozen=True)
class Policy:
    """Each row's arm as a code; and, as chances, the same policy as held-out rows measure it."""

    choice: str
    arms: Array
    chances: list[Array]
    gain: Estimate

    @property
    def is_learned(self) -> bool:
        return self.choice != "everyone"


@dataclass(frozen=True)
class Policies:
    """``arms`` are those that may be advised, and ``plain`` already bars the others.

    ``is_stale`` says that the scores failed on later rows, so that no one is chosen by them.
    """

    plain: Appraisal
    arms: list[str]
    marked: list[Marked]
    is_stale: bool

    @classmethod
    def of(
        cls,
        plain: Appraisal,
        arms: list[str],
        finder: HarmFinder,
        subgroups: Subgroups | None,
        is_stale: bool,
    ) -> Policies:
        """A found group yields to scores that rank, and that gain a standard error within it."""
        named = [] if subgroups is None else finder.named(subgroups)
        own = cls(plain, arms, [each for each in named if each.harm.arm in arms], is_stale)
        verdicts = {arm: plain.evidence.arms[arm].verdict for arm in arms}
        has_named = {each.harm.arm for each in own.marked}
        for arm in (arm for arm in arms if verdicts[arm].varies):
            found, ranks = finder.found(arm), verdicts[arm].ranks and not is_stale
            if found is not None and not (arm in has_named and own._spares_most_of(found)):
                stricter = replace(own, marked=[*own.marked, found])
                loss = plain.lead(own._scored[1], stricter._scored[1], True)
                yields = ranks and loss.estimate > loss.std_error
                own = own if yields else stricter
            has_group = any(each.harm.arm == arm for each in own.marked)
            if ranks and not has_group and (predicted := finder.predicted(arm)):
                own = replace(own, marked=[*own.marked, predicted])
        return own

    @cached_property
    def barred(self) -> list[Array]:
        """For each treated arm, the rows that must not get it."""
        return self._joined([each.rows for each in self.marked])

    @cached_property
    def targeted(self) -> PolicyValue:
        return self.plain.value_of(self._scored[1], is_learned=True)

    @cached_property
    def winner(self) -> Winner:
        """Among all the arms where none may be advised, since the summary still names one."""
        gains = {arm: self._gain(arm) for arm in self.arms} or self.plain.everyone
        sizes = self.plain.study.trial.units.sizes
        own = sizes[[self.plain.names.index(arm) for arm in gains]]
        return Winner.of(gains, (own / (own + sizes[0])).clip(max=_MOST_SHARED))

    @cached_property
    def ties(self) -> list[str]:
        """The arms that the winner does not clearly beat."""
        best = self.winner.arm
        return [
            arm
            for arm in self.arms
            if arm != best and not self._lead(self._chances(best), arm, False).is_positive
        ]

    @property
    def is_capped(self) -> bool:
        return self.plain.allowed_share[self.winner.arm] < 1

    @cached_property
    def simple(self) -> Policy:
        """The winner, for all but those whom it may harm."""
        arm = self.winner.arm
        sources = {each.harm.source for each in self.marked if each.harm.arm == arm}
        choice = "by score" if "scores" in sources else "by group" if sources else "everyone"
        return Policy(choice, self._codes(self.barred, arm), self._chances(arm), self.winner.gain)

    @cached_property
    def by_score(self) -> Policy:
        arms, chances = self._scored
        if any(each.held_out is not each.rows for each in self.marked):
            arms = self._best_arms(self.barred)[0]
        return Policy("by score", arms, chances, self.targeted)

    @cached_property
    def rationed(self) -> Policy:
        """The arms that gain most on average, within the caps.

        Its gain is that of a random choice. What the chosen alone showed is mostly their luck.
        """
        plain, best = self.plain, self.winner.arm
        averages = [each.benefit.estimate for each in plain.evidence.arms.values()]
        unused = [arm != best and not self._gain(arm).is_positive for arm in plain.names[1:]]

        def flat(kept: float, masks: list[Array]) -> Appraisal:
            barred = [mask | is_unused for mask, is_unused in zip(masks, unused, strict=True)]
            effects = flattened(plain.benefit.mean, averages, kept)
            return replace(plain, benefit=effects, barred=barred)

        chances = flat(0, self._held_out).by_score
        gain = plain.lead(chances, plain.giving(0), is_learned=bool(self.marked))
        arms = flat(0 if self.is_stale else ORDER_ONLY, self.barred).arms
        if np.isin(arms, [0, plain.names.index(best)]).all():  # with the winner's correction
            gain = self.winner.gain.times(gain.estimate / self._gain(best).estimate)
        return Policy("some", arms, chances, gain)

    @property
    def do_people_differ(self) -> bool:
        """In their gain, in a way that the scores may be trusted with."""
        varies = any(self.plain.evidence.arms[arm].verdict.varies for arm in self.arms)
        return not self.is_stale and (varies or not self.plain.is_flat)

    @property
    def can_choose(self) -> bool:
        """Whether people are known to differ in their gain, or caps force a choice among them."""
        is_forced = self.is_capped and not self.is_stale
        return bool(self.arms) and (self.do_people_differ or is_forced)

    def advisable(self) -> list[Policy]:
        """Those with a clear gain, best first. The simple one stands unless the scores beat it."""
        is_clear = bool(self.arms) and self.winner.is_clear
        if is_clear and self.is_capped:  # the few who get it need not show again what all showed
            policy = self.by_score if self.do_people_differ else self.rationed
            return [policy] if policy.gain.estimate > 0 else []
        simple = [self.simple] if is_clear else []
        if not (self.can_choose and self.by_score.gain.is_positive):
            return simple
        if simple and not self._prefers_scores():
            return [*simple, self.by_score]
        return [self.by_score, *simple]

    @property
    def lead(self) -> Estimate:
        """What going by the scores gains over giving everyone the winner."""
        leads = self.targeted.versus_all
        place = self.plain.names.index(self.winner.arm) - 1
        return list(leads.values())[place] if isinstance(leads, dict) else leads

    def totals(self, policy: Policy) -> Totals:
        totals = self.plain.totals(policy.chances, policy.is_learned)
        if policy is self.by_score or len(self.arms) == 1:
            return totals
        gain = policy.gain.times(totals.n_people)
        returned = gain.times(1 / totals.spend).plus(1) if totals.spend > 0 else None
        return replace(totals, gain=gain, return_on_spend=returned)

    def _prefers_scores(self) -> bool:
        if self.simple.choice == "everyone":
            return self.lead.is_positive
        lead = self._lead(self.by_score.chances, self.winner.arm, True)
        return lead.is_positive or (self.lead.is_positive and lead.high >= 0)

    def _spares_most_of(self, found: Marked) -> bool:
        barred = self.barred[self.plain.names.index(found.harm.arm) - 1]
        return bool(2 * np.count_nonzero(barred & found.rows) > np.count_nonzero(found.rows))

    @cached_property
    def _held_out(self) -> list[Array]:
        return self._joined([each.held_out for each in self.marked])

    @cached_property
    def _scored(self) -> tuple[Array, list[Array]]:
        return self._best_arms(self._held_out)

    def _best_arms(self, barred: list[Array]) -> tuple[Array, list[Array]]:
        plain = self.plain
        limits = caps_for(plain.study.trial, plain.caps)
        return chosen_arms(plain.study, plain.forecast.without(barred), limits)

    def _joined(self, masks: list[Array]) -> list[Array]:
        pairs = list(zip((each.harm.arm for each in self.marked), masks, strict=True))
        return [
            reduce(np.logical_or, (mask for arm, mask in pairs if arm == name), before)
            for name, before in zip(self.plain.names[1:], self.plain.barred, strict=True)
        ]

    def _gain(self, arm: str) -> Estimate:
        if all(each.harm.arm != arm for each in self.marked):
            return self.plain.everyone[arm]
        return self.plain.lead(self._chances(arm), self.plain.giving(0), is_learned=True)

    def _lead(self, chances: list[Array], arm: str, is_learned: bool) -> Estimate:
        return self.plain.lead(chances, self._chances(arm), is_learned)

    def _chances(self, arm: str) -> list[Array]:
        codes = self._codes(self._held_out, arm)
        return [1.0 * (codes == code) for code in self.plain.study.trial.treated_arms]

    def _codes(self, barred: list[Array], arm: str) -> Array:
        code = self.plain.names.index(arm)
        return code * ~barred[code - 1]
