"""A choice of whom to treat, in words."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from halfseen import policy
from halfseen._base.arrays import Array
from halfseen._data.files.spelling import split_list
from halfseen._data.tables.text import level_text
from halfseen.inference import Estimate
from halfseen.report import Passage, Section
from halfseen.report.wording import (
    Wording,
    amount,
    capitalised,
    count,
    in_sentence,
    in_words,
    signed,
    with_interval,
)

if TYPE_CHECKING:
    from halfseen.analysis.champion import Contest
    from halfseen.analysis.choices import Money
    from halfseen.analysis.saved_advice import SavedAdvice
    from halfseen.policy.holdout import Draw
    from halfseen.policy.valuation import Totals

# With fewer people or groups in the control, a campaign's interval is too wide to be of use.
_FEWEST_CONTROLS = 30


def prices_in_words(money: Money, wording: Wording) -> str:
    """The terms as a sentence; empty if there are none."""
    terms = {
        "one good outcome, or unit, is worth {}": money.value,
        "treating one person costs {}": money.cost,
        "each good outcome of a treated person costs {}": money.conversion_cost,
        "the most to treat is {}": money.max_treated,
    }
    text = "; ".join(form.format(_spelled(each, wording)) for form, each in terms.items() if each)
    return text and f"{capitalised(text)}."


def remembered_in_words(money: Money, wording: Wording) -> list[str]:
    text = prices_in_words(money, wording)
    return [f"{text} That is remembered from the fit, and options override it."] * bool(text)


def _spelled(option: str, wording: Wording) -> str:
    def price(arm: str, given: str) -> str:
        text = f"the amount in {wording.column(given)!r}" if any(map(str.isalpha, given)) else given
        return f"{text} for {wording.arm(level_text(arm))}" if arm else text

    parts = (part.rpartition("=") for part in split_list(option))
    return ", ".join(price(arm.strip(), given.strip()) for arm, _, given in parts)


def advice_in_words(
    saved: SavedAdvice, is_followed: bool, is_repriced: bool, wording: Wording
) -> list[str]:
    """How a list stands to the advice of the model's trial."""
    if saved.choice in ("undecided", "no one"):
        return ["This list has people who are predicted to gain. It is not the trial's advice."]
    if not saved.arms:
        return []
    arms = in_words(map(wording.arm, saved.arms))
    if saved.choice == "some":
        order = "" if saved.is_stale else " The scores only settle who comes first."
        return [f"The trial advised {arms} for as many as the caps allow.{order}"]
    whom = "everyone" if saved.choice == "everyone" else "all but those whom it may harm"
    if is_followed:
        return [f"As the trial advised, the plan gives {arms} to {whom}."]
    why = "the prices are not the trial's" if is_repriced else "that would pass a limit"
    how = "at random" if saved.is_stale else "by their scores, and no one at a predicted loss"
    return [f"The trial advised {arms} for {whom}. As {why}, this list chooses people {how}."]


def totals_in_words(totals: Totals) -> str:
    spending = f", at a cost of {amount(totals.spend)}," if totals.spend else ""
    return (
        f"Treating {count(totals.n_treated)} of these {count(totals.n_people)} people{spending} "
        f"gains {in_sentence(totals.gain, signed)} in all{', after costs' * bool(spending)}. "
        f"{return_in_words(totals.return_on_spend)}"
    ).strip()


def return_in_words(returned: Estimate | None) -> str:
    if returned is None:
        return ""
    return f"Each 1 spent brings back {in_sentence(returned)}, where 1 breaks even."


def contest_in_words(contest: Contest, wording: Wording) -> str:
    assert contest.lead is not None
    sign = 1 if contest.lead.estimate >= 0 else -1
    (first, second), lead = map(wording.phrase, contest.names[::sign]), contest.lead.times(sign)
    gains = "gains" if lead.is_positive else "is not shown to gain"
    return (
        f"Going by {first} {gains} more than going by {second}: {in_sentence(lead, signed)} in "
        f"all, for these {count(contest.own.n_people)} people."
    )


def contest_passage(contest: Contest, wording: Wording) -> Passage:
    terms = prices_in_words(contest.money, wording)
    if contest.money.value is None:
        terms += " Gains are counted in the outcome itself."
    rule = "A score treats those whom it predicts to gain most, and no one at a predicted loss."
    own, other = map(wording.phrase, contest.names)
    answers = [f"{terms} {rule} By {own}: {totals_in_words(contest.own)}"]
    policies = {f"By {own}": contest.own}
    if contest.rival is not None:
        policies[f"By {other}"] = contest.rival
        whom = f"{count(contest.n_disputed)} rows" if contest.n_disputed else "no one"
        answers.append(f"By {other}: {totals_in_words(contest.rival)} The two disagree on {whom}.")
    policies |= {f"Everyone gets {wording.arm(a)}": each for a, each in contest.everyone.items()}
    rows = [
        [
            name,
            count(each.n_treated),
            amount(each.spend),
            with_interval(each.gain, signed),
            with_interval(each.return_on_spend) if each.return_on_spend else "",
        ]
        for name, each in policies.items()
    ]
    header = ["Policy", "Treated", "Spent", "Gain after costs", "Return on each 1 spent"]
    text = f"Totals for these {count(contest.own.n_people)} people, against {wording.control}."
    return Passage(answers, [Section("What the scores gain", text, table=[header, *rows])])


def _decision(plan: policy.Targeting, arms: list[Any], wording: Wording) -> str:
    shares = ", ".join(
        f"{count((plan.arm == arm).sum())} with {wording.arm(level_text(arm))}" for arm in arms
    )
    spending = f", at a cost of {amount(plan.cost)}" if plan.cost else ""
    return f"{count(plan.n_treated)} of {count(len(plan.arm))} rows ({shares}){spending}."


def _lead(unit: str, spend: float, wording: Wording) -> str:
    return f"Compared with {wording.control}, the gain{unit}{', after costs,' * bool(spend)} is"


def targeting_in_words(
    plan: policy.Targeting,
    arms: list[Any],
    gain: Estimate | None,
    unit: str,
    has_forecast: bool,
    has_caps: bool,
    is_ranked: bool,
    wording: Wording,
) -> list[str]:
    sentences = [f"Treat {_decision(plan, arms, wording)}"]
    if not has_forecast:
        return [*sentences, "The gain cannot be forecast, since the rows are unlike the trial's."]
    lead = _lead(unit, plan.cost, wording)
    if gain is None:
        sentences.append(f"{lead} predicted at {amount(plan.predicted_gain)}.")
    elif plan.per_person is None:
        sentences.append(f"{lead} {in_sentence(gain)}, if these rows are like those of the trial.")
    else:
        edge = plan.per_person.versus_random.times(len(plan.arm))
        random = in_sentence(edge) if edge.std_error > 1e-9 * gain.std_error else "0"
        sentences.append(
            f"{lead} {in_sentence(gain)}, and over treating as many at random {random}. Both are "
            "measured on these rows, and hold only if the model never saw them."
        )
    if plan.return_on_spend is not None:
        sentences.append(return_in_words(plan.return_on_spend))
    if gain is not None and plan.n_treated and not gain.is_positive:
        finding = "a loss" if gain.high < 0 else "no clear gain"
        start = "The model ranks these rows first, but the" if is_ranked else "The"
        return [*sentences, f"{start} evidence shows {finding}."]
    if not is_ranked:
        return sentences
    best = plan.curve.best_budget
    where = f"at a budget of {amount(best)}"
    if not plan.curve.is_money:  # a budget counts rows only where nothing has a cost
        where = (
            f"with {count(best)} rows treated"
            if plan.cost
            else f"at a budget of {count(best)} rows"
        )
    kind = "predicted" if plan.gain is None else "measured"
    start = "Without the caps, the" if has_caps else "The"
    return [*sentences, f"{start} {kind} gain peaks {where}."]


def measured_in_words(
    plan: policy.Targeting,
    arms: list[Any],
    totals: Totals,
    unit: str,
    sent: tuple[int, int, float] | None,
    wording: Wording,
) -> list[str]:
    """On a campaign that was partly random.

    ``sent`` is for the plan that it was sent by: how many it chose, and how many got another
    treatment by exploring, with their cost.
    """
    first = f"Treat {_decision(plan, arms, wording)}"
    if sent is not None:
        n_planned, n_explored, cost = sent
        first = (
            f"This campaign's plan chose {count(n_planned)} rows. Its arms went to "
            f"{_decision(plan, arms, wording)}"
        )
        if n_explored:
            own, whole = (
                f", at a cost of about {amount(each)}" * bool(cost)
                for each in (cost, cost + plan.cost)
            )
            first += (
                f" Exploring treated {count(n_explored)} more{own}, which the gain below leaves "
                f"out. In all, {count(plan.n_treated + n_explored)} were treated{whole}."
            )
    lead = _lead(unit, totals.spend, wording)
    sentences = [first, f"{lead} {in_sentence(totals.gain)}"]
    if (n_others := plan.n_treated - totals.n_people) > 0:
        sentences[1] += (
            f" for {count(totals.n_people)} of them. It cannot be measured for the other "
            f"{count(n_others)}, who had no chance of their arm, or none of the control"
        )
    sentences[1] += (
        ". It is measured on these rows, against the chosen who were left untreated at random, "
        "and holds only if the model never saw them."
    )
    return [*sentences, *filter(None, [return_in_words(totals.return_on_spend)])]


def draw_in_words(
    draw: Draw, control: str, groups: Array | None, by: str | None, seed: int, has_seed: bool
) -> list[str]:
    is_chosen, n_explored = draw.planned > 0, draw.is_explored.sum()
    is_control = is_chosen & (draw.arms == 0)
    text = f"The plan chooses {count(is_chosen.sum())} rows."
    if n_held := (is_control & ~draw.is_explored).sum():
        text += f" Of those, {count(n_held)} are held out at random, and get {control}."
    if n_explored:
        text += f" Of all rows, {count(n_explored)} get a random arm, which may be the control."
    if by is not None:
        text += f" Rows that share a value of {by!r} are drawn together."
    n_units = is_control.sum() if groups is None else len(np.unique(groups[is_control]))
    if is_chosen.any() and n_units < _FEWEST_CONTROLS:
        kind = "rows" if groups is None else "groups"
        text += f" With {count(n_units)} chosen {kind} untreated, the gain will hardly be measured."
    repeat = f"The draw is new each time; --seed {seed} repeats this one."
    if has_seed:
        repeat = (
            f"With --seed {seed}, the same plan holds out the same rows every time. Use another "
            "seed for each campaign, or none."
        )
    return [text, repeat]


def next_steps_in_words(commands: list[str], guardrails: list[str]) -> list[str]:
    if not commands:
        return []
    added = in_words(["the outcome", *(f"the column {name}" for name in guardrails)])
    lead = f"Send what the column arm says, and add {added} to the list. "
    if len(commands) > 1:
        lead += "These then measure the gain, fit a new model, and judge the scores:"
    else:
        lead += "A new fit would need --explore as well. This then measures the gain:"
    return [lead, *commands]


def reach_in_words(n_open: int, n_rows: int) -> str:
    return (
        f"All this holds for the {count(n_open)} of {count(n_rows)} rows that had a chance of "
        "every arm. The others are left out, and nothing is learned of people like them."
    )
