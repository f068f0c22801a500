"""What the report adds for a censored outcome."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from halfseen import plot
from halfseen.arrays import State
from halfseen.report import Report, Section
from halfseen.report.wording import count, percent
from halfseen.survival import Censored
from halfseen.survival.curves import curves_of
from halfseen.tables.text import level_text
from halfseen.trial.data import Trial


def with_follow_up(report: Report, y: Censored, trial: Trial) -> tuple[Report, State]:
    """The report with each arm's follow-up, and the same for the summary."""
    curves = {level_text(arm): curve for arm, curve in curves_of(y, trial).items()}
    counts = {
        arm: {"events": c.n_events, "lost": c.n_lost, "followed": c.n_followed}
        for arm, c in curves.items()
    }
    table = [["Arm", "Events", "Left earlier", "Followed to the horizon", "No event by then"]]
    table += [
        [arm, *map(count, counts[arm].values()), percent(curve.survival[-1])]
        for arm, curve in curves.items()
    ]
    lost = sum(curve.n_lost for curve in curves.values())
    answer = (
        f"{percent(lost / len(trial))} of the rows left follow-up before the horizon, "
        f"{y.horizon:g}. The figures take them to have fared like those of the same arm and "
        "features who stayed."
    )
    section = Section(
        "Follow-up",
        "Kaplan-Meier curves. The effects also adjust for the features, so they differ a little.",
        partial(plot.survival_curves, curves),
        table,
    )
    answers = [*report.answers, answer] if lost else report.answers
    summary = {"measure": y.measure, "horizon": y.horizon, "follow_up": counts}
    return replace(report, answers=answers, sections=[section, *report.sections]), summary
