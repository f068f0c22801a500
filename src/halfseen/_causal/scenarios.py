"""Sensitivity scenarios: intervals that allow for error in the outcome, as from recording rates.

A scenario is one independent source of error, given as two other versions of the outcome: those at
the ends of its 95% range. A result is computed again for each version, and its intervals are
stretched by how far they move. The ends need not be symmetric, nor near.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np
from scipy import special

from halfseen._base.arrays import Array
from halfseen.inference import Estimate, critical_value

SCENARIO_LEVEL = 0.95
_ANGLES = np.linspace(0, np.pi / 2, 91)  # a degree apart, from noise alone to the scenario alone
Subject = TypeVar("Subject")
Result = TypeVar("Result")


class Bounds(list[Any]):
    """The ends of a scenario that is a bound. Each end's whole interval must be held."""


def at_ends(scenarios: Iterable[Sequence[Any]], compute: Callable[[Any], Any]) -> Iterator[Any]:
    """For each scenario, the result at each of its ends."""
    return ((Bounds if isinstance(e, Bounds) else list)(map(compute, e)) for e in scenarios)


def allowing_for(
    scenarios: Iterable[Sequence[Subject]], subject: Subject, compute: Callable[[Subject], Result]
) -> Result:
    """The result for the subject, with intervals that allow for its versions in the scenarios."""
    return stretched(compute(subject), list(at_ends(scenarios, compute)))


def stretched(result: Any, others: list[list[Any]]) -> Any:
    """The result with every estimate in it stretched; ``others`` holds it at the other ends."""

    def part(pick: Callable[[Any, Any], Any], key: Any) -> Any:
        return allowing_for(others, result, lambda each: pick(each, key))

    if not others:
        return result
    if hasattr(result, "stretched"):
        return result.stretched(others)
    if isinstance(result, dict):
        return {key: part(dict.__getitem__, key) for key in result}
    if isinstance(result, list):
        return [part(list.__getitem__, place) for place in range(len(result))]
    if not is_dataclass(result) or isinstance(result, type):
        return result
    whole = replace(result, **{field.name: part(getattr, field.name) for field in fields(result)})
    return _stretched_estimate(whole, others) if isinstance(whole, Estimate) else whole


def stretched_bounds(
    result: Any, others: list[list[Any]], names: tuple[str, str, str], level: float
) -> tuple[Array, Array]:
    """The new low and high. ``names`` are those of the result's value, low and high."""
    value = getattr(result, names[0])
    scale = critical_value(level) / critical_value(SCENARIO_LEVEL)
    bounds = []
    for sign, side in ((-1, names[1]), (1, names[2])):
        own = sign * (getattr(result, side) - value)
        squared = own**2
        for ends in others:
            reaches = [own]
            for end in ends:
                moved = getattr(end, names[0])
                shift, noise = sign * (moved - value), sign * (getattr(end, side) - moved)
                if isinstance(ends, Bounds):
                    reaches.append(shift + noise)
                else:
                    reaches.append(_joint_reach(scale * shift, own, noise))
            squared = squared + np.max(reaches, axis=0) ** 2 - own**2
        bounds.append(value + sign * np.sqrt(squared))
    return bounds[0], bounds[1]


def _joint_reach(shift: Any, own: Any, at_end: Any) -> Array:
    """How far a scenario and sampling noise reach together: their hypotenuse, for even noise.

    The noise changes along the way to the scenario's end, as when a rate divides the outcome.
    """
    along = np.sin(_ANGLES)
    noise = np.multiply.outer(own, 1 - along) + np.multiply.outer(at_end, along)
    return (np.multiply.outer(shift, along) + np.cos(_ANGLES) * noise).max(axis=-1)


def _stretched_estimate(found: Estimate, others: list[list[Any]]) -> Estimate:
    names = ("estimate", "low", "high")
    low, high = map(float, stretched_bounds(found, others, names, found.level))
    towards_zero = found.estimate - low if found.estimate > 0 else high - found.estimate
    if towards_zero == 0:
        return replace(found, low=low, high=high)
    critical = critical_value(found.level)
    p_value = 2 * float(special.ndtr(-critical * abs(found.estimate) / towards_zero))
    return replace(
        found,
        std_error=max(found.std_error, (high - low) / (2 * critical)),
        low=low,
        high=high,
        p_value=max(found.p_value, p_value),
    )
