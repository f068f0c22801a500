"""What a model remembers of its trial's decision, so that a later list of people heeds it."""

from __future__ import annotations

from dataclasses import dataclass

from halfseen._base.arrays import Array, State
from halfseen._data.files.datafile import DataFile
from halfseen.analysis.groups import Group
from halfseen.analysis.saved_notes import reading_notes
from halfseen.errors import InputError


@dataclass(frozen=True)
class SavedAdvice:
    """``withheld`` arms go to no one, and ``spared`` pairs an arm with a group that it may harm.

    ``harmed`` holds those pairs whose harm is clear. Exploring can still learn about the others.
    ``choice`` is the decision's, and ``arms`` are those that it gives, unless scores pick the arm.
    ``is_stale`` says that the scores failed on later rows. The rest are the display names.
    """

    cautions: list[str]
    withheld: list[str]
    spared: list[tuple[str, Group]]
    harmed: list[tuple[str, Group]]
    choice: str
    arms: list[str]
    is_stale: bool
    arm_names: dict[str, str]
    column_names: dict[str, str]
    value_names: dict[tuple[str, str], str]

    @classmethod
    def of(cls, notes: State) -> SavedAdvice:
        """Empty for a model that was saved without a decision."""
        saved = notes.get("advice", {"cautions": [], "withheld": [], "spared": []})
        with reading_notes():
            spared = [(str(each["arm"]), Group.from_state(each)) for each in saved["spared"]]
            pairs = zip(spared, saved["spared"], strict=True)
            harmed = [pair for pair, each in pairs if each["is_clear"]]
            return cls(
                [*map(str, saved["cautions"])],
                [*map(str, saved["withheld"])],
                spared,
                harmed,
                str(saved.get("treat", "")),
                [*map(str, saved.get("arms", []))],
                bool(saved.get("is_stale")),
                {str(arm): str(name) for arm, name in saved.get("arm_names", [])},
                {str(column): str(name) for column, name in saved.get("column_names", [])},
                {(str(c), str(v)): str(name) for c, v, name in saved.get("value_names", [])},
            )

    @property
    def trusts_scores(self) -> bool:
        return not self.is_stale and self.choice != "some"

    def notes(self) -> State:
        spared = [
            {"arm": arm, "is_clear": (arm, group) in self.harmed, **group.state()}
            for arm, group in self.spared
        ]
        saved = {
            "cautions": self.cautions,
            "withheld": self.withheld,
            "spared": spared,
            "treat": self.choice,
            "arms": self.arms,
            "is_stale": self.is_stale,
            "arm_names": [*map(list, self.arm_names.items())],
            "column_names": [*map(list, self.column_names.items())],
            "value_names": [[*key, name] for key, name in self.value_names.items()],
        }
        return {"advice": saved}

    def barred(self, data: DataFile, is_exploring: bool = False) -> dict[str, Array]:
        """By arm, a mask of the file's rows that must not get it."""
        barred = {arm: data.constant(True) for arm in self.withheld}
        for arm, group in self.harmed if is_exploring else self.spared:
            if group.column not in data.names:
                raise InputError(
                    f"The file lacks {group.column!r}, by which the trial found people whom "
                    "treatment may harm.",
                    "Add that column, so that they can be left out.",
                )
            barred[arm] = barred.get(arm, False) | group.mask(data)
        return barred
