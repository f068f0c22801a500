"""The commands and their options. The work is imported late, so that help comes quickly."""

from __future__ import annotations

import shlex
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option, Typer

import halfseen
from halfseen.cli import options as o
from halfseen.cli.file_options import with_file_options
from halfseen.cli.imports import import_sklearn
from halfseen.cli.options import text
from halfseen.cli.printing import say
from halfseen.errors import DataWarning

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"halfseen {halfseen.__version__}")
        raise Exit


@app.callback()
def _top(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Learn from outcomes that are only half seen. To start, try:

    \b
    halfseen demo
    halfseen uplift --help
    """


@app.command()
def demo(
    kind: Annotated[str, Argument(metavar="[uplift|pu|underreported]")] = "uplift",
    out: Annotated[Path | None, text("The folder; halfseen-demo/KIND by default.", "DIR")] = None,
) -> None:
    """Simulate a file, and analyse it.

    \b
    halfseen demo pu --out demo
    """
    from halfseen.cli.demo import prepare_demo

    words = prepare_demo(kind, out)
    app(words, prog_name="halfseen", obj=words, standalone_mode=False)


@app.command()
@with_file_options
def uplift(
    context: Context,
    file: o.File,
    out: o.Folder,
    treatment: o.Treatment,
    outcome: o.Outcome = None,
    control: o.Control = None,
    good: o.Good = None,
    features: o.Features = None,
    exclude: o.Exclude = None,
    all_features: o.AllFeatures = False,
    id_: o.Id = None,
    groups: o.Groups = None,
    weight: o.Weight = None,
    propensity: o.Propensity = None,
    trial: o.Trial = None,
    split_by: Annotated[
        str | None, text("Also fit on the earlier rows, and validate on the later.", "COL[=DATE]")
    ] = None,
    method: Annotated[
        str | None,
        text(
            "auto (default), two-model, class-transform, co-training, tree, forest, boost, "
            "s-learner, x-learner, r-learner or dr-learner.",
            "NAME",
        ),
    ] = None,
    seed: o.Seed = 0,
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Find out whether a treatment helps, and whom.

    \b
    halfseen uplift trial.csv --treatment arm --control placebo \\
        --outcome died --good 0 --features age,sex,stage --out results
    """
    _analyse(context, "analyze_uplift")


@app.command()
@with_file_options
def pu(
    context: Context,
    file: o.File,
    out: o.Folder,
    label: Annotated[str, text("The column that marks the known positives.")],
    positive: o.Positive = None,
    propensity_features: Annotated[
        list[str] | None, text("What labelling depends on.", "A,B")
    ] = None,
    propensity: Annotated[
        str | None, text("A positive's known chance of a label.", "COL|NUMBER")
    ] = None,
    scar: Annotated[
        bool, Option("--scar", help="Every positive has the same chance of a label.")
    ] = False,
    features: o.Features = None,
    exclude: o.Exclude = None,
    all_features: o.AllFeatures = False,
    id_: o.Id = None,
    groups: o.Groups = None,
    weight: o.Weight = None,
    baseline: o.Baseline = None,
    categorical: o.Categorical = None,
    as_of: o.AsOf = None,
    labelling: Annotated[
        str, text("constant (default), or increasing: clear cases more.", "NAME")
    ] = "constant",
    prior: Annotated[
        str | None, text("The known share of positives, as 0.2 or 0.1:0.3.", "P")
    ] = None,
    audited: Annotated[
        str | None, text("The true class of a random sample; else empty.", "COL|FILE")
    ] = None,
    audit_probability: Annotated[str | None, text("Each audited row's chance, if unequal.")] = None,
    reviewed: Annotated[
        str | None, text("The true class of rows checked in any order.", "COL|FILE")
    ] = None,
    precision: Annotated[float | None, text("Aim for a list this pure, as 0.8.", "P")] = None,
    case_control: Annotated[
        bool, Option("--case-control", help="The positives are a separate sample.")
    ] = False,
    method: Annotated[
        str | None,
        text(
            "auto (default), linear-sar, sar-em, stratified-scar, boosted-sar, "
            "propensity-weighted, elkan-noto, non-negative or bagging.",
            "NAME",
        ),
    ] = None,
    seed: o.Seed = 0,
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Find the positives that were never labelled.

    \b
    halfseen pu patients.csv --label diagnosed --propensity-features age \\
        --exclude medication --id patient --out results
    """
    _analyse(context, "analyze_pu")


@app.command()
def audit(
    context: Context,
    results: Annotated[Path, Argument(metavar="RESULTS", help="The folder that pu wrote.")],
    out: Annotated[Path, text("The sheet to fill in.", "FILE")],
    margin: Annotated[
        str | None, text("The wanted margin: 50 for the count, 2% for the share.", "N")
    ] = None,
    rows: Annotated[int | None, text("Or else the number of rows to draw.", "N")] = None,
    seed: Annotated[int, Option(min=0, help="Seeds the draw.")] = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Draw the unlabelled rows to check next.

    \b
    halfseen audit results --margin 50 --out audit.csv
    """
    for paragraph in _call(context, "audit").paragraphs:
        say(paragraph, may_wrap=not paragraph.startswith("halfseen "))


@app.command()
@with_file_options
def score(
    context: Context,
    model: o.Model,
    file: o.File,
    out: o.OutFile,
    interval: Annotated[
        bool, Option("--interval", help="Add a 95% interval for each uplift.")
    ] = False,
    outcomes: Annotated[
        bool,
        Option(
            "--outcomes", help="Add each arm's chance of the good value, or its expected amount."
        ),
    ] = False,
    id_: o.Id = None,
    label: Annotated[str | None, text("The known positives; adds hidden and its rank.")] = None,
    positive: o.Positive = None,
    as_of: o.AsOf = None,
    allow_drift: o.AllowDrift = False,
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Score new rows with a saved model.

    \b
    halfseen score results/model.halfseen new.csv --out scores.csv
    """
    say(f"Scored {len(_call(context, 'score')):,} rows into {out}")


@app.command()
@with_file_options
def evaluate(
    context: Context,
    file: o.File,
    score: Annotated[str, text("The scores; ARM=COL,... for one column an arm.")],
    out: Annotated[Path | None, text("A folder for report.html and summary.json.", "DIR")] = None,
    treatment: o.Treatment = None,
    control: o.Control = None,
    outcome: o.Outcome = None,
    good: o.Good = None,
    label: o.Label = None,
    positive: o.Positive = None,
    compare: Annotated[str | None, text("A second uplift score to test against.")] = None,
    folds: Annotated[
        str | None, text("Each row's fold, if the scores were cross-fitted here.")
    ] = None,
    features: Annotated[
        list[str] | None, text("Columns known beforehand, to adjust for.", "A,B")
    ] = None,
    exclude: o.Exclude = None,
    all_features: o.AllFeatures = False,
    groups: o.Groups = None,
    weight: o.Weight = None,
    propensity: Annotated[
        str | None, text("The known chance of treatment, or of a label.", "COL|NUMBER")
    ] = None,
    trial: o.Trial = None,
    seed: o.Seed = 0,
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Judge anyone's scores, on a trial or on labels.

    \b
    halfseen evaluate test.csv --score uplift --treatment arm \\
        --control none --outcome bought --good 1
    halfseen evaluate test.csv --score risk --label known --propensity 0.4
    """
    _analyse(context, "evaluate")


@app.command()
@with_file_options
def target(
    context: Context,
    model: o.Model,
    file: o.File,
    out: Annotated[Path | None, text("The file for the decisions.", "FILE")] = None,
    budget: Annotated[float | None, text("Money if there is a --cost, else people.", "N")] = None,
    max_treated: o.MaxTreated = None,
    cost: o.Cost = None,
    value: o.Value = None,
    conversion_cost: o.ConversionCost = None,
    holdout: Annotated[
        str | None, text("Leave a random share of the chosen untreated, as 10%.", "SHARE")
    ] = None,
    explore: Annotated[
        str | None, text("Give a random share of everyone a random arm, as 5%.", "SHARE")
    ] = None,
    treatment: Annotated[
        str | None, text("Each row's arm, to measure the gain on a new trial.")
    ] = None,
    id_: o.Id = None,
    groups: o.Groups = None,
    propensity: o.Propensity = None,
    observational: o.Observational = False,
    strata: o.Strata = None,
    missing_outcome: o.MissingOutcome = None,
    exclude: Annotated[
        list[str] | None, text("Features not to adjust the new trial for.", "A,B")
    ] = None,
    baseline: o.Baseline = None,
    as_of: o.AsOf = None,
    allow_drift: o.AllowDrift = False,
    seed: Annotated[
        int | None, Option(min=0, help="Seeds ties, and the holdout, which is else drawn afresh.")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Choose whom to treat, and with which arm, under a budget.

    \b
    halfseen target results/model.halfseen customers.csv \\
        --budget 5000 --cost 0.4 --value 12 --out decisions.csv
    """
    for paragraph in _call(context, "target").paragraphs:
        say(paragraph, may_wrap=not paragraph.startswith("halfseen "))
    say("Add --out FILE for the list." if out is None else f"The list is {out}")


@app.command()
def export(
    model: o.Model,
    to: Annotated[str, text("A query, or a file for an ONNX runtime.", "sql|onnx")],
    out: Annotated[Path, text("The file to write.", "FILE")],
    table: Annotated[str | None, text("The table that the query reads.", "NAME")] = None,
    dialect: Annotated[
        str | None,
        text("duckdb (the default), postgres, sqlite, spark, bigquery or snowflake.", "NAME"),
    ] = None,
    keep: Annotated[
        list[str] | None, text("The columns that the query carries over; the id by default.", "A,B")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write a saved model as SQL or ONNX, to score without Python.

    \b
    halfseen export results/model.halfseen --to sql --table customers --out score.sql
    """
    from halfseen.analysis.export import run_export

    size = run_export(model, to, out, table, dialect, _joined(keep), overwrite)
    say(f"Wrote {size:,} bytes to {out}")


@app.command()
def plan(
    context: Context,
    effect: Annotated[
        float | None, text("The difference to detect: 0.02 is two points of a rate.", "NUMBER")
    ] = None,
    rate: Annotated[float | None, o.share("The control's chance of a binary outcome.")] = None,
    sd: Annotated[float | None, text("Or else an amount's standard deviation.", "NUMBER")] = None,
    variation: Annotated[
        float | None, text("Or else the effect's standard deviation between people.", "NUMBER")
    ] = None,
    n_features: Annotated[int | None, text("The features that it may vary with.", "N")] = None,
    people: Annotated[
        int | None, text("The people at hand, to learn what they can detect.", "N")
    ] = None,
    arms: Annotated[int, text("The number of arms, with the control; 2 by default.", "N")] = 2,
    control_share: Annotated[float | None, o.share("Equal arms by default.")] = None,
    power: Annotated[float, o.share("The chance of detecting it; 0.8 by default.")] = 0.8,
    level: Annotated[float, o.share("The confidence level; 0.95 by default.")] = 0.95,
    explained: Annotated[float, o.share("The share of variance that features explain.")] = 0.0,
    lost: Annotated[float, o.share("The share of outcomes that will be lost.")] = 0.0,
    cluster_size: Annotated[float, text("The people in each randomised cluster.", "N")] = 1.0,
    icc: Annotated[float, o.share("The clusters' intraclass correlation.")] = 0.0,
) -> None:
    """Work out how many people a trial needs.

    \b
    halfseen plan --rate 0.1 --effect 0.02
    """
    say(str(halfseen.effects.sample_size(**context.params)))


def _analyse(context: Context, job: str) -> None:
    for paragraph in _call(context, job).paragraphs:
        for line in (lines := f"{paragraph}\n".splitlines(keepends=True))[:-1]:
            say(line.rstrip(), may_wrap=False)
        say(lines[-1], may_wrap=len(lines) == 1)
    if (out := context.params["out"]) is not None:
        say(f"The report is {Path(out, 'report.html')}")


def _joined(value: Any) -> Any:
    """A list may be given in parts: --exclude a --exclude b must not forget a."""
    if not isinstance(value, list | tuple):
        return value
    return ",".join(value) if value else None


def _call(context: Context, job: str) -> Any:
    """The result of the library's call of this name, whose keywords are the command's options."""
    given = {name.rstrip("_"): _joined(value) for name, value in context.params.items()}
    import_sklearn()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # the result holds them as notes
        typed = shlex.join(["halfseen", *context.obj])
        given |= {"table": given.pop("file")} if "file" in given else {}
        result = getattr(halfseen, job)(command=typed, **given)
    for note in result.notes:
        say(f"Note: {note}", sys.stderr)
    return result
