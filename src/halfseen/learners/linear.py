"""Our linear engine as a base learner."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._data.design import Design
from halfseen._engines.linear.fitting import check_penalty, fit_linear, warn_if_unconverged
from halfseen._engines.linear.problem import Inverse, Problem
from halfseen._engines.linear.solver import minimise
from halfseen._engines.objectives import Link, Objective
from halfseen._parallel.blocks import Blocked

# Below this share of rows in use, copying them costs less than passing over the others.
_SHARE_WORTH_COPYING = 0.6


@dataclass(frozen=True)
class LinearModel:
    """An intercept and a coefficient for each standardised design column."""

    parameters: Array
    penalty: Array
    link: Link
    inverse: Inverse | None = field(default=None, repr=False)
    """The solver's last curvature, for warm starts. It is neither saved nor pickled."""

    def margins(self, design: Design) -> Array:
        return design.margins(self.parameters)

    def predict(self, design: Design) -> Array:
        return self.link.mean(self.margins(design))

    def state(self) -> State:
        return {
            "kind": self.link.value,
            "parameters": self.parameters,
            "penalty": self.penalty,
        }

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "inverse": None}


def rows_in_use(objective: Objective) -> Array | None:
    """The rows that carry weight, where they are few enough to be worth copying."""
    in_use = objective.weight != 0
    is_few = np.count_nonzero(in_use) < _SHARE_WORTH_COPYING * len(in_use)
    return np.flatnonzero(in_use) if is_few else None


def screened(design: Design, objective: Objective) -> Objective:
    """See :meth:`Design.screened`. Only an amount can sway a fit without bound."""
    if objective.link is Link.LOGIT or not design.layout.outlying:
        return objective
    return replace(objective, weight=design.screened(objective.target, objective.weight))


@dataclass(frozen=True)
class LinearLearner:
    """A ridge-penalised linear margin.

    ``warm_tolerance`` is the solver's tolerance for fits that start from a previous model.
    """

    penalty: Any = "auto"
    warm_tolerance: float = 1e-9

    def __post_init__(self) -> None:
        check_penalty(self.penalty)

    def fit(
        self,
        design: Design,
        objective: Objective,
        groups: Array | None = None,
        previous: Any = None,
    ) -> LinearModel:
        objective = screened(design, objective)
        unit = origin = None
        if objective.link is Link.IDENTITY:  # the solver's tolerances assume margins of size 1
            origin = objective.mean_target()
            unit = float(np.abs(objective.target - origin).mean()) or 1.0
            objective, previous = objective.in_units(origin, unit), None
        problem = Problem([design], objective)
        if previous is not None:
            start, penalty = previous.parameters, previous.penalty
            solution = minimise(problem, penalty, start, previous.inverse, self.warm_tolerance)
            warn_if_unconverged(solution)
        else:
            # In blocks the copy may go to disk, which costs more than a few passes.
            if (
                not isinstance(design.dense, Blocked)
                and (rows := rows_in_use(objective)) is not None
            ):
                problem, groups = problem.take(rows), None if groups is None else groups[rows]
            solution = fit_linear(problem, self.penalty, groups)
        parameters = solution.parameters
        if unit is not None:
            parameters = parameters * unit
            parameters[0] += origin
        return LinearModel(parameters, solution.penalty, objective.link, solution.inverse)
