"""Dates as people write them, as days since 1970, and durations as days."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta

ORDERS = ("dmy", "mdy", "ymd")

# BigQuery ends a timestamp with " UTC", and Snowflake puts a space before the offset.
_ISO = re.compile(
    r"(?P<moment>\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?)?)"
    r"(?:(?<=.{16}) ?(?:Z|UTC|GMT|(?P<offset>[-+]\d\d(?::?\d\d)?)))?"
)
_WITH_OTHER_ZONE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")
_DURATION = re.compile(r"(?:(-?\d+) days?,? )?([-+]?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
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
_USUAL_YEARS = (1960, 2039)  # settle the century of a two-digit year, where training gave none
_EPOCH, _SECONDS_A_DAY = datetime(1970, 1, 1), 86_400
# A century is clear if the other lies so many years farther from the years that are expected.
_YEARS_TO_BE_CLEAR = 20
# Databases write "never" or "not yet" as a date far outside these years, such as 9999-12-31.
REAL_DAYS = tuple((datetime(year, 1, 1) - _EPOCH).days for year in (1000, 2900))


def may_start_date(text: str) -> bool:
    return not text[:1].isalpha() or text[:3].lower() in _MONTHS


def looks_like_date(text: str) -> bool:
    if _ISO.fullmatch(text) or _WITH_OTHER_ZONE.fullmatch(text):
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


def read_date(text: str, order: str, years: tuple[int, ...] = ()) -> float | None:
    """Days since 1970, if the text is a date in this order. ``years`` are those expected."""
    try:
        if iso := _ISO.fullmatch(text):
            plain = iso["moment"] + (iso["offset"] or "")
            moment = datetime.fromisoformat(plain) if order == "ymd" else None
        else:
            moment = _moment(match, order, years) if (match := _parts(text)) else None
    except ValueError:
        return None
    if moment is None:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / _SECONDS_A_DAY


def read_option_date(text: str) -> float | None:
    """A date typed as an option. It must start with its year in full, which settles the order."""
    return read_date(text, "ymd") if text[:4].isdigit() else None


def moment_of(days: float, digits: int = 0) -> datetime:
    """The moment so many days after 1970, rounded to decimals of a second, within the calendar."""
    try:
        return _EPOCH + timedelta(seconds=round(_SECONDS_A_DAY * float(days), digits))
    except OverflowError:
        return datetime.max if days > 0 else datetime.min


def date_text(days: float) -> str:
    """As 2024-12-31, with as much of the time as is not zero."""
    text = moment_of(days).isoformat(" ", "seconds")
    return text.removesuffix(" 00:00:00").removesuffix(":00")


def read_duration(text: str) -> float | None:
    """Days, if the text is like 36:00:00, 9:30 or 1 days 12:00:00. Times count from midnight."""
    if not (match := _DURATION.fullmatch(text)):
        return None
    days, sign, hours, minutes, seconds = match.groups()
    part = (3600 * float(hours) + 60 * int(minutes) + float(seconds or 0)) / _SECONDS_A_DAY
    return float(days or 0) + (-part if sign == "-" else part)


def has_unclear_century(text: str, order: str, years: tuple[int, ...] = ()) -> bool:
    """Whether a year of two digits fits the expected ``years`` about as well in two centuries."""
    match = None if _ISO.fullmatch(text) else _parts(text)
    year = match[order.index("y") + 1] if match else ""
    if len(year) != 2:
        return False
    (nearest, _), (next_nearest, _) = _centuries(int(year), years)[:2]
    return next_nearest - nearest < _YEARS_TO_BE_CLEAR


def decades(first_day: float, last_day: float) -> tuple[int, int]:
    """The first and the last year of the decades that these days lie in."""
    first, last = (int(1970 + day / 365.2425) // 10 * 10 for day in (first_day, last_day))
    return first, last + 9


def _centuries(short_year: int, years: tuple[int, ...]) -> list[tuple[int, int]]:
    """The years that it could be, each after its distance from those expected; nearest first."""
    first, last = years or _USUAL_YEARS
    possible = (century + short_year for century in (1800, 1900, 2000))
    return sorted((max(first - year, year - last, 0), year) for year in possible)


def _parts(text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(text) for pattern in _WRITTEN)), None)


def _moment(match: re.Match[str], order: str, years: tuple[int, ...]) -> datetime | None:
    day, month, year = (match[order.index(part) + 1] for part in "dmy")
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    return datetime(
        int(year) if len(year) == 4 else _centuries(int(year), years)[0][1],
        _MONTHS.get(month.lower()) or int(month),
        int(day),
        hour,
        int(match["minute"] or 0),
        int(float(match["second"] or 0)),
    )
