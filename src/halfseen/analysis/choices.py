"""What the user chose, written as on the command line. Model files hold some of these fields."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import astuple, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from halfseen._data.files.form import FileForm
from halfseen._data.files.spelling import join_list
from halfseen._data.tables.text import level_text
from halfseen.errors import InputError, nearest


@dataclass(frozen=True)
class ColumnChoice:
    features: str | None = None
    exclude: str | None = None
    all_features: bool = False
    baseline: str | None = None
    categorical: str | None = None
    id: str | None = None
    groups: str | None = None
    weight: str | None = None
    as_of: str | None = None

    @property
    def has_features(self) -> bool:
        return self.all_features or self.features is not None or self.exclude is not None


@dataclass(frozen=True)
class _Optional:
    @property
    def is_given(self) -> bool:
        return any(value is not None and value is not False for value in astuple(self))


@dataclass(frozen=True)
class FollowUpChoice(_Optional):
    time: str | None = None
    event: str | None = None
    horizon: float | None = None
    measure: str | None = None
    competing: str | None = None
    censored: str | None = None


@dataclass(frozen=True)
class RecordingChoice(_Optional):
    underreported: bool = False
    features: str | None = None
    audited: str | None = None
    rate: str | None = None
    ratio: str | None = None
    recorded: str | None = None


@dataclass(frozen=True)
class Money:
    budget: float | None = None
    max_treated: str | None = None
    cost: str | None = None
    value: str | None = None
    conversion_cost: str | None = None
    holdout: str | None = None
    explore: str | None = None


@dataclass(frozen=True)
class TrialChoice:
    treatment: str | None = None
    control: str | None = None
    outcome: str | None = None
    good: str | None = None
    propensity: str | None = None
    observational: bool = False
    estimand: str = "ate"
    adjust_for: str | None = None
    strata: str | None = None
    bands: str | None = None
    afterwards: str | None = None
    received: str | None = None
    missing_outcome: str | None = None
    cap: str | None = None
    subgroups: str | None = None
    guardrail: str | None = None
    split_by: str | None = None
    compare: str | None = None
    rename: str | None = None
    money: Money = field(default_factory=Money)
    follow_up: FollowUpChoice = field(default_factory=FollowUpChoice)
    recording: RecordingChoice = field(default_factory=RecordingChoice)

    @property
    def needing_memory(self) -> str | None:
        """The first thing chosen that cannot run in blocks."""
        needs = {
            "A time to an event": self.follow_up.is_given,
            "An under-recorded outcome": self.recording.is_given,
            "--max-treated": self.money.max_treated is not None,
            "--split-by": self.split_by is not None,
        }
        return next((what for what, is_chosen in needs.items() if is_chosen), None)


@dataclass(frozen=True)
class LabelChoice:
    label: str
    positive: str | None = None
    propensity_features: str | None = None
    propensity: str | None = None
    scar: bool = False
    prior: Any = None
    audited: str | None = None
    case_control: bool = False
    audit_probability: str | None = None
    reviewed: str | None = None
    labelling: str = "constant"
    precision: float | None = None


@dataclass(frozen=True)
class Run:
    """Where a job reads and writes, and the words that repeat it."""

    table: Any
    """A path or a data frame."""
    out: Path | None = None
    overwrite: bool = False
    command: str = ""
    seed: int = 0
    form: FileForm = field(default_factory=FileForm)
    scheduler: str | None = None
    client: Any = None
    """The connection to the scheduler, once it is made."""


_NOT_TEXT = {"horizon", "prior", "precision", "budget", "header_row"}
_LISTS = {
    "adjust_for",
    "features",
    "exclude",
    "baseline",
    "categorical",
    "missing",
    "codes",
    "good",
    "strata",
    "bands",
    "afterwards",
    "subgroups",
    "competing",
    "censored",
}
_RUN_OPTIONS = ("out", "overwrite", "command", "seed", "scheduler")


def chosen(kind: Any, given: Mapping[str, Any], keyword: Callable[[str], str] = str) -> Any:
    """One of the choices above, from the keywords that are named like its fields."""
    found = {}
    for name in (each.name for each in fields(kind)):
        if (value := given.get(key := keyword(name))) is not None:
            is_flag = inspect.get_annotations(kind)[name] == "bool"
            found[name] = value if is_flag or name in _NOT_TEXT else option_text(value, key)
    return kind(**found)


def recording_keyword(name: str) -> str:
    """That of a field of :class:`RecordingChoice`. Its ``features`` are not the model's."""
    return f"recording_{name}" if name in ("features", "rate", "ratio") else name


def run_of(table: Any, options: Mapping[str, Any], columns: Collection[str]) -> Run:
    """The run that the ``options`` describe; they may also hold these choices of columns."""
    known = [*columns, *_RUN_OPTIONS, *(each.name for each in fields(FileForm))]
    if unknown := sorted(set(options) - set(known)):
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}. {nearest(unknown[0], known)}")
    own = {name: options[name] for name in _RUN_OPTIONS if options.get(name) is not None}
    if "out" in own:
        own["out"] = Path(own["out"])
    source = Path(table) if isinstance(table, str | os.PathLike) else table
    return Run(source, form=chosen(FileForm, options), **own)


def option_text(value: Any, name: str) -> str:
    """A value as it would be typed: A,B for a list, and ARM=A,ARM=B for a mapping."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        value = [
            f"{level_text(k)}={level_text(v)}" for k, each in value.items() for v in _all(each)
        ]
    elif not {name, name.rpartition("_")[2]} & _LISTS and np.ndim(value):
        sheet = ", or save a sheet and give its path" * (name in ("audited", "reviewed"))
        raise InputError(
            f"{name} holds several values.", f"Put them in the table, and name that column{sheet}."
        )
    return join_list(map(level_text, _all(value)))


def _all(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
