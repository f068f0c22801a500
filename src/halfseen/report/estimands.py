"""Words for what stands beside the average effect: contrasts, subgroups, compliers, confounding."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from halfseen._base.arrays import State
from halfseen._base.results import ResultTable
from halfseen.inference import ALPHA, Estimate, holm
from halfseen.report import Passage, Section
from halfseen.report.figures import subgroup_plot
from halfseen.report.wording import (
    Wording,
    amount,
    chance,
    count,
    percent,
    sample_note,
    with_interval,
)

if TYPE_CHECKING:
    from halfseen.analysis.risk_strata import Variation
    from halfseen.effects import ComplierEffect, RiskStrata, Sensitivity

_MOST_SLOPES = 8  # the clearest; the summary has them all
_MOST_PLOTTED = 40  # more subgroups get a table, and no forest plot


def contrast_passage(contrasts: dict[tuple[str, str], Estimate], wording: Wording) -> Passage:
    rows = [
        [wording.arm(arm), wording.arm(versus), wording.cell(found)]
        for (arm, versus), found in contrasts.items()
    ]
    text = f"The change in {wording.outcome} from giving one arm in place of another."
    table = [["Arm", "In place of", wording.headed("Difference")], *rows]
    return Passage(sections=[Section("Between the treated arms", text, table=table)] * bool(rows))


def subgroup_passage(table: ResultTable, tests: list[State], wording: Wording) -> Passage:
    is_several = len(set(table["arm"])) > 1
    answers = [
        f"The effect of {wording.arm(test['arm'])} differs by {wording.column(test['column'])}."
        for test in tests
        if test["adjusted_p_value"] < ALPHA
    ]
    if tests and not answers:
        answers = ["There is no evidence that the effect differs between the subgroups named."]
    header = ["Subgroup", "Control", "Treated", wording.headed("Difference"), "p, interaction"]
    lines, last = [["Arm"] * is_several + header], None
    for row in table:
        is_first, last = last != (key := (row["arm"], row["column"])), key
        lines.append(
            [wording.arm(row["arm"])] * is_several
            + [f"{wording.column(row['column'])}: {wording.value(row['column'], row['subgroup'])}"]
            + [_crude(row, side, wording) for side in ("control", "treated")]
            + [wording.cell(row["effect"]), _chance(row["interaction_p_value"]) * is_first]
        )
    text = (
        f"The change in {wording.outcome} within each subgroup, adjusted like the average effect; "
        "the arms' figures are crude. The intervals hold for all the subgroups at once. Go by "
        "each factor's test of interaction, and not by which intervals exclude zero."
    )
    if len(tests) > 1:
        text += f" The {len(tests)} tests are shown unadjusted; the answer above allows for them."
    if len(table) > _MOST_PLOTTED:
        return Passage(answers, [Section("Subgroups", text, table=lines)])
    text += f" Counts are of {'events and ' * (table[0]['control_events'] is not None)}rows, "
    text += "the treated first. The dashed line is the overall effect."
    figures = Section("The subgroups' figures", table=lines, is_diagnostic=True)
    return Passage(answers, [Section("Subgroups", text, subgroup_plot(table, wording)), figures])


def variation_passage(found: Variation, wording: Wording) -> Passage:
    note = sample_note(found.n_sampled or 0, found.n_sampled is not None, "These figures")
    sections = [
        _risk_section(arm, strata, found.is_opposite, note, wording)
        for arm, strata in found.strata.items()
        if strata.discriminates
    ]
    sections += [
        _slope_section(arm, rows[1:], note, wording)
        for arm, rows in found.slopes.items()
        if rows[1:]
    ]
    return Passage(sections=sections)


def complier_passage(
    effects: dict[str, ComplierEffect], shares: dict[str, float], wording: Wording
) -> Passage:
    answers, lines = [], [["Arm", "Received it", "Compliers"]]
    lines[0] += [wording.headed(f"Effect of {what}") for what in ("assignment", "receiving it")]
    lines.append([wording.control, percent(shares[wording.control_arm]), "", "", ""])
    for arm, found in effects.items():
        name, share = wording.arm(arm), percent(found.uptake.estimate)
        answers.append(
            f"Being assigned to {name} made {share} of people receive it. For them, receiving it "
            f"changes {wording.outcome} by {wording.effect(found)}. Every other figure is the "
            "effect of being assigned."
            if found.is_bounded
            else f"Being assigned to {name} is not shown to change who receives it, so the data "
            "cannot tell the effect of receiving it."
        )
        cells = [percent(shares[arm]), with_interval(found.uptake, percent)]
        cells += [
            wording.cell(found.assignment),
            wording.cell(found) if found.is_bounded else "unknown",
        ]
        lines.append([name, *cells])
    text = (
        "Compliers receive the treatment if they are assigned to it, and not otherwise. Their "
        "effect (CACE) assumes that assignment acts only through what is received, and that no one "
        "does the opposite of their assignment. It need not hold for anyone else."
    )
    return Passage(answers, [Section("Those who received the treatment", text, table=lines)])


def confounding_passage(arms: dict[str, Sensitivity], wording: Wording) -> Passage:
    answers = [
        _hidden(arm, found, wording) for arm, found in arms.items() if found.robustness_value_limit
    ]
    lines = [["", *map(wording.arm, arms)]]
    for title, name, write in (
        ("E-value", "e_value", amount),
        ("Robustness value", "robustness_value", percent),
    ):
        lines.append([title, *(write(getattr(found, name)) for found in arms.values())])
        limits = (write(getattr(found, f"{name}_limit")) for found in arms.values())
        lines.append([f"{title}, for the interval's nearer end", *limits])
    if None not in (rows := [found.strongest for found in arms.values()]):
        cells = {
            "Strongest feature": lambda row: wording.column(row["feature"]),
            "Its share of the outcome": lambda row: percent(row["outcome_share"]),
            "Its share of the treatment": lambda row: percent(row["treatment_share"]),
            "Most bias from one as strong": lambda row: wording.change(row["bias"]).lstrip("+-"),
        }
        lines += [[title, *map(write, rows)] for title, write in cells.items()]
    text = (
        "A confounder that is not among the features could explain the effect away only if its "
        "risk ratio with the treatment or with the outcome reached the E-value, and its share of "
        "what the features leave unexplained in one of them reached the robustness value. The "
        "strongest feature is a yardstick, not a limit: features that repeat each other look weak."
    )
    return Passage(answers, [Section("Hidden confounding", text, table=lines)])


def _hidden(arm: str, found: Sensitivity, wording: Wording) -> str:
    text = (
        f"A hidden confounder that explained {100 * found.robustness_value_limit:.2g}% of what is "
        "left of both treatment and outcome could erase the evidence for an effect of "
        + wording.arm(arm)
    )
    if found.strongest is None:
        return f"{text}."
    name = wording.column(found.strongest["feature"])
    enough = "would not be" if found.withstands_strongest else "could be"
    return f"{text}; one as strong as {name}, the strongest feature measured, {enough} enough."


def _risk_section(
    arm: str, found: RiskStrata, is_opposite: bool, note: str, wording: Wording
) -> Section:
    rows = found.table.rows[:: -1 if wording.is_opposite else 1]
    is_turned = is_opposite != wording.is_opposite
    lines = [
        [
            "Stratum",
            "People, control + treated",
            "Control",
            "Treated",
            wording.headed("Difference"),
        ]
    ]
    lines[0] += ["Ratio" + " of the opposite" * is_turned]
    lines += [
        [f"{place}{', lowest' * (place == 1)}{', highest' * (place == len(rows))}"]
        + [f"{count(row['control_seen'])} + {count(row['treated_seen'])}"]
        + [wording.level(row[f"{side}_mean"].estimate) for side in ("control", "treated")]
        + [wording.cell(row["difference"])]
        + ["" if math.isnan(row["ratio"].estimate) else with_interval(row["ratio"])]
        for place, row in enumerate(rows, start=1)
    ]
    tests = map(_chance, (found.difference_p_value, found.ratio_p_value))
    lines.append(["p, all equal", "", "", "", *tests])
    text = f"People are ranked by {wording.outcome} as predicted for them under the control, by "
    text += "models that did not see them. The figures are adjusted like the average effect."
    text += " The ratio is of the opposite outcome, which is the rarer." * is_turned
    if found.follows_risk:
        scale = "ratio" if (found.ratio_p_value or 0) >= ALPHA else "odds ratio"
        text += f" The difference varies, but no more than one {scale} for everyone would explain."
    if not any(line[-1] for line in lines[1:]):
        lines = [line[:-1] for line in lines]
    what = ("risk" if wording.is_lower_better else "rate") if wording.is_chance else "level"
    title = f"Effect of {wording.arm(arm)} by baseline {what}"
    return Section(title, text + note, table=lines, is_diagnostic=not found.varies)


def _slope_section(arm: str, rows: list[State], note: str, wording: Wording) -> Section:
    adjusted = holm([row["coefficient"].p_value for row in rows])
    clearest = sorted(
        zip(adjusted, rows, strict=True), key=lambda each: each[1]["coefficient"].p_value
    )
    lines = [["Feature", wording.headed("Change in the effect"), "p, adjusted"]]
    lines += [
        [wording.rule(row["term"]), wording.cell(row["coefficient"]), chance(p_value)]
        for p_value, row in clearest[:_MOST_SLOPES]
    ]
    text = (
        f"How the effect on {wording.outcome} changes with one more unit of a feature, or with a "
        "level in place of the commonest, while the others stay the same (the best linear "
        f"projection). The p-values allow for all {len(rows)} terms, and the clearest come first."
    )
    title = f"Slopes of the effect of {wording.arm(arm)}"
    return Section(title, text + note, table=lines, is_diagnostic=True)


def _crude(row: State, side: str, wording: Wording) -> str:
    return f"{wording.level(row[f'{side}_crude'])} of {count(row[f'{side}_seen'])}"


def _chance(p_value: float | None) -> str:
    return "" if p_value is None else chance(p_value)
