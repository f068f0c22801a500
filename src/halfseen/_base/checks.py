"""Checks of the settings that users pass."""

from __future__ import annotations

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from halfseen.errors import InputError, nearest


def require_count(name: str, value: Any, least: int, *words: Any, most: int | None = None) -> None:
    """Check that a setting is a whole number in range, or one of ``words``."""
    is_count = isinstance(value, Integral) and least <= int(value) <= (most or int(value))
    if not (is_count or value in words):
        others = "".join(f", or {word!r}" for word in words)
        limit = "up" if most is None else f"to {most:,}"
        raise InputError(
            f"{name} is {value!r}.", f"Give a whole number from {least} {limit}{others}."
        )


def require_share(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) <= 1):
        raise InputError(f"{name} is {value!r}.", "Give a number above 0, up to 1.")


def require_flag(name: str, value: Any) -> None:
    if value not in (True, False):  # the text "False" would count as true
        raise InputError(f"{name} is {value!r}.", "Give True or False.")


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"There is no {name} {value!r}.", nearest(value, choices))
