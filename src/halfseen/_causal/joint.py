"""One model of the outcome in both arms, with a margin for the baseline and one for the effect."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from halfseen._base.arrays import Array, Rows
from halfseen._engines.objectives import Objective
from halfseen.learners.terms import EFFECT_PRIOR, OUTCOME_PRIOR

JOINT_PRIORS = (OUTCOME_PRIOR, replace(EFFECT_PRIOR, largest=1.0))
"""For the terms engine, those of the baseline and of the effect."""


@dataclass(frozen=True)
class JointOutcome(Objective):
    """A loss of the margin baseline + contrast * effect.

    Attributes
    ----------
    contrast : (n,) array
        Whether a row is treated, less the share treated. Centring keeps an error in the
        baseline out of the effect.
    kind : the loss of that one margin
    """

    contrast: Array
    kind: type[Objective]

    @property
    def is_likelihood(self) -> bool:  # type: ignore[override]
        return self.kind.is_likelihood

    @property
    def intercept_penalties(self) -> tuple[float, ...]:  # type: ignore[override]
        return self.kind.intercept_penalties * 2

    def terms(self, margins: Sequence[Array]) -> tuple[float, Sequence[Array]]:
        loss, (slope,) = self._single.terms([self._margin(margins)])
        return loss, [slope, slope * self.contrast]

    def information_roots(self, margins: Sequence[Array]) -> Sequence[Array]:
        (root,) = self._single.information_roots([self._margin(margins)])
        return [root, root * self.contrast]

    def intercepts(self) -> list[float]:
        return [*self._single.intercepts(), 0.0]

    def margin_unit(self) -> float:
        return self._single.margin_unit()

    def take(self, rows: Rows) -> Self:
        return replace(super().take(rows), contrast=self.contrast[rows])

    @cached_property
    def _single(self) -> Objective:
        return self.kind(self.target, self.weight)

    def _margin(self, margins: Sequence[Array]) -> Array:
        return margins[0] + self.contrast * margins[1]
