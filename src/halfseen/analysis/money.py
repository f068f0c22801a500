"""What outcomes are worth and what treatment costs, from the options that say so."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._data.files.spelling import split_list
from halfseen._data.tables.columns import Column
from halfseen._data.tables.text import level_text
from halfseen.analysis.appraisal import Appraisal
from halfseen.analysis.choices import Money
from halfseen.analysis.evidence import Goal
from halfseen.analysis.leaks import gives_away
from halfseen.analysis.saved_notes import saved_options
from halfseen.analysis.selection import Selection
from halfseen.errors import InputError
from halfseen.policy.terms import Limits, Terms
from halfseen.policy.valuation import (
    terms_for,
)

if TYPE_CHECKING:
    from halfseen.analysis.supplement import Basis

REMEMBERED = ("value", "cost", "conversion_cost", "max_treated")


@dataclass(frozen=True)
class Prices:
    """Each price is a number, a column of the whole file, or a dict of those by arm.

    ``value`` is the worth of one good outcome, or None to count the outcomes themselves.
    ``caps`` is the library's ``max_treated``, and ``given`` holds the options as they were typed.
    """

    value: Any
    cost: Any
    conversion_cost: Any
    caps: dict[str | None, float] | None
    given: Money
    selection: Selection

    @classmethod
    def of(cls, selection: Selection, money: Money, may_be_negative: bool = False) -> Prices:
        """Call it before the rows are settled, since a row that lacks a price is left out."""
        value = _price(selection, money.value, "--value")
        cost, fee = (
            _cost(selection, given, option)
            for given, option in (
                (money.cost, "--cost"),
                (money.conversion_cost, "--conversion-cost"),
            )
        )
        if value is None:
            is_sound = not any(_range(each)[1] for each in (cost, fee))
        else:
            least, most = _range(value)
            is_sound = -np.inf < least <= most < np.inf and (may_be_negative or most > 0)
        if not is_sound:
            raise InputError(
                "What is one good outcome, or one unit in the good direction, worth?",
                "Give --value as a positive number, in the money of --cost.",
            )
        return cls(value, cost, fee, _caps(money.max_treated), money, selection)

    @property
    def is_given(self) -> bool:
        return any(getattr(self.given, name) is not None for name in REMEMBERED)

    @property
    def columns(self) -> list[str]:
        """Those that hold prices. People then differ in their gain even if the effect does not."""
        texts = filter(None, (self.given.value, self.given.cost, self.given.conversion_cost))
        return [name for text in texts for name in columns_in(text, self.selection.data.names)]

    def notes(self) -> State:
        """For the model's ``notes_``: the options as typed, and so no row's price."""
        saved = {name: text for name in REMEMBERED if (text := getattr(self.given, name))}
        return {"prices": saved} if saved else {}

    def for_used_rows(self, goal: Goal | None) -> list[Any]:
        """The value, the cost and the conversion cost."""
        if goal is not None and goal.sign < 0 and _range(self.conversion_cost)[1]:
            raise InputError(
                f"--conversion-cost is paid for each good outcome, but the aim is {goal}.",
                "Use --cost, or an outcome that marks those for whom it is paid.",
            )
        value = 1.0 if self.value is None else self.value
        return [self.selection.kept(each) for each in (value, self.cost, self.conversion_cost)]

    def require_arms(self, treated: list[str]) -> None:
        """Prices and caps by arm must name these, which is best known before a model is fitted."""
        prices = (self.value, self.cost, self.conversion_cost)
        named = (dict.fromkeys(each, 1.0) if isinstance(each, dict) else 1.0 for each in prices)
        value, cost, fee = named
        Terms.read(value, cost, fee, 1, treated)
        Limits.read(None, self.caps, 1, treated, False)

    def break_even(self, goal: Goal, treated: list[str]) -> list[float]:
        """Roughly, the benefit per person at which giving everyone each arm just pays.

        It leaves out the conversion cost of those who would have converted anyway.
        """
        value, cost, fee = self.for_used_rows(goal)
        terms = Terms.read(value, cost, fee, int(self.selection.is_complete.sum()), treated)
        fees = terms.conversion_costs or [np.zeros(1)] * len(treated)
        parts = zip(terms.values, terms.costs, fees, strict=True)
        means = [(float(c.mean()), float(v.mean() - d.mean())) for v, c, d in parts]
        return [cost / worth if worth > 0 else 0.0 for cost, worth in means]

    def require_known_beforehand(self, outcome: Array) -> None:
        """What each person turned out to spend would pick the buyers, and show a false gain."""
        selection = self.selection
        for name in (name for name in self.columns if name not in selection.baseline):
            if gives_away(Column(name, selection.kept(selection.data.numbers(name))), outcome):
                raise InputError(
                    f"The outcome is given away by {name!r}, which is used as a price.",
                    "A price must be known beforehand: give a typical or a predicted one. If "
                    "this one really was, declare it with --baseline.",
                )

    def appraise(
        self, basis: Basis, barred: Mapping[str, Array] | None = None, scores: Any = None
    ) -> Appraisal:
        """The best policy by the basis's scores, or by these other scores of benefit.

        ``barred`` marks, by treated arm, the rows of ``basis.study`` that must not get it.
        """
        goal, whole = basis.evidence.goal, basis.study
        self.require_known_beforehand(whole.trial.outcome)
        study = whole.times(goal.sign)
        terms = terms_for(study.trial, *self.for_used_rows(goal))
        scores = basis.benefit if scores is None else scores
        nobody = np.zeros_like(whole.trial.arm, bool)
        masks = [(barred or {}).get(level_text(arm), nobody) for arm in whole.trial.arms[1:]]
        found = Appraisal(study, basis.evidence, terms, scores, masks, self.caps, not self.columns)
        inside = whole.in_overlap
        return found if inside is None else found.take(np.flatnonzero(inside))


def remembered(notes: State) -> dict[str, str]:
    """What :meth:`Prices.notes` saved."""
    saved = saved_options(notes, "prices")
    return {name: saved[name] for name in REMEMBERED if name in saved}


def columns_in(given: str, names: list[str]) -> list[str]:
    """Those of the names that an option of the form COL, NUMBER or ARM=...,ARM=... uses."""
    parts = [given] if given.strip() in names else split_list(given)
    found = (part.strip() if part.strip() in names else part.rpartition("=")[2] for part in parts)
    return [name.strip() for name in found if name.strip() in names]


def _price(selection: Selection, given: str | None, option: str) -> Any:
    """A price is known beforehand, so its column takes no role, and may be a feature too."""
    if given is None:
        return None
    roles = dict(selection.roles)
    found = selection.numbers(given, option)
    selection.roles = roles
    return found


def _cost(selection: Selection, given: str | None, option: str) -> Any:
    if (cost := _price(selection, given, option)) is None:
        return 0.0
    least, most = _range(cost)
    if not 0 <= least <= most < np.inf:
        raise InputError(f"{option} is {given!r}.", "Give a cost of 0 or more for every person.")
    return cost


def _range(price: Any) -> tuple[float, float]:
    if isinstance(price, dict):
        ends = np.array([_range(each) for each in price.values()])
        return float(ends.min()), float(ends.max())
    if isinstance(price, float):
        return price, price
    present = np.nan_to_num(price)
    return float(present.min()), float(present.max())


def _caps(given: str | None) -> dict[str | None, float] | None:
    if given is None:
        return None
    caps: dict[str | None, float] = {}
    for part in split_list(given) or [""]:
        arm, _, size = (each.strip() for each in part.rpartition("="))
        try:
            cap = float(size[:-1]) / 100 if size.endswith("%") else int(size)
        except ValueError:
            cap = -1
        # A second number is more likely the rest of 1,000 than a second cap.
        if not 0 <= cap <= (1 if size.endswith("%") else 1e18) or (arm or None) in caps:
            raise InputError(
                f"--max-treated is {given!r}.",
                "Give a number such as 500, or 20%. For caps by arm, write 500,call=100,mail=20%.",
            )
        caps[arm or None] = cap
    return caps
