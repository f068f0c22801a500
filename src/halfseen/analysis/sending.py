"""The list for a campaign that is partly random, and the commands that read it back."""

from __future__ import annotations

import re
import shlex
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.files.spelling import join_list, split_list
from halfseen._data.tables.labels import label_key
from halfseen._data.tables.numerals import looks_like_number
from halfseen.analysis.campaign import PLANNED, chance_column, is_list_column, propensity_option
from halfseen.analysis.choices import Money, Run, TrialChoice, option_text, recording_keyword
from halfseen.analysis.money import Prices
from halfseen.analysis.new_trial import arm_names
from halfseen.analysis.saved_advice import SavedAdvice
from halfseen.errors import InputError, listed
from halfseen.policy.holdout import Draw
from halfseen.report.wording import arm_name

PRICES = ("value", "cost", "conversion_cost")
# A spreadsheet could take it for a formula, so it would be written with an apostrophe.
_SIGNED_POWER = re.compile(r"[-+]\d+(\.\d+)?[eE][-+]?\d{1,3}")


def share_of(given: str | None, option: str) -> float:
    if given is None:
        return 0.0
    try:
        share = float(given[:-1]) / 100 if given.endswith("%") else float(given)
    except ValueError:
        share = np.nan
    if not 0 < share < 1:
        raise InputError(f"{option} is {given!r}.", "Give a share between 0 and 1, as 0.1 or 10%.")
    return share


@dataclass(frozen=True)
class Sending:
    """``groups`` names the column by which the arms were drawn, if any."""

    model: Any
    draw: Draw
    prices: Prices
    features: list[str]
    groups: str | None

    def columns(self, taken: list[str]) -> dict[str, Array]:
        """The chances, and all that a new fit needs but the outcome. ``taken`` lead the list."""
        selection, names = self.prices.selection, arm_names(self.model)
        table = {PLANNED: np.array(names)[self.draw.planned]}
        table |= dict(zip(map(chance_column, names), self.draw.chances.T, strict=True))
        moment = (selection.choice.as_of or "").strip()
        spared = (group.column for _, group in SavedAdvice.of(self.model.notes_).spared)
        wanted = {*self.features, *self.prices.columns, *spared, self.groups, moment}
        carried = [name for name in selection.data.names if name in wanted]
        if clashes := [n for n in carried if n in table or (is_list_column(n) and n in taken)]:
            raise InputError(
                f"The list has its own {listed(clashes)}, and cannot also carry the file's.",
                "Rename what clashes, and fit the model again if it is a feature.",
            )
        cells = {name: selection.kept(selection.data.text(name)) for name in carried}
        return table | {name: _in_full(text) for name, text in cells.items() if name not in taken}

    def commands(self, run: Run, source: Any, trained: TrialChoice, typed: Money) -> list[str]:
        """To paste once the outcome is added. Arms that no row could mix allow only the first."""
        selection, is_given = self.prices.selection, self.draw.chances.max(axis=0) > 0
        names = arm_names(self.model)
        arms = [name for name, is_used in zip(names, is_given, strict=True) if is_used]
        if len(arms) < 2:
            return []
        file, as_of = str(run.out or "LIST"), selection.choice.as_of
        design = {"treatment": "arm", "propensity": propensity_option(arms), "groups": self.groups}
        own = {name: getattr(typed, name) for name in PRICES}
        reading = {"missing": run.form.missing, "dates": run.form.dates}
        lines = [_line("target", [str(source), file], design | own | reading | {"as_of": as_of})]
        if not self.draw.chances[:, is_given].all(axis=1).any():
            return lines
        schema = self.model._encoder.schema
        moment = None if schema.as_of is None else schema.names[schema.as_of]
        features = [name for name in self.features if name != moment]
        coded = [
            schema.names[place]
            for place, levels in schema.categories.items()
            if schema.names[place] in features and all(map(looks_like_number, levels))
        ]
        missing = filter(None, (run.form.missing, self._trained_missing()))
        shared = design | _outcome_options(trained) | reading
        shared |= {"features": option_text(features, "features"), "as_of": as_of or moment}
        shared |= {"categorical": option_text(coded, "categorical"), "missing": ",".join(missing)}
        shared |= {name: _for_arms(getattr(self.prices.given, name), arms) for name in PRICES}
        shared |= {"guardrail": self.model.notes_.get("guardrail")}
        shared |= {"rename": self._renamed([*features, *self.prices.columns], arms, trained)}
        # The list's first column is the row's number, and any second one here its identifier.
        named = {"id": next(iter(list(selection.identity())[1:]), None)}
        scores = option_text({arm: f"uplift_{arm}" for arm in arms[1:]}, "score")
        return [
            *lines,
            _line("uplift", [file], shared | named | {"out": "refit"}),
            _line("evaluate", [file], {"score": scores if len(names) > 2 else "uplift"} | shared),
        ]

    @property
    def guardrails(self) -> list[str]:
        parts = split_list(str(self.model.notes_.get("guardrail") or ""))
        return [part.rpartition("=")[0].strip() for part in parts]

    def _renamed(self, carried: list[str], arms: list[str], trained: TrialChoice) -> str:
        """The fit's display names, less those of what the list lacks."""
        saved, selection = SavedAdvice.of(self.model.notes_), self.prices.selection
        added = [trained.outcome, trained.follow_up.time, trained.follow_up.event, *self.guardrails]
        names = {old: new for old, new in saved.column_names.items() if old in (*carried, *added)}
        for arm in arms:
            if (new := saved.arm_names.get(arm, arm_name(arm))) != arm_name(arm):
                names[f"arm:{arm}"] = new
        for (column, value), new in saved.value_names.items():
            if column in added or (
                column in carried and value in selection.kept(selection.data.text(column))
            ):
                names[f"{column}:{value}"] = new
        return join_list(f"{old}={new}" for old, new in names.items())

    def _trained_missing(self) -> str:
        """Training's --missing, less the codes of columns that the list lacks."""
        parts = split_list(str(self.model.notes_.get("missing") or ""))
        kept = [p for p in parts if "=" not in p or p.rpartition("=")[0].strip() in self.features]
        return option_text(kept, "missing")


def _outcome_options(trained: TrialChoice) -> dict[str, Any]:
    names = ("control", "outcome", "good", "cap", "missing_outcome")
    recording = {recording_keyword(name): each for name, each in asdict(trained.recording).items()}
    return {name: getattr(trained, name) for name in names} | asdict(trained.follow_up) | recording


def _for_arms(price: str | None, arms: list[str]) -> str | None:
    """A price by arm, without the arms that no one was given."""
    if price is None or "=" not in price:
        return price
    keys = set(map(label_key, arms))
    kept = [part for part in split_list(price) if label_key(part.rpartition("=")[0]) in keys]
    return option_text(kept, "features") or price


def _line(command: str, files: list[str], options: dict[str, Any]) -> str:
    words = ["halfseen", command, *files]
    for name, given in options.items():
        if given is not None and given is not False and given != "":
            words += [f"--{name.replace('_', '-')}", *[str(given)] * (given is not True)]
    return shlex.join(words)


def _in_full(cells: Array) -> Array:
    """The cells as written, but for -1e-05 and its like."""
    plain = [f"{Decimal(c):f}" if _SIGNED_POWER.fullmatch(c) else c for c in cells.tolist()]
    return np.array(plain, dtype=object)
