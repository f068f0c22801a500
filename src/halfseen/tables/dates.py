"""Dates as people write them, as days since 1970."""

from __future__ import annotations

import re
from datetime import UTC, datetime

ORDERS = ("dmy", "mdy", "ymd")

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_TIME = (
    r"(?:(?:,? |:)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)?)?"
)
_WRITTEN = [
    re.compile(date + _TIME, re.IGNORECASE)
    for date in (
        r"(\d{4}|\d\d?)[-/](\d\d?)[-/](\d{4}|\d\d?)",
        # With points, shorter forms are more often versions or codes.
        r"(\d\d?)\. ?(\d\d?)\. ?(\d{4})",
        r"(\d{4}|\d\d)\.(\d\d)\.(\d\d)",
        r"(\d{4})年(\d\d?)月(\d\d?)日",
        r"(\d{4}|\d\d?)[-/ ]?([a-z]{3,9})\.?[-/ ]?(\d{4}|\d\d)",
        r"([a-z]{3,9})\.? (\d\d?),? (\d{4})",
    )
]
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, 9)
}
_FIRST_SHORT_YEAR = 1950


def may_start_date(text: str) -> bool:
    return not text[:1].isalpha() or text[:3].lower() in _MONTHS


def looks_like_date(text: str) -> bool:
    if _ISO.fullmatch(text):
        return True
    return bool(_parts(text)) and any(read_date(text, order) is not None for order in ORDERS)


def date_orders(text: str, given: str | None) -> tuple[str, ...]:
    """The orders of day, month and year that a column with this date may have."""
    match = _parts(text)
    if match is None or (len(match[1]) == 4 and match[1].isdigit()):
        return ("ymd",)
    if match[1].isalpha():
        return ("mdy",)
    if match[2].isalpha():
        return ("ymd",) if given == "ymd" and len(match[3]) < 4 else ("dmy",)
    return ORDERS if given is None else (given,)


def read_date(text: str, order: str) -> float | None:
    """Days since 1970, if the text is a date in this order."""
    try:
        if _ISO.fullmatch(text):
            moment = datetime.fromisoformat(text) if order == "ymd" else None
        else:
            moment = _moment(match, order) if (match := _parts(text)) else None
    except ValueError:
        return None
    if moment is None:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400


def has_unclear_century(text: str, order: str) -> bool:
    """Whether a year of two digits is near the turn from 2049 to 1950, as births can be."""
    match = _parts(text)
    year = match[order.index("y") + 1] if match else ""
    return len(year) == 2 and 40 <= int(year) < 60


def _parts(text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(text) for pattern in _WRITTEN)), None)


def _moment(match: re.Match[str], order: str) -> datetime | None:
    day, month, year = (match[order.index(part) + 1] for part in "dmy")
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    return datetime(
        int(year) if len(year) == 4 else _FIRST_SHORT_YEAR + (int(year) - _FIRST_SHORT_YEAR) % 100,
        _MONTHS.get(month.lower()) or int(month),
        int(day),
        hour,
        int(match["minute"] or 0),
        int(float(match["second"] or 0)),
    )
