"""Numbers as people write them: decimal commas, thousands, currencies and percentages."""

from __future__ import annotations

import re

_PLAIN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_DRESSED = re.compile(
    r"(?P<bracket>\()?(?P<sign>[-+\u2212]?)(?P<before>[$€£¥₹]?)\s?(?P<late_sign>-?)"
    r"(?P<digits>[\d.,'\u2019\s]*\d(e[-+]?\d+)?)\s?(?P<after>[%$€£¥₹]?)(?(bracket)\))",
    re.IGNORECASE,
)
# For each decimal mark: digits, which the other mark, a space or an apostrophe may group.
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{other}'\u2019\s])(\d{{2,3}}\2)*\d{{3}})([{mark}]\d+)?(e[-+]?\d+)?",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_TRUTH = {"true": 1.0, "false": 0.0}


def looks_like_number(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text) or _DRESSED.fullmatch(text)) or text.casefold() in _TRUTH


def unit_of(text: str) -> str:
    """The currency or per cent sign, or ""."""
    match = _DRESSED.fullmatch(text)
    return match["before"] + match["after"] if match else ""


def read_number(text: str, decimal: str, unit: str = "") -> float | None:
    """The number, if the text is one with this decimal mark and this unit."""
    if not unit and _PLAIN.fullmatch(text) and (decimal == "." or "." not in text):
        return float(text)
    if not (match := _DRESSED.fullmatch(text)):
        return _TRUTH.get(text.casefold())
    signs = (match["bracket"] or "") + match["sign"] + match["late_sign"]
    digits = match["digits"]
    if unit_of(text) != unit or len(signs) > 1 or not _DIGITS[decimal].fullmatch(digits):
        return None
    number = float(re.sub(rf"[^\deE+\-{decimal}]", "", digits).replace(",", "."))
    return number * (1 if signs in ("", "+") else -1) / (100 if unit == "%" else 1)
