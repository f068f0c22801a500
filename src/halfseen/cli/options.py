"""The options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def text(description: str, metavar: str = "COL") -> Any:
    return Option(help=description, metavar=metavar, show_default=False)


def share(description: str) -> Any:
    """A number that may be written as 0.1 or as 10%."""

    def number(given: Any) -> float:
        return float(str(given).removesuffix("%")) / (100 if str(given).endswith("%") else 1)

    return Option(help=description, metavar="SHARE", show_default=False, parser=number)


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

Features = Annotated[list[str] | None, text("The columns that were known beforehand.", "A,B")]
Exclude = Annotated[list[str] | None, text("Use every other column but these.", "A,B")]
AllFeatures = Annotated[bool, Option("--all-features", help="Use every other column.")]
Baseline = Annotated[list[str] | None, text("Vouch for columns that a check has stopped.", "A,B")]
AdjustFor = Annotated[
    list[str] | None,
    text("Columns that remove confounding or noise, and are not ranked by.", "A,B"),
]
Categorical = Annotated[
    list[str] | None, text("Columns to read as categories, not numbers.", "A,B")
]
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
Estimand = Annotated[
    str, text("Whom the effect is for: ate (default), att, atc or overlap.", "NAME")
]
Strata = Annotated[
    list[str] | None, text("Sites or waves, each with its own share of the arms.", "A,B")
]
Bands = Annotated[str | None, text("Cut a numeric treatment into arms at these values.", "EDGES")]
Afterwards = Annotated[
    list[str] | None, text("Columns measured after treatment: left out, with no question.", "A,B")
]
Received = Annotated[str | None, text("The treatment taken; adds the effect on compliers.")]
MissingOutcome = Annotated[str | None, text("What a blank outcome means: lost or zero.", "NAME")]
Cap = Annotated[
    str | None, text("Analyse the outcome capped at this: 500, 99.9% or LOW:HIGH.", "N")
]
Subgroups = Annotated[
    list[str] | None, text("Factors chosen beforehand, to compare effects by.", "A,B")
]
Guardrail = Annotated[
    list[str] | None,
    text("Outcomes that must not worsen, and their good direction.", "COL=high|low"),
]
Rename = Annotated[
    list[str] | None,
    text("Display names for columns, arms, and values as COL:VALUE.", "OLD=NEW,..."),
]

Value = Annotated[
    str | None, text("What one good outcome, or unit, is worth; ARM=...,... by arm.", "COL|NUMBER")
]
Cost = Annotated[str | None, text("The cost of treating one; ARM=...,... by arm.", "COL|NUMBER")]
ConversionCost = Annotated[
    str | None, text("Paid only if a treated person converts; ARM=...,... by arm.", "COL|NUMBER")
]
MaxTreated = Annotated[
    str | None, text("The most people to treat, as 500 or 20%; ARM=...,... by arm.", "N")
]

Time = Annotated[str | None, text("In place of --outcome: the time to the event or last contact.")]
Event = Annotated[str | None, text("Whether that time ended in the event.", "COL[=VALUE]")]
Horizon = Annotated[float | None, text("The time at which the arms are compared.", "TIME")]
Measure = Annotated[
    str | None, text("survival (default), risk, restricted-mean or time-lost.", "NAME")
]
Competing = Annotated[
    list[str] | None,
    text("What rules the event out: values of --event, or COL[=VALUE][@TIME].", "A,B"),
]
Censored = Annotated[list[str] | None, text("The values of --event that end follow-up.", "A,B")]

Underreported = Annotated[
    bool, Option("--underreported", help="Some outcomes went unrecorded; the next five imply it.")
]
RecordingFeatures = Annotated[
    list[str] | None, text("What recording depends on, besides the arm.", "A,B")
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


class TrialOptions:
    """Those of both uplift and evaluate, which stand where a command has a ``Trial``."""

    observational: Observational = False
    estimand: Estimand = "ate"
    adjust_for: AdjustFor = None
    baseline: Baseline = None
    categorical: Categorical = None
    as_of: AsOf = None
    strata: Strata = None
    bands: Bands = None
    afterwards: Afterwards = None
    received: Received = None
    missing_outcome: MissingOutcome = None
    cap: Cap = None
    subgroups: Subgroups = None
    guardrail: Guardrail = None
    rename: Rename = None
    time: Time = None
    event: Event = None
    horizon: Horizon = None
    measure: Measure = None
    competing: Competing = None
    censored: Censored = None
    underreported: Underreported = False
    recording_features: RecordingFeatures = None
    audited: Audited = None
    recording_rate: RecordingRate = None
    recording_ratio: RecordingRatio = None
    recorded: Recorded = None
    value: Value = None
    cost: Cost = None
    conversion_cost: ConversionCost = None
    max_treated: MaxTreated = None


Trial = TrialOptions | None
