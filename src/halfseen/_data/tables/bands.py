"""A numeric treatment: refusing one with many tiny arms, and cutting it into bands."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.tables.labels import MOST_ARMS, Labels
from halfseen._data.tables.text import level_text
from halfseen._parallel.blocks import look_up
from halfseen.errors import InputError

_MOST_DOSES = 8  # so few amounts are taken as arms, whatever their sizes
# An arm is tiny below so many rows, or so many for each arm: the best of many wins by luck.
_FEWEST_ROWS, _ROWS_FOR_EACH_ARM = 20, 2
_MOST_TINY_ARMS = 2  # more suggest a measured amount, and not planned doses


def require_few_amounts(arms: Labels, control: Any, name: str = "The treatment") -> None:
    """Refuse numbers that make many tiny arms, and offer edges for three bands."""
    if len(arms.values) <= _MOST_DOSES or None in (values := [*map(_number, arms.values)]):
        return
    sizes = np.bincount(arms.codes.astype(np.intp) + 1, minlength=len(values) + 1)[1:]
    fewest = max(_FEWEST_ROWS, _ROWS_FOR_EACH_ARM * len(values))
    if (n_tiny := int((sizes < fewest).sum())) <= _MOST_TINY_ARMS and len(values) <= MOST_ARMS:
        return
    amounts, base = np.array(values, float), _number(control)
    is_treated = amounts != (amounts.min() if base is None else base)
    edges = _edges_for(amounts[is_treated], sizes[is_treated])
    shown = "CONTROL" if base is None else level_text(base)
    how = "Put the amounts in a few bands, with the control as an arm of its own, such as"
    other = "If they are codes for different treatments, write them as text."
    raise InputError(
        f"{name} has {len(values):,} different amounts, and each would be an arm"
        + (
            f", {n_tiny:,} of them with fewer than {fewest} rows."
            if len(values) <= MOST_ARMS
            else f"; the limit is {MOST_ARMS} arms."
        ),
        f"{other} {how} np.where(treatment == {shown}, 0, 1 + np.searchsorted("
        f"[{', '.join(edges)}], treatment)), whose control is 0.",
        f"{other} {how} by adding: --bands{'=' if edges[0][0] == '-' else ' '}{','.join(edges)}",
    )


def banded(amounts: Array, edges: list[str], control: Any, name: str) -> Labels:
    """The control's amount, then each band that has rows. A band includes its upper edge."""
    cuts: Any = [_number(edge) for edge in edges]
    if not cuts or None in cuts or any(low >= high for low, high in pairwise(cuts)):
        raise InputError(
            f"--bands is {','.join(edges)!r}.", "Give rising numbers, as in --bands 0.5,2"
        )
    if (base := _number(control)) is None:
        raise InputError(
            f"Which amount of {name!r} is the control? It stays an arm of its own.",
            "Name it with --control.",
        )
    texts = [*map(level_text, cuts)]
    middle = [f"{name} over {low} up to {high}" for low, high in pairwise(texts)]
    names = [level_text(base), f"{name} at most {texts[0]}", *middle, f"{name} over {texts[-1]}"]
    # The margin keeps an amount that was stored in single precision on the side it was meant for.
    limits = np.array(cuts) + 1e-7 * np.abs(cuts)
    codes = np.where(
        np.abs(amounts - base) <= 1e-7 * abs(base), 1, 2 + np.searchsorted(limits, amounts)
    )
    codes = np.where(np.isnan(amounts), 0, codes)
    is_used = np.bincount(codes, minlength=len(names) + 1)[1:] > 0
    kept = [each for each, used in zip(names, is_used, strict=True) if used]
    return Labels(look_up(np.append(-1, is_used.cumsum() - 1), codes), kept)


def are_bands(arms: Labels) -> bool:
    """Whether the arms already have the names of bands."""
    return any(" over " in str(arm) or " at most " in str(arm) for arm in arms.values)


def _number(value: Any) -> float | None:
    try:
        return number if np.isfinite(number := float(value)) else None
    except (TypeError, ValueError):
        return None


def _edges_for(amounts: Array, sizes: Array) -> list[str]:
    """Round numbers near the terciles."""
    terciles = np.quantile(amounts, [1 / 3, 2 / 3], weights=sizes, method="inverted_cdf")
    width = np.ptp(terciles) or np.ptp(amounts)
    decimals = -int(np.floor(np.log10(width / 2)))
    edges = np.round(np.ceil(np.round(terciles * 10.0**decimals, 6)) / 10.0**decimals, decimals)
    return [level_text(float(edge)) for edge in np.unique(edges)]
