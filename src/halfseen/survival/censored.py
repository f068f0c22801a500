"""A censored time as an outcome: the chance of an event by a horizon, or a mean time up to it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from numbers import Real
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_choice
from halfseen._causal.partly_seen import PartlySeen
from halfseen._causal.reach import Reach
from halfseen._causal.scenarios import SCENARIO_LEVEL
from halfseen._causal.strata import Strata
from halfseen._causal.trial import Measure, Trial
from halfseen._data.design import Design
from halfseen._data.tables.columns import read_column
from halfseen._data.tables.labels import Outcome, read_labels, read_outcome
from halfseen._data.tables.vectors import require_length, require_no_gaps
from halfseen.errors import InputError, warn
from halfseen.inference import critical_value
from halfseen.survival.endings import EVENT, Endings, gap_among, kinds_of, read_times
from halfseen.survival.horizon import (
    FEW_FOLLOWED,
    require_strata_followed,
    require_within_follow_up,
)
from halfseen.survival.pseudo_outcomes import pseudo_outcomes
from halfseen.typing import Label, VectorLike

_MEASURES = ("survival", "risk", "restricted_mean", "time_lost")
# In standard errors of an arm's risk. With less bias, an interval of an effect still covers 93%.
_HARMLESS_BIAS = 0.5


@dataclass(frozen=True)
class CompetingTrial(Trial):
    """With the competing events' pseudo-outcomes too, which come from the same fitted hazards."""

    competing: Array = field(default_factory=lambda: np.empty(0))

    def take(self, rows: Any) -> Trial:
        return replace(super().take(rows), competing=self.competing[rows])  # type: ignore[call-arg]


@dataclass(frozen=True, eq=False, repr=False)
class Censored(PartlySeen):
    """A right-censored time to an event, to give as ``y`` to any uplift model, effect or metric.

    Censoring is allowed for by inverse probability of censoring weights (IPCW). That assumes that,
    within an arm and given the features ``X`` where there are some, those who leave follow-up are
    no more or less likely to have the event than those who stay. It is false of those who died
    first: mark them as competing, or the risk is overstated.

    Parameters
    ----------
    time
        Each row's time from the start to the event, or to the end of follow-up.
    event
        What that time ended in.
    horizon
        The time at which outcomes are compared; every arm must be followed that long.
    measure : {"survival", "risk", "restricted_mean", "time_lost"}
        Effects are on the chance of no event by the horizon; on the chance of one, its cumulative
        incidence; on the restricted mean survival time (RMST); or on the mean time from the event
        to the horizon. With competing events, choose "risk" or "time_lost".
    event_label
        The value of ``event`` that marks an event; needed unless that is clear.
    competing
        The values of ``event`` that rule the event out, such as a death from another cause.
    censored
        The values of ``event`` after which the event may still have come, unseen.
    competing_event
        Whether each row had a competing event, where that is a column of its own.
    competing_time
        When it did; ``time`` by default. One that came after the row's ``time`` does not count.

    References
    ----------
    Kaplan and Meier (1958). Nonparametric estimation from incomplete observations.

    Aalen and Johansen (1978). An empirical transition matrix for non-homogeneous Markov chains
    based on censored observations.

    Examples
    --------
    >>> from halfseen import datasets, effects, survival
    >>> study = datasets.make_survival(2000, 3)
    >>> y = survival.Censored(study.time, study.event, horizon=1, measure="restricted_mean")
    >>> effect = effects.average_effect(y, study.treatment)
    >>> print(effect.low < study.mean_uplift.mean() < effect.high)
    True
    """

    time: VectorLike
    event: VectorLike
    horizon: float
    measure: str = "survival"
    _: KW_ONLY
    event_label: Label | None = None
    competing: Label | Iterable[Label] | None = None
    censored: Label | Iterable[Label] | None = None
    competing_event: VectorLike | None = None
    competing_time: VectorLike | None = None

    per_row = ("time", "event", "competing_event", "competing_time")

    def __post_init__(self) -> None:
        require_choice("measure", self.measure, _MEASURES)
        if not (isinstance(self.horizon, Real) and 0 < float(self.horizon) < np.inf):
            raise InputError(
                f"The horizon is {self.horizon!r}.", "Give a positive number, in the time's unit."
            )
        for name in ("competing", "censored"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, _values(given, name))
        if self.competing_time is not None and self.competing_event is None:
            raise InputError(
                "There is a competing_time, but no competing_event.", "Mark the rows that had one."
            )
        if self.has_competing and not self.counts_events:
            raise InputError(
                f"With competing events, {self.measure!r} would count those who had one as well.",
                'Give the measure "risk" or "time_lost". For survival free of every kind of event, '
                "mark them all as the event.",
            )

    @property
    def has_competing(self) -> bool:
        """Whether competing events were declared."""
        return bool(self.competing) or self.competing_event is not None

    @property
    def counts_events(self) -> bool:
        """Whether the measure rises with the events, and not with their absence."""
        return self.measure in ("risk", "time_lost")

    def _listed(self, name: str) -> list[Any]:
        return getattr(self, name) or []

    def named_gap(self) -> Any:
        named = [] if self.event_label is None else [self.event_label]
        return gap_among([*named, *self._listed("competing"), *self._listed("censored")])

    def endings(self) -> Endings:
        """Each row's time, and what it ended in.

        :meta private:
        """
        time = read_times(self.time)
        labels = read_labels(read_column(self.event, "event"), self.named_gap())
        require_length(len(labels.codes), len(time), "event")
        require_no_gaps(labels.codes < 0, "event")
        censored = None if self.censored is None else self._listed("censored")
        kinds = kinds_of(labels, self.event_label, self._listed("competing"), censored, "event")
        found = Endings(time, kinds[labels.codes])
        if self.competing_event is None:
            return found
        happened, when = _read_mask(self.competing_event, len(time)), time
        if self.competing_time is not None:
            column = read_column(self.competing_time, "competing_time")
            require_length(len(column), len(time), "competing_time")
            when = read_times(column, "competing_time", happened)
        return found.with_competing(happened, when)

    def seen(self, pos_label: Any) -> Outcome:
        if pos_label is not None:
            raise InputError(
                "A censored outcome has no pos_label.", "Name the event with its event_label=."
            )
        return Outcome((self.endings().by(self.horizon).kind == EVENT).astype(float), True, 1)

    def require_support(self, trial: Trial, strata: Strata | None) -> None:
        endings, horizon = self.endings(), float(self.horizon)
        require_within_follow_up(endings, horizon, trial)
        if strata is not None:
            require_strata_followed(endings, horizon, trial, strata)
        is_early = (trial.weight > 0) & endings.left_before(horizon)
        is_unsaid = self.competing is None and self.censored is None and not self.has_competing
        # A risk is read as the share who really had the event, which survival seldom is.
        if is_unsaid and self.counts_events and self.hinges_on(is_early, trial):
            raise InputError(
                f"Could the {is_early.sum():,} row(s) that end early without the event still have "
                "had it? Counting a death as censoring overstates the risk, and can hide or invent "
                "an effect.",
                "Mark those who died, or had another competing event, with competing_event= or "
                "competing=. If none did, say so with competing=[].",
            )
        lost = trial.arm_totals(1.0 * is_early)
        followed = trial.arm_totals(1.0 * ((trial.weight > 0) & (endings.time >= horizon)))
        for arm in np.flatnonzero(followed < np.minimum(FEW_FOLLOWED, lost)):
            warn(
                f"Only {followed[arm]:.0f} row(s) of the arm {trial.arms[arm]!r} were followed to "
                "the horizon, so its intervals may be too narrow. An earlier horizon is safer."
            )

    def hinges_on(self, may_compete: Array, trial: Trial) -> bool:
        """Whether an arm's risk would be materially lower if these rows had a competing event.

        :meta private:
        """
        endings = self.endings()
        given = endings.time, endings.kind == EVENT, self.horizon, "risk"
        censoring, competing = (
            Censored(*given, competing_event=marks).filled_in(trial, None)[0].outcome
            for marks in (None, may_compete)
        )
        risk = trial.arm_means(censoring)
        variance = trial.arm_totals(np.square(trial.share * (censoring - risk[trial.arm])))
        bias = risk - trial.arm_means(competing)
        return bool(((bias > _HARMLESS_BIAS * np.sqrt(variance)) & ~np.isclose(bias, 0)).any())

    def completed(self, trial: Trial, design: Design | None, names: list[str]) -> Trial:
        trial, share = self.filled_in(trial, design)
        if share:
            warn(
                f"For about {share:.0%} of the rows, a feature or stratum, such as a late entry, "
                "all but rules out being followed to the horizon. Their later hazard is "
                "extrapolated from the other rows, as if hazards stayed proportional, and the "
                "intervals allow for that fit's error. An earlier horizon needs no such assumption."
            )
        return trial

    def filled_in(self, trial: Trial, design: Design | None) -> tuple[Trial, float]:
        """:meth:`completed`, and the share of the rows that are extrapolated.

        :meta private:
        """
        endings, horizon, both = self.endings(), float(self.horizon), np.zeros((2, len(trial)))
        is_time = self.measure in ("restricted_mean", "time_lost")
        share, shifts = 0.0, []
        for arm in range(len(trial.arms)):
            rows = np.flatnonzero(trial.arm == arm)
            rows = rows[np.argsort(endings.time[rows], kind="stable")]
            found, extrapolated, shift = pseudo_outcomes(
                endings.take(rows),
                horizon,
                is_time,
                trial.share[rows] * len(rows),
                None if design is None else design.without_frame().take(rows),
                None if trial.groups is None else trial.groups[rows],
            )
            both[: len(found), rows] = found
            share += extrapolated * len(rows) / len(trial)
            if shift is not None:
                shifts.append(np.bincount(rows, shift, len(trial)))
        outcome = both[0] if self.counts_events else (horizon if is_time else 1) - both[0]
        # The time lost is a restricted mean too, and model files know its range by that name.
        measure = Measure("restricted_mean" if is_time else self.measure, horizon)
        reach = Reach(endings.time, endings.left_before(horizon), horizon)
        trial = replace(trial, outcome=outcome, positive=None, measure=measure, reach=reach)
        if shifts:
            moves = critical_value(SCENARIO_LEVEL) * np.array(shifts)
            trial = replace(trial, scenarios=outcome + np.stack([-moves, moves], axis=1))
        if not self.has_competing:
            return trial, share
        facts = {each.name: getattr(trial, each.name) for each in fields(Trial)}
        return CompetingTrial(**facts, competing=both[1]), share


def _values(given: Any, name: str) -> list[Any]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    values = np.array(list(given) if is_several else [given], object).ravel().tolist()
    values = [each.item() if isinstance(each, np.generic) else each for each in values]
    if len(set(values)) < len(values):
        raise InputError(
            f"{name} should list values of the event, each once.",
            "To mark the rows that had a competing event, give competing_event=.",
        )
    return values


def _read_mask(values: Any, n_rows: int) -> Array:
    column = read_column(values, "competing_event")
    require_length(len(column), n_rows, "competing_event")
    require_no_gaps(read_labels(column).codes < 0, "competing_event")
    try:
        found = read_outcome(column, None, "competing_event", True)
    except InputError:
        found = None
    if found is None or not found.is_binary:
        raise InputError(
            "competing_event should be true or false in each row.",
            'Compare its column with the value that marks one, as in status == "dead".',
        )
    return found.values > 0
