"""A category's levels: which ones a model keeps, and how later cells are matched to them."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.tables.columns import Column, recode
from halfseen._data.tables.dates import looks_like_date, read_duration
from halfseen._data.tables.hashing import too_many_levels
from halfseen._data.tables.labels import label_key
from halfseen._data.tables.parsing import holds_dates
from halfseen._data.tables.reading import DATE, NUMBER, Reading
from halfseen._data.tables.text import is_marked, is_missing, level_text
from halfseen._parallel.blocks import each_block, look_up
from halfseen.errors import InputError, listed

FEWEST_PEOPLE = 5
"""A level that fewer hold could identify them, and its coefficient would tell their outcomes."""
# A few groups that hold this share of all rows are clusters of many people, such as hospitals.
_SHARE_OF_CLUSTERS = 0.1
_NUMERAL = re.compile(r"(-?)0*(\d+?)(?:(?:\.|,(?!\d{3}$))(\d*?)0*)?")
_DECIMAL, _DIGITS_OF_NOISE = re.compile(r"-?\d{1,7}\.\d+"), 12
_GAP, _UNSEEN = -1, -2
BOOLEANS = ("false", "true")
# What else a database may load as a boolean.
TRUTHS = dict.fromkeys(("0", "no", "n", "f", "off"), False)
TRUTHS |= dict.fromkeys(("1", "yes", "y", "t", "on"), True)


@dataclass(frozen=True)
class Coded:
    """Each row's level, -1 where it has none, and the shares of the rows that have none."""

    codes: Array
    counts: Array
    """The rows with no level, and then with each."""
    gap_share: float
    unseen_share: float
    n_unseen_levels: int


@dataclass(frozen=True)
class Levels:
    """The code of each spelling of a category's levels. It is kept, as one row needs it all."""

    texts: list[str]
    reading: Reading

    def coded(self, column: Column) -> Coded:
        if column.is_hashed:
            raise too_many_levels(column.name)
        codes, texts, counts = _tally(column)
        new_codes = np.full(len(counts), _GAP)
        is_text = any(isinstance(each, str) for each in column.levels or ())
        new_codes[list(texts)] = [self._code(text, column.name, is_text) for text in texts.values()]
        n_known, n_unseen = (int(counts[rows].sum()) for rows in (new_codes >= 0, new_codes < _GAP))
        kind = column.reading.kind
        if n_unseen and not n_known and holds_dates(column) and not self._are_dates:
            kind = DATE
        if n_unseen and kind != NUMBER:
            raise InputError(
                f"Column {column.name!r} was a category in training, but holds {kind} here.",
                "Give it as the same text as in training, or fit the model again.",
            )
        n_rows, n_strangers = max(len(column), 1), int(np.count_nonzero(new_codes == _UNSEEN))
        found = look_up(np.append(new_codes.clip(_GAP), _GAP).astype(np.int32), codes)
        sizes = np.bincount(new_codes.clip(_GAP) + 1, counts, 1 + len(self.texts)).astype(float)
        sizes[0] = len(column) - n_known
        return Coded(
            found, sizes, 1 - (n_known + n_unseen) / n_rows, n_unseen / n_rows, n_strangers
        )

    def code_of(self, text: str, is_text: bool = True) -> int | None:
        """The level of one cell; -1 where it has none, and None where it could have several."""
        try:
            return max(self._code(_shortest(level_text(text)), "", is_text), _GAP)
        except InputError:
            return None

    def _code(self, text: str, name: str, is_text: bool) -> int:
        # A reader that made a number of the cell has dropped the zeros that tell 01 from 1.
        if text in self._exact and is_text:
            return self._exact[text]
        if is_marked(text, self.reading.missing):
            return _GAP
        key = _key(text)
        # Of several words for one answer, text takes any. A boolean has lost which one it was.
        answers = self._answers(text, key)[-1 if is_text else 0 :]
        if not answers and (label := self._labels.get(key)) and label in self._exact:
            return self._exact[label]
        alike = answers or self._alike.get(key, [])
        if len(alike) > 1 and _NUMERAL.fullmatch(key):
            if is_text and text != key:
                return _UNSEEN
            raise InputError(
                f"Column {name!r} has {text}, which could be any of training's {listed(alike)}.",
                "Give the column as text, with its zeros and words as they were.",
            )
        return self._exact[alike[-1]] if alike else _GAP if is_missing(text) else _UNSEEN

    def _answers(self, text: str, key: str) -> list[str]:
        """The levels that say the same in other words, as Y does for true."""
        if key not in TRUTHS or key in self._alike:
            return []
        words = [each for word in TRUTHS for each in self._alike.get(word, ())]
        # Unless most levels are such words, 0 or "no" is a stranger: F may stand beside M.
        is_flag = 2 * len(words) > len(self.texts) and not self.reading.labels
        if not (is_flag or text.lower() in BOOLEANS):
            return []
        return [each for each in words if TRUTHS[_key(each)] == TRUTHS[key]]

    @cached_property
    def _are_dates(self) -> bool:
        return not self.texts or any(map(looks_like_date, self.texts))

    @cached_property
    def _exact(self) -> dict[str, int]:
        return dict(zip(self.texts, range(len(self.texts)), strict=True))

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for text in self.texts:
            found.setdefault(_key(text), []).append(text)
        return found

    @cached_property
    def _labels(self) -> dict[str, str]:
        return {_key(code): label for code, label in self.reading.labels}


def learn_levels(column: Column, groups: Array | None) -> Levels:
    """Those that enough people hold, sorted as text: libraries disagree on their order."""
    codes, texts, counts = _tally(column)
    rows: Counter[str] = Counter()
    for code, text in texts.items():
        rows[text] += int(counts[code])
    # Beside empty cells NA must mean something else, such as North America.
    has_blanks = "" in rows or rows.total() < len(column)
    common = sorted(
        text
        for text, count in rows.items()
        if count >= FEWEST_PEOPLE and (not is_missing(text) or (text == "NA" and has_blanks))
    )
    if groups is not None and common:
        place = dict(zip(common, range(len(common)), strict=True))
        level = recode(codes, [place.get(texts.get(code, ""), -1) for code in range(len(counts))])
        holders = np.concatenate(each_block(_some_holders, level, groups))
        people = np.bincount(np.unique(holders) >> 32, minlength=len(common))
        common = [
            text
            for text, count in zip(common, people.tolist(), strict=True)
            if count >= FEWEST_PEOPLE or rows[text] >= _SHARE_OF_CLUSTERS * len(column)
        ]
    kept = set(common)
    labels = tuple(pair for pair in column.reading.labels if pair[1] in kept)
    return Levels(common, Reading(missing=column.reading.missing, labels=labels))


def _tally(column: Column) -> tuple[Array, dict[int, str], Array]:
    """The rows' codes, the text of each code in use, and the rows with each code."""
    codes, values, counts = column.tally
    # A few rows can carry a large category's every level.
    return (
        codes,
        {c: _shortest(level_text(values[c])) for c in np.flatnonzero(counts).tolist()},
        counts,
    )


def _some_holders(level: Array, groups: Array) -> Array:
    """For each level, as many of its groups as need counting, each with the level in high bits."""
    pairs = np.unique((level.astype(np.int64) << 32 | groups)[level >= 0])
    is_needed = np.ones(len(pairs), bool)
    is_needed[FEWEST_PEOPLE:] = pairs[FEWEST_PEOPLE:] >> 32 != pairs[:-FEWEST_PEOPLE] >> 32
    return pairs[is_needed]


def _shortest(text: str) -> str:
    """0.1 for 0.10000000149011612, which is what single precision makes of it."""
    if len(text) < _DIGITS_OF_NOISE or not _DECIMAL.fullmatch(text):
        return text
    single = np.float32(text)
    return str(single) if float(single) == float(text) else text


def _key(text: str) -> str:
    """What spellings of a level share: True, "true" and 1, or "002", "2.0" and 2."""
    key = label_key(_shortest(text))
    if (days := read_duration(key)) is not None:
        return f"{days} days"
    if not (numeral := _NUMERAL.fullmatch(key)):
        return key
    sign, whole, decimals = numeral.groups()
    return f"{sign}{whole}.{decimals or ''}".rstrip(".")
