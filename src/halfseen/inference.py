"""The one estimate type, and the arithmetic of its interval."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy import special

from halfseen._base.arrays import TINY, Array
from halfseen.display import Figure
from halfseen.errors import InputError

__all__ = ["Estimate", "holm"]

ALPHA = 0.05
"""The size of every test that has no ``level`` of its own."""
# Stands for infinite degrees of freedom: Student's distribution is normal long before.
MOST_FREEDOM = 1e9
# Input is refused as impossible only beyond so many standard errors, which chance hardly reaches.
SURE_ERRORS = 4
# Weights deserve a warning where the effective sample size falls below this share of the rows.
UNEVEN_WEIGHTS = 0.1


@dataclass(frozen=True)
class Estimate(Figure):
    """A number with its standard error, confidence interval and p-value.

    Attributes
    ----------
    estimate, std_error : float
        The point estimate and its standard error.
    low, high : float
        The confidence interval.
    p_value : float
        Two-sided, against zero. A small value with a negative estimate is evidence of harm, or of a
        ranking worse than random: see ``is_positive``.
    level : float
        The interval's confidence level.
    n_effective : float
        How many equally weighted rows would carry as much information as the weighted ones.

    Examples
    --------
    >>> from halfseen import effects
    >>> y, arm = [0, 1, 0, 0, 1, 1, 0, 0] * 50, [0, 0, 0, 0, 1, 1, 1, 1] * 50
    >>> effect = effects.average_effect(y, arm)
    >>> round(effect.low, 2), round(effect.high, 2), effect.is_positive
    (0.16, 0.34, True)
    >>> round(effect.times(20).plus(-1).estimate, 1)  # worth 20, at a cost of 1
    4.0
    >>> round(effect.clipped(0, 0.3).summary()["high"], 2)
    0.3
    >>> effect.from_dict(effect.to_dict()) == effect
    True
    """

    estimate: float
    std_error: float
    low: float
    high: float
    p_value: float
    level: float
    n_effective: float

    @property
    def is_positive(self) -> bool:
        """Whether the whole interval lies above zero."""
        return self.low > 0

    def to_dict(self) -> dict[str, Any]:
        """The fields that every estimate has.

        Returns
        -------
        dict
            Each by its name.
        """
        return {field.name: getattr(self, field.name) for field in fields(Estimate)}

    def summary(self) -> dict[str, Any]:
        """The fields as JSON can hold them.

        Returns
        -------
        dict
            As from :meth:`to_dict`, with None for an end that is unbounded.
        """
        return {name: finite(value) for name, value in self.to_dict().items()}

    @classmethod
    def from_dict(cls, fields_by_name: dict[str, Any]) -> Self:
        """Make an estimate from its fields.

        Parameters
        ----------
        fields_by_name
            What :meth:`to_dict` gave.

        Returns
        -------
        Estimate
        """
        return cls(**{name: float(value) for name, value in fields_by_name.items()})

    def times(self, factor: float) -> Estimate:
        """The estimate of a multiple, such as a total from a mean.

        Parameters
        ----------
        factor
            The known number to multiply by.

        Returns
        -------
        Estimate
        """
        low, high = sorted((float(factor * self.low), float(factor * self.high)))
        value, std_error = float(factor * self.estimate), float(abs(factor) * self.std_error)
        return Estimate(value, std_error, low, high, self.p_value, self.level, self.n_effective)

    def plus(self, shift: float) -> Estimate:
        """The estimate of a sum with a known number, such as a gain less its cost.

        Parameters
        ----------
        shift
            The known number to add.

        Returns
        -------
        Estimate
        """
        if shift == 0:
            return self
        value = self.estimate + shift
        reach = self.estimate - self.low if value > 0 else self.high - self.estimate
        moved = from_std_error(
            value, reach / critical_value(self.level), self.level, self.n_effective
        )
        return replace(
            moved, std_error=self.std_error, low=self.low + shift, high=self.high + shift
        )

    def clipped(self, low: float, high: float) -> Estimate:
        """The estimate and its interval, kept within what is possible.

        Parameters
        ----------
        low, high
            The least and the most that it can be.

        Returns
        -------
        Estimate
        """
        names = ("estimate", "low", "high")
        return replace(self, **{n: float(min(max(getattr(self, n), low), high)) for n in names})

    def __float__(self) -> float:
        return self.estimate

    def __str__(self) -> str:
        interval = f"{100 * self.level:g}% interval {self.low:.4g} to {self.high:.4g}"
        return f"{self.estimate:.4g} ({interval})"


def finite(value: float) -> float | None:
    """The value as JSON can hold it: None where it is infinite or undefined."""
    return value if math.isfinite(value) else None


def summarised(cells: Mapping[str, Any]) -> dict[str, Any]:
    """The cells, with each estimate among them as JSON can hold it."""
    return {n: c.summary() if hasattr(c, "summary") else c for n, c in cells.items()}


def cross_fitting_factor(instability: float = 1.0) -> float:
    """What cross-fitting multiplies a variance by: each fold also helps to score the others."""
    return 1 + instability


def from_std_error(
    estimate: float,
    std_error: float,
    level: float,
    n_effective: float,
    freedom: float = np.inf,
    skew: float = 0.0,
) -> Estimate:
    """The estimate with Student's interval on ``freedom`` degrees of freedom.

    ``skew`` is how fast the variance grows with the true value. Each value is judged by the
    variance that it would have, as in Wilson's interval, but by no less than half the error.
    """
    value, critical = float(estimate), critical_value(level, freedom)
    lean = float(critical * skew / 2)
    reach = math.hypot(std_error, lean)
    below, above = (critical * max(reach + side, std_error / 2) for side in (-lean, lean))
    p_value = float(value == 0)
    if std_error > 0:
        if_zero = std_error * math.sqrt(max(1 - skew / std_error * value / std_error, 1 / 4))
        p_value = 2 * float(special.stdtr(min(freedom, MOST_FREEDOM), -abs(value) / if_zero))
    return Estimate(
        value, std_error, value - below, value + above, p_value, level, float(n_effective)
    )


def critical_value(level: float, freedom: float = np.inf) -> float:
    """How many standard errors a two-sided interval at this level reaches to each side."""
    if not 0 < level < 1:
        raise InputError(f"level is {level!r}.", "Give a share between 0 and 1, such as 0.95.")
    return float(special.stdtrit(min(freedom, MOST_FREEDOM), (1 + level) / 2))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment, which keeps the chance of any false finding at the p-values' level.

    Parameters
    ----------
    p_values
        Those of all the tests.

    Returns
    -------
    list of float
        The adjusted p-values, in the same order.

    References
    ----------
    Holm (1979). A simple sequentially rejective multiple test procedure.

    Examples
    --------
    >>> from halfseen.inference import holm
    >>> holm([0.01, 0.2, 0.04])
    [0.03, 0.2, 0.08]
    """
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()


def effective_size(weight: Array) -> float:
    """Kish's effective number of rows."""
    relative = weight / np.abs(weight).max()
    return float(relative.sum() ** 2 / (relative @ relative))


def cluster_inflation(errors: Array, groups: Array | None) -> float:
    """How many times the variance of the errors' sum is raised by their clusters; at least 1."""
    if groups is None:
        return 1.0
    return max(1.0, np.square(np.bincount(groups, errors)).sum() / (errors @ errors + TINY))
