"""Stata, SPSS and SAS store dates and durations as numbers, whose display format gives the unit."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

_SAS_START, _SPSS_START = datetime(1960, 1, 1), datetime(1582, 10, 14)  # Stata's is SAS's
# The midnights that followed a leap second, which Stata's %tC counts.
_LEAPS = sorted(
    [datetime(year, 1, 1) for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999)]
    + [datetime(year, 1, 1) for year in (2006, 2009, 2017)]
    + [datetime(year, 7, 1) for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997)]
    + [datetime(year, 7, 1) for year in (2012, 2015)]
)


def _day(days: float) -> date:
    return (_SAS_START + timedelta(days)).date()


def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=seconds)


def _moment(start: datetime, seconds: float) -> datetime:
    # At billions of seconds, a float's last microseconds are noise.
    return start + timedelta(milliseconds=round(1000 * seconds))


def _moment_with_leaps(milliseconds: float) -> datetime:
    moment = _moment(_SAS_START, milliseconds / 1000)
    for midnight in _LEAPS:
        if moment >= midnight:
            moment -= timedelta(seconds=1)
    return moment


def _week(weeks: float) -> date:
    """Stata's years have 52 weeks, of which the first starts on 1 January."""
    years, week = divmod(int(weeks // 1), 52)
    return date(1960 + years, 1, 1) + timedelta(weeks=week)


def _period(months_each: int, periods: float) -> date:
    years, month = divmod(months_each * int(periods // 1), 12)
    return date(1960 + years, month + 1, 1)


_WIDTH = r"\d*\.?\d*"
_UNITS: dict[str, dict[str, Callable[[float], Any]]] = {
    "Stata": {
        r"%-?t?d.*": _day,
        r"%-?tc.*": lambda milliseconds: _moment(_SAS_START, milliseconds / 1000),
        r"%-?tC.*": _moment_with_leaps,
        r"%-?tw.*": _week,
        r"%-?tm.*": partial(_period, 1),
        r"%-?tq.*": partial(_period, 3),
        r"%-?th.*": partial(_period, 6),
        r"%-?ty.*": lambda year: date(int(year), 1, 1),
    },
    "SPSS": {
        rf"([AEJS]?DATE|QYR|MOYR|WKYR){_WIDTH}": lambda s: _moment(_SPSS_START, s).date(),
        rf"(DATETIME|YMDHMS){_WIDTH}": partial(_moment, _SPSS_START),
        rf"[DM]?TIME{_WIDTH}": _duration,
    },
    "SAS": {
        r"(?i)(DATE|DAY|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH|MONYY|QTRR?|YEAR|YYMON"
        r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYQZ|(WEEK|WORD)DAT[EX]|WEEKDAY"
        r"|(YY)?WEEK[UVW]|(B|E|IS|ND)8601DA|NLDATE[A-Z]*|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
        rf"|HDATE|HEBDATE|MINGUO|NENGO){_WIDTH}": _day,
        r"(?i)(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|NLDATM[A-Z]*"
        rf"|(B|E|IS|ND)8601(D[NTXZ]|LX)|[A-Z]{{3}}DFDT){_WIDTH}": partial(_moment, _SAS_START),
        rf"(?i)(TIME|HHMM|HOUR|MMSS|NLTIME|(B|E|IS|ND)8601(T[MXZ]|LZ)){_WIDTH}": _duration,
        # These show the time of day, also of a value that has a date.
        rf"(?i)(TOD|TIMEAMPM|NLTIMAP){_WIDTH}": lambda seconds: _duration(seconds % 86_400),
    },
}


def as_times(values: list[Any], program: str, display_format: str) -> list[Any]:
    """The values as the dates, moments or durations that the format makes them, if it does.

    A week, month, quarter, half-year or year is its first day.
    """
    for pattern, convert in _UNITS[program].items():
        if re.fullmatch(pattern, display_format):
            return [_converted(value, convert) for value in values]
    return values


def _converted(value: Any, convert: Callable[[float], Any]) -> Any:
    try:
        return convert(value) if isinstance(value, int | float) else value
    except (OverflowError, ValueError):  # a code such as 99999999, which --missing can then name
        return value
