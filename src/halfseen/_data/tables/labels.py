"""Arms, outcomes and labels: which value is the control, and which one counts as 1."""

from __future__ import annotations

import re
import shlex
import unicodedata
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.tables.columns import Column, read_column, recode, used_codes
from halfseen._data.tables.parsing import as_numbers
from halfseen._data.tables.text import holds_numbers, is_missing, level_text
from halfseen._data.tables.vectors import require_finite, require_no_gaps
from halfseen._parallel.blocks import look_up
from halfseen.errors import InputError, listed, nearest, row_name, warn

MOST_ARMS = 100  # their codes must fit in a signed byte
_WIDEST_SCALE = 1e100  # variances need the squares of amounts

_NOTHING = re.compile(r"[$€£¥₹]?\s*[-\u2013\u2014]+\s*[%$€£¥₹]?|none|nil", re.IGNORECASE)
_TRUTH = {"false": "0", "true": "1"}
YES = frozenset({"1", "yes", "y"})
NO = frozenset({"0", "-1", "no", "n"})


@dataclass(frozen=True)
class Labels:
    """Each row's code, -1 where missing, and the value that each code stands for."""

    codes: Array
    values: list[Any]

    def find(self, wanted: Any) -> int | None:
        """The code of a value, whatever its spacing, letter case or numeric type."""
        keys = [label_key(value) for value in self.values]
        return keys.index(label_key(wanted)) if label_key(wanted) in keys else None


@dataclass(frozen=True)
class Outcome:
    """Outcomes as numbers. Binary ones are 1 for ``positive`` and 0 otherwise."""

    values: Array
    is_binary: bool
    positive: Any = None
    negative: Any = None
    """The other value, where there is just one."""


def label_key(value: Any) -> str:
    """What spellings of one label share: "Yes" and "yes ", or 1, "1.0" and True."""
    text = unicodedata.normalize("NFKC", level_text(value)).casefold()
    return _TRUTH.get(text, text)


def label_array(values: list[Any]) -> Array:
    """NumPy alone would make text of the numbers among them."""
    return np.array(values, dtype=object if any(isinstance(v, str) for v in values) else None)


def yes_among(labels: Labels) -> str | None:
    """Where the values are 0 and 1, no and yes, or n and y: the key of the second."""
    keys, pairs = set(map(label_key, labels.values)), (("0", "1"), ("no", "yes"), ("n", "y"))
    return next((yes for no, yes in pairs if keys <= {no, yes}), None)


def read_labels(column: Column, keep: Any = None, fold_case: bool = True) -> Labels:
    """The distinct labels, sorted. ``keep`` is a value that must not be read as missing."""
    codes, values = column.coded()
    keys = list(map(label_key if fold_case else level_text, values))
    among_numbers = all(is_missing(key, True) or _sort_key(key)[0] < np.inf for key in keys)
    spelling: dict[str, Any] = {}
    for code in sorted(used_codes(codes, len(values)), key=lambda code: str(values[code]).strip()):
        is_gap = is_missing(keys[code], among_numbers and keys[code] != "none")
        if not is_gap or (keep is not None and keys[code] == label_key(keep)):
            value = values[code]
            plain = value if isinstance(value, int | float) else str(value).strip()
            spelling.setdefault(keys[code], plain)
    order = sorted(spelling, key=_sort_key)
    rank = {key: code for code, key in enumerate(order)}
    new_codes = [rank.get(key, -1) for key in keys]
    if new_codes != list(range(len(values))):
        codes = recode(codes, new_codes)
    return Labels(codes, [spelling[key] for key in order])


def read_arms(treatment: Any, control: Any) -> Labels:
    """The arms, with the control as code 0."""
    labels = read_labels(read_column(treatment, "treatment"), control)
    _require_complete(labels, "arm")
    arms = labels.values
    if len(arms) < 2:
        raise InputError(
            f"Every row is in the same arm, {listed(arms)}.",
            "An effect needs both control and treated rows.",
        )
    if len(arms) > MOST_ARMS:
        raise InputError(
            f"The treatment has {len(arms):,} different values; the limit is {MOST_ARMS} arms.",
            "Check that it is the right column, and group doses into a few arms.",
        )
    if control is None and [label_key(arm) for arm in arms] != ["0", "1"]:
        raise InputError(
            f"Which arm is the control? The arms are {listed(arms)}.",
            "Name it with control=.",
            "Name it with --control.",
        )
    first = 0 if control is None else labels.find(control)
    if first is None:
        raise InputError(f"No row is in the control arm {control!r}.", nearest(control, arms))
    order = [first, *(code for code in range(len(arms)) if code != first)]
    codes = labels.codes if first == 0 else look_up(np.argsort(order), labels.codes)
    return Labels(codes.astype(np.int8, copy=False), [arms[code] for code in order])


def read_outcome(
    y: Any, pos_label: Any, what: str = "outcome", may_lack_positives: bool = False
) -> Outcome:
    """A binary outcome or, where it has more than two numeric values, a continuous one."""
    if y is None:
        raise InputError(
            f"This requires y to be passed, but the target y is None: give the {what}."
        )
    column = read_column(y, what)
    if pos_label is None and is_continuous(column):
        require_no_dash(column)
        amounts = as_numbers(column).astype(float, copy=False)
        require_finite(amounts, what)
        if not 1 / _WIDEST_SCALE < (size := max(amounts.max(), -amounts.min())) < _WIDEST_SCALE:
            raise InputError(
                f"The largest {what} is {size:.1g} in size.",
                "If it is a code for a missing value, leave those rows out; else change the units.",
            )
        return Outcome(amounts, is_binary=False)
    labels = read_labels(column, pos_label)
    _require_complete(labels, what)
    positive = _clear_positive(labels, what) if pos_label is None else pos_label
    code = labels.find(positive)
    is_all_negative = label_key(positive) in YES and _all_negative(labels)
    if code is None and not (is_all_negative or (may_lack_positives and len(labels.values) == 1)):
        raise InputError(f"No row has the {what} {positive!r}.", nearest(positive, labels.values))
    if len(labels.values) > 2:
        others = [value for other, value in enumerate(labels.values) if other != code]
        warn(f"The {what} counts as 1 where it is {positive!r}, and as 0 for {listed(others)}.")
    if code is None:
        return Outcome(np.zeros_like(labels.codes, float), True, positive)
    negative = labels.values[1 - code] if len(labels.values) == 2 else None
    return Outcome((labels.codes == code).astype(float), True, labels.values[code], negative)


def has_outcome(column: Column, keep: Any = None) -> Array:
    """Which rows have a value. ``keep`` is one that must not be read as missing."""
    if column.levels is None:
        return ~np.isnan(column.values)
    if keep is None and is_continuous(column):
        require_no_dash(column)
    return read_labels(column, keep).codes >= 0


def with_zeros(column: Column, keep: Any = None) -> Column:
    """The column with 0 for each missing value or, among yes and no, with its own no."""
    if column.levels is None:
        return replace(column, values=np.where(np.isnan(column.values), 0, column.values))
    labels = read_labels(column, keep)
    keys = [label_key(value) for value in labels.values]
    is_flag = len(keys) <= 2 and set(keys) <= YES | NO
    zeros = [code for code, key in enumerate(keys) if key == "0" or (is_flag and key in NO)]
    codes = np.where(labels.codes < 0, zeros[0] if zeros else len(keys), labels.codes)
    return replace(column, values=codes, levels=[*labels.values, "0"])


def read_labelled(s: Any, pos_label: Any, may_lack_positives: bool = False) -> Outcome:
    """Positive-unlabeled labels: 1 for a labelled row."""
    labelled = read_outcome(s, pos_label, "label", may_lack_positives)
    if not labelled.is_binary:
        raise InputError(
            "The label is continuous or has more than two values. "
            "Only binary classification is supported.",
            "Name the value that marks a labelled row with pos_label=.",
            "Name the value that marks a labelled row with --positive.",
        )
    return labelled


def with_one_spelling(labels: Labels, positive: Any, what: str) -> Labels:
    """Hand-typed answers, with 1, yes and ``positive`` as one value, and 0 and no as another."""
    own, keys = label_key(positive), [label_key(value) for value in labels.values]
    is_yes = [key == own or key in YES for key in keys]
    others = [key for key, yes in zip(keys, is_yes, strict=True) if not yes]
    if own in NO or (sum(is_yes) < 2 and (len(others) < 2 or not NO & set(others))):
        return labels
    if unclear := [labels.values[keys.index(key)] for key in others if key not in NO]:
        raise InputError(
            f"Some {what} rows say {listed(unclear)}, which is neither yes nor no.",
            "Write 1 or 0, and leave the rows whose class is unknown empty.",
        )
    return Labels(recode(labels.codes, list(map(int, is_yes))), [0, 1])


def require_no_dash(outcome: Column, keep: Any = None) -> None:
    """Accounts write zero as a dash, and leaving those rows out would bias every effect."""
    for code, level in enumerate(outcome.levels or []):
        text = level_text(level)
        if not _NOTHING.fullmatch(text) or (keep is not None and label_key(keep) == text.lower()):
            continue
        if (rows := outcome.values == code).any():
            marker = shlex.quote(f"{outcome.name}={text}")
            raise InputError(
                f"Column {outcome.name!r} has {text!r} in {row_name(int(rows.argmax()))}. "
                "Does that mean zero, or that the value is unknown?",
                "If zero, replace it by 0. If unknown, leave those rows out.",
                f"If zero, replace it by 0 in the file. If unknown, add --missing {marker}",
            )


def is_continuous(column: Column) -> bool:
    """Whether the column holds more than two different numbers."""
    if not holds_numbers(column):
        return False
    if column.levels is not None:
        return len(read_labels(column).values) > 2
    values = column.values
    if len(values) == 0:
        return False
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return bool(((values > low) & (values < high)).any())


def _clear_positive(labels: Labels, what: str) -> Any:
    keys = [label_key(value) for value in labels.values]
    yes = [value for value, key in zip(labels.values, keys, strict=True) if key in YES]
    if len(keys) > 2 or len(yes) > 1 or sum(key in NO for key in keys) + len(yes) < len(keys):
        raise InputError(
            f"Which {what} counts as positive? The values are {listed(labels.values)}.",
            "Name it with pos_label=. Between two amounts, an effect is a share of their gap.",
            f"Name it with {'--positive' if what == 'label' else '--good'}.",
        )
    if not yes and len(keys) == 2:
        raise InputError(
            f"Neither {what}, {listed(labels.values)}, reads as positive.", "Recode it as 0 and 1."
        )
    return yes[0] if yes else 1


def _all_negative(labels: Labels) -> bool:
    return all(label_key(value) in NO for value in labels.values)


def _require_complete(labels: Labels, what: str) -> None:
    if len(labels.codes) == 0:
        raise InputError(f"The {what} has no rows.", "Give at least a few rows.")
    require_no_gaps(labels.codes < 0, what)


def _sort_key(key: str) -> tuple[float, str]:
    try:
        return float(key), key
    except ValueError:
        return np.inf, key
