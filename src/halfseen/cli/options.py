"""The options that several commands share, and what they hold once parsed."""

from __future__ import annotations

from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from halfseen.files.form import FileForm


def text(description: str, metavar: str = "COL") -> Any:
    return Option(help=description, metavar=metavar, show_default=False)


File = Annotated[
    Path,
    Argument(
        metavar="FILE",
        help="A CSV, TSV, Parquet, Excel, Stata, SAS or SPSS file, or a folder of Parquet files.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model.halfseen file.")]
Folder = Annotated[Path, text("The folder for the results.", "DIR")]
OutFile = Annotated[Path, text("The CSV or Parquet file to write.", "FILE")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Seed = Annotated[int, Option(min=0, help="Seeds the splits into folds.")]
Scheduler = Annotated[str | None, text("Work on the Dask cluster there.", "ADDRESS")]

Features = Annotated[str | None, text("The columns that were known beforehand.", "A,B")]
Exclude = Annotated[str | None, text("Use every other column but these.", "A,B")]
AllFeatures = Annotated[bool, Option("--all-features", help="Use every other column.")]
Baseline = Annotated[str | None, text("Vouch for columns that a check has stopped.", "A,B")]
Categorical = Annotated[str | None, text("Columns to read as categories, not numbers.", "A,B")]
Id = Annotated[str | None, Option("--id", metavar="COL", help="A column to copy to the output.")]
Groups = Annotated[str | None, text("Clusters, or people who have several rows.")]
AsOf = Annotated[str | None, text("Count dates in days before this moment.", "COL|DATE")]
AllowDrift = Annotated[
    bool, Option("--allow-drift", help="Go on although the rows are unlike those of training.")
]
Weight = Annotated[str | None, text("Sampling weights.")]

Treatment = Annotated[str | None, text("The column with each row's arm.")]
Control = Annotated[str | None, text("The control arm.", "VALUE")]
Outcome = Annotated[str | None, text("The column with the outcome.")]
Good = Annotated[str | None, text("The good outcome(s), or high or low for an amount.", "VALUE")]
Propensity = Annotated[
    str | None,
    text("The known chance of treatment; ARM=COL,... for several arms.", "COL|NUMBER"),
]
Observational = Annotated[
    bool, Option("--observational", help="Not randomised: estimate the chance of each arm.")
]
Time = Annotated[str | None, text("In place of --outcome: the time to the event or last contact.")]
Event = Annotated[str | None, text("Whether that time ended in the event.", "COL[=VALUE]")]
Horizon = Annotated[float | None, text("The time at which the arms are compared.", "TIME")]
Measure = Annotated[str | None, text("survival (default) or restricted-mean.", "NAME")]

Underreported = Annotated[
    bool, Option("--underreported", help="Some outcomes went unrecorded; the next five imply it.")
]
RecordingFeatures = Annotated[
    str | None, text("What recording depends on, besides the arm.", "A,B")
]
Audited = Annotated[str | None, text("The true outcome, in rows checked at random.")]
RecordingRate = Annotated[
    str | None, text("The known chance of a record; ARM=...,... by arm.", "COL|NUMBER")
]
RecordingRatio = Annotated[
    str | None, text("The known treated rate over the control's; ARM=...,... by arm.", "NUMBER")
]
Recorded = Annotated[str | None, text("The outcome's value that is sometimes missed.", "VALUE")]

Label = Annotated[str | None, text("The column that marks the known positives.")]
Positive = Annotated[str | None, text("Its value for a known positive.", "VALUE")]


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


@dataclass(frozen=True)
class RecordingChoice(_Optional):
    underreported: bool = False
    features: str | None = None
    audited: str | None = None
    rate: str | None = None
    ratio: str | None = None
    recorded: str | None = None


@dataclass(frozen=True)
class TrialChoice:
    treatment: str | None
    control: str | None
    outcome: str | None
    good: str | None
    propensity: str | None = None
    observational: bool = False
    follow_up: FollowUpChoice = field(default_factory=FollowUpChoice)
    recording: RecordingChoice = field(default_factory=RecordingChoice)


@dataclass(frozen=True)
class Run:
    """Where a command reads and writes, and the words that repeat it."""

    file: Path
    out: Path | None
    overwrite: bool
    words: list[str]
    seed: int = 0
    form: FileForm = field(default_factory=FileForm)
    scheduler: str | None = None
    client: Any = None
    """The connection to the scheduler, once it is made."""
