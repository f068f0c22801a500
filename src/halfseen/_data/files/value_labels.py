"""Columns of Stata and SPSS files whose codes have labels, such as 1 for "placebo"."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, replace

import numpy as np

from halfseen._data.tables.columns import Column
from halfseen._data.tables.labels import label_key
from halfseen._data.tables.numerals import looks_like_number, read_number
from halfseen._data.tables.text import is_missing
from halfseen.errors import InputError


@dataclass(frozen=True)
class LabelledCodes:
    """A column of codes as text, and the labels of some or all of them."""

    codes: Column
    labels: dict[str, str]

    @property
    def named(self) -> Column:
        """The column as the statistics program shows it."""
        levels = [self.labels.get(code, code) for code in self.codes.levels or []]
        reading = replace(self.codes.reading, labels=tuple(self.labels.items()))
        return replace(self.codes, levels=levels, reading=reading)

    def as_meant(self) -> Column:
        """Labels where every code has one; else the numbers, which some labels only describe."""
        if self._is_complete or not all(map(looks_like_number, self._present)):
            return self.named
        return self._measured()

    def as_numbers(self) -> Column:
        """For where numbers are needed: the labels if they are numbers, else the codes."""
        is_numeric = all(looks_like_number(self.labels.get(code, "")) for code in self._present)
        return self.named if is_numeric else self._measured()

    def holding(self, values: list[str]) -> Column:
        """The codes if more of these values are among them than among the labels."""
        wanted = set(map(label_key, values))
        # With the codes that no row has, so that a few rows are read as all would be.
        codes = [*self.labels, *(self.codes.levels or [])]
        among_labels, among_codes = (
            len(wanted.intersection(map(label_key, texts)))
            for texts in ([self.labels.get(code, code) for code in codes], codes)
        )
        if among_labels == 0 and wanted & {"high", "low"}:
            return self.as_numbers()
        return self.codes if among_codes > among_labels else self.named

    @property
    def _present(self) -> list[str]:
        return [code for code in self.codes.levels or [] if not is_missing(code)]

    @property
    def _is_complete(self) -> bool:
        return all(code in self.labels for code in self._present)

    def _measured(self) -> Column:
        """The codes, unless a labelled one lies apart from the rest, as 999 for "refused" does."""
        numbers = {code: read_number(code.replace(",", "."), ".") for code in self._present}
        known = {code: number for code, number in numbers.items() if number is not None}
        # Where all have labels, the scale is the run of codes that starts lowest, from 0 up.
        scale = [number for code, number in known.items() if code not in self.labels]
        scale = scale or [min((n for n in known.values() if n >= 0), default=0)]
        low, high = min(scale), max(scale)
        for number in np.sort(list(known.values())):
            high = number if high < number <= high + 1 else high
        for number in np.sort(list(known.values()))[::-1]:
            low = number if low - 1 <= number < low and not number < 0 <= low else low
        for code, number in known.items():
            # Zero starts most scales, however far the next value is.
            if number != 0 and not low <= number <= high:
                name = self.codes.name
                raise InputError(
                    f"Column {name!r} holds numbers, but its {code} is labelled "
                    f"{self.labels[code]!r}.",
                    f"If that means no value, add --missing {shlex.quote(f'{name}={code}')}; if "
                    f"it is a real number, add --codes {shlex.quote(name)}.",
                )
        return self.codes
