"""What is known or assumed beyond the labels, and how it weighs the splits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._base.checks import require_choice, require_flag
from halfseen._causal.labelled import Labelled, require_possible_prior
from halfseen.errors import InputError
from halfseen.pu.auto.model import Splits
from halfseen.pu.auto.posterior import Fit

LABELLINGS = ("constant", "increasing")
# With increasing labelling, the least clear positives are taken to be labelled a third as often
# as the clearest. The labels cannot say; this moves the estimate, and not the ranking or range.
_INCREASE = 1.1
# A split loses a factor e of its weight for this much in the log of the prior that it must move.
_MOVE = 0.15
# The splits that are kept stand for this many even draws from the posterior.
_DRAWS = 16


@dataclass(frozen=True)
class Anchors:
    """``prior`` is the range of the share of positives in the rows, labelled ones included."""

    prior: tuple[float, float] | None = None
    is_increasing: bool = False
    is_form_trusted: bool = False
    """Whether the range may take labelling to be constant and the clearest rows to be sure."""

    @classmethod
    def read(cls, prior: Any, labelling: Any, is_case_control: Any, rows: Labelled) -> Anchors:
        require_choice("labelling", labelling, LABELLINGS)
        require_flag("case_control", is_case_control)
        if not np.isnan(rows.propensity).all() and (is_case_control or labelling != "constant"):
            other = "a case-control sample" if is_case_control else "increasing labelling"
            raise InputError(
                f"Known propensities say how rows came to be labelled, and so does {other}.",
                "Give only one of the two.",
            )
        if prior is None:
            return cls(None, labelling == "increasing")
        ends = prior if isinstance(prior, list | tuple | np.ndarray) else (prior, prior)
        if len(ends) != 2:
            raise InputError(f"The prior is {prior!r}.", "Give a share, or its lowest and highest.")
        low = 0.0 if ends[0] == 0 and ends[1] != 0 else require_possible_prior(ends[0], None)
        high = require_possible_prior(ends[1], None if is_case_control else rows)
        if low > high:
            raise InputError(f"The prior is {low:g} to {high:g}.", "Give its lowest value first.")
        rate = float(np.average(rows.labelled, weights=rows.weight)) if is_case_control else 0.0
        return cls((rate + (1 - rate) * low, rate + (1 - rate) * high), labelling == "increasing")

    def weighed(self, fits: list[Fit], table: Array, rows: Labelled) -> Splits:
        """The splits that stand for the posterior."""
        log_weights = np.array([fit.log_weight for fit in fits])
        splits = Splits(
            log_weights,
            np.array([fit.of_class for fit in fits]),
            np.array([fit.of_propensity for fit in fits]),
            np.full(len(fits), _INCREASE * self.is_increasing),
        )
        if self.prior is not None:
            priors = splits.priors(table, rows.weight).clip(TINY)
            log_weights = log_weights - np.abs(np.log(priors / priors.clip(*self.prior))) / _MOVE
        total = np.exp(log_weights - log_weights.max()).cumsum()
        drawn = np.searchsorted(total, (np.arange(_DRAWS) + 0.5) / _DRAWS * total[-1])
        places, counts = np.unique(drawn, return_counts=True)
        splits = replace(splits.take(places), weights=counts / _DRAWS)
        return splits if self.prior is None else splits.held_within(*self.prior, table, rows.weight)
