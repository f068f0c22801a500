"""Numbers as a reader wants them."""

from __future__ import annotations

from collections.abc import Callable

from halfseen.inference import Estimate


def amount(value: float) -> str:
    """Three significant digits, or the whole number where that has more."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def arm_name(name: str) -> str:
    """A bare number does not read as a name."""
    return name if any(c.isalpha() for c in name) else f"arm {name}"


def count(value: float) -> str:
    return f"{value:,.0f}"


def signed(value: float) -> str:
    return ("+" if value > 0 else "") + amount(value)


def percent(share: float) -> str:
    return f"{amount(100 * share)}%"


def with_interval(estimate: Estimate, write: Callable[[float], str] = amount) -> str:
    return f"{write(estimate.estimate)} ({write(estimate.low)} to {write(estimate.high)})"


def in_sentence(estimate: Estimate, write: Callable[[float], str] = amount, unit: str = "") -> str:
    interval = f"95% interval {write(estimate.low)} to {write(estimate.high)}"
    return f"{write(estimate.estimate)}{unit} ({interval})"


def chance(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"{p_value:.2g}"


def sample_note(n_rows: int, is_sample: bool, what: str) -> str:
    return f" {what} rest on an even sample of {count(n_rows)} rows." * is_sample
