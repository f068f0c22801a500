"""Names and numbers as a reader wants them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from halfseen.inference import Estimate
from halfseen.plot.numerals import amount as amount
from halfseen.plot.numerals import chance as chance
from halfseen.plot.numerals import count as count
from halfseen.plot.numerals import in_sentence as in_sentence
from halfseen.plot.numerals import percent as percent
from halfseen.plot.numerals import places_for
from halfseen.plot.numerals import signed as signed
from halfseen.plot.numerals import with_interval as with_interval

if TYPE_CHECKING:
    from halfseen.analysis.evidence import Goal


@dataclass(frozen=True)
class Wording:
    """A trial's names and units, the same throughout its report.

    Effects and levels are given as the library returns them: of the study's outcome, good or bad.
    They are written as those of ``outcome``, which is the bad event's risk where ``is_opposite``.

    Attributes
    ----------
    names, arms, values : display names of columns, of arms, and of values by column and value
    flags : for each value of a renamed yes-or-no column, whether it is the yes
    event : what a chance is of, where that has a name of its own
    """

    goal: Goal
    control_arm: str
    names: Mapping[str, str] = field(default_factory=dict)
    arms: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[tuple[str, str], str] = field(default_factory=dict)
    event: str | None = None
    is_opposite: bool = False
    flags: Mapping[tuple[str, str], bool] = field(default_factory=dict)

    @property
    def is_chance(self) -> bool:
        return self.goal.is_binary or self.goal.is_chance

    @property
    def outcome(self) -> str:
        """What an effect changes, as in "it raises ..."."""
        goal = self.goal
        if self.event is not None:
            return f"the {'risk' if self.is_lower_better else 'chance'} of {self.event}"
        if goal.is_binary:
            good = " or ".join(self.value(goal.outcome, each) for each in goal.good.split(" or "))
            return f"the chance that {self.column(goal.outcome)} is {good}"
        return "the " * goal.is_chance + self.phrase(goal.outcome)

    @property
    def is_lower_better(self) -> bool:
        """Of ``outcome``, as it is written."""
        return self.is_opposite or self.goal.sign < 0

    @property
    def control(self) -> str:
        return self.arm(self.control_arm)

    @property
    def unit(self) -> str:
        return " points" * self.is_chance

    @property
    def scale(self) -> int:
        """What turns the library's effect into the one that is written."""
        return (100 if self.is_chance else 1) * (-1 if self.is_opposite else 1)

    def arm(self, name: str) -> str:
        return self.arms.get(name) or arm_name(name)

    def column(self, name: str) -> str:
        return self.names.get(name, name)

    def value(self, column: str, value: str) -> str:
        if (is_yes := self.flags.get((column, value))) is not None:
            return "yes" if is_yes else "no"
        return self.values.get((column, value), value)

    def people(self, column: str, value: str) -> str:
        """Those with this value, or range of values, of a column."""
        if (column, value) in self.flags:
            return f"people in the group “{self.rule(f'{column} is {value}')}”"
        return f"people whose {self.column(column)} is {self.value(column, value)}"

    def phrase(self, text: str) -> str:
        """Text that is built round columns' names, such as "mean days up to 365"."""
        if not self.names:
            return text
        pattern = rf"(?<!\S)(?:{_any_of(self.names)})(?!\S)"
        return re.sub(pattern, lambda found: self.names[found[0]], text)

    def rule(self, text: str) -> str:
        """A rule such as "age is under 40 and member is 1", with the display names.

        A renamed flag stands alone, as in "a member" and "not a member".
        """
        if not (columns := {*self.names, *(column for column, _ in self.values)}):
            return text
        start = rf"(?:^|(?<= and )|(?<=\())({_any_of(columns)})(?: is | = |$)"
        return re.sub(start + r"(.*?)(?=$| and .* is |\)$)", self._clause, text)

    def level(self, mean: float) -> str:
        """An arm's rate or mean."""
        return percent(1 - mean if self.is_opposite else mean) if self.is_chance else amount(mean)

    def shown_level(self, mean: Estimate) -> Estimate:
        """The same as a number."""
        return mean.times(-1).plus(1) if self.is_opposite else mean

    def change(self, size: float) -> str:
        """An effect's size, with its unit."""
        return signed(size * self.scale) + self.unit

    def span(self, one: float, other: float) -> str:
        """A range of effects, with its unit."""
        low, high = sorted((one * self.scale, other * self.scale))
        places = places_for(high - low)
        return f"{signed(low, places)} to {signed(high, places)}{self.unit}"

    def effect(self, found: Estimate) -> str:
        """For a sentence."""
        return in_sentence(found.times(self.scale), signed, self.unit)

    def cell(self, found: Estimate) -> str:
        """For a table, whose header gives the unit."""
        return with_interval(found.times(self.scale), signed)

    def gain(self, found: Estimate, has_money: bool = False) -> str:
        """A policy's benefit per person, for which higher is always better."""
        if has_money:
            return in_sentence(found, signed, " a person")
        return in_sentence(found.times(abs(self.scale)), signed, self.unit)

    def gain_cell(self, found: Estimate, has_money: bool = False) -> str:
        """The same for a table."""
        return with_interval(found.times(1 if has_money else abs(self.scale)), signed)

    def headed(self, title: str) -> str:
        """The header of a column of effects."""
        return f"{title},{self.unit}" if self.unit else title

    def _clause(self, found: re.Match[str]) -> str:
        column, rest = found.groups()
        if found[0] == column:
            return self.column(column)
        if (is_yes := self.flags.get((column, rest))) is not None:
            return "not " * (not is_yes) + self.column(column)
        if values := [value for owner, value in self.values if owner == column]:
            pattern = rf"(?:^|(?<=, )|(?<= or )|(?<=^not ))(?:{_any_of(values)})(?=$|, | or )"
            rest = re.sub(pattern, lambda each: self.values[column, each[0]], rest)
        return f"{self.column(column)} is {rest}"


def _any_of(names: Mapping[str, str] | set[str] | list[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True)))


def arm_name(name: str) -> str:
    """A bare number does not read as a name."""
    return name if any(c.isalpha() for c in name) else f"arm {name}"


def sample_note(n_rows: int, is_sample: bool, what: str) -> str:
    return f" {what} rest on an even sample of {count(n_rows)} rows." * is_sample


def in_words(names: Iterable[str], word: str = "and") -> str:
    """A list for a sentence: a, b and c."""
    *others, last = list(names) or [""]
    return f"{', '.join(others)} {word} {last}" if others else last


def capitalised(text: str) -> str:
    """Only the first letter changes, since the rest may be the user's."""
    return text[:1].upper() + text[1:]
