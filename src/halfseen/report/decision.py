"""The decision, in words and as a section."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from halfseen import plot
from halfseen._base.arrays import Array
from halfseen._causal.events import FEWEST_PEOPLE
from halfseen.inference import Estimate
from halfseen.report import Section
from halfseen.report.guardrails import under_advice
from halfseen.report.targeting import prices_in_words, totals_in_words
from halfseen.report.wording import Wording, amount, capitalised, count, in_words, percent

if TYPE_CHECKING:
    from halfseen.analysis.decision import Advice, Decision
    from halfseen.analysis.harms import Harm

_MOST_NAMED = 3  # arms, groups or reasons in a sentence; the rest are counted


def decision_text(decision: Decision) -> str:
    return " ".join([decision.headline, *decision.support])


def headline(decision: Decision) -> str:
    """What to do, and whom it may harm."""
    text = _undecided(decision) if decision.is_open else _action(decision)
    if decision.evidence.overlap_share < 1:
        text = f"For the {percent(decision.evidence.overlap_share)} who can be compared: {text}"
    stale = ["Do not go by the scores: they have not held up over time."] * bool(decision.failure)
    return " ".join([text, *stale, *_warnings(decision)])


def support(decision: Decision) -> list[str]:
    advice, wording = decision.advice, decision.wording
    sentences = _without_advice(decision) if advice is None else _with_advice(decision, advice)
    sentences += [_measured(harm, wording) for harm in _relevant(decision)[:_MOST_NAMED]]
    reasons = [] if _is_objected_to(decision) else _reasons(decision)
    sentences = [*reasons, *sentences] if decision.choice == "no one" else [*sentences, *reasons]
    if decision.sensitivity is not None:
        sentences.append(_sensitivity(decision))
    if arms := decision.follows_risk:
        sentences.append(
            f"The effect of {_arms(arms, wording, 'and')} differs with the baseline "
            f"{'risk' if wording.is_chance else 'level'}, but only as one relative effect for "
            "everyone would make it."
        )
    if (share := decision.evidence.overlap_share) < 1:
        sentences.append(
            f"There is no advice for the {percent(1 - share)} who had too little chance of an "
            "arm; their advised_arm is empty."
        )
    return [each for each in sentences if each]


def details(decision: Decision) -> list[str]:
    """Advice by score is long enough without these, which open its findings."""
    if (advice := decision.advice) is None or decision.choice != "by score":
        return []
    sentences = [totals_in_words(advice.totals) if advice.totals else ""]
    if not (advice.is_simple or decision.is_capped):
        best, lead = decision.wording.arm(decision.best_arm), _brings(decision, decision.lead)
        sentences.append(f"Compared with {best} for everyone, going by the scores {lead}.")
    return list(filter(None, [*sentences, under_advice(advice.guardrails, decision.wording)]))


def policy_name(choice: str) -> str:
    return "treating as many as the caps allow" if choice == "some" else f"choosing people {choice}"


def cautions(decision: Decision) -> list[str]:
    """What someone who uses the model later must be told."""
    wording, sentences = decision.wording, _reasons(decision)
    if decision.is_open:
        stance = "it advised neither for nor against treating"
        sentences.insert(0, f"The trial behind this model was undecided: {stance}.")
    elif decision.advice is None:
        sentences.insert(0, f"The trial behind this model advised keeping {wording.control}.")
    if decision.failure:
        sentences.append("The scores play no part in who is chosen.")
    if arms := list(decision.objections):
        why = " while that is in doubt. This is not advice to withhold treatment"
        why *= _is_objected_to(decision)
        sentences.append(f"No one is chosen for {_arms(arms, wording, 'or')}{why}.")
    if decision.sensitivity is not None:
        sentences.append(
            "The model rests on observational data, which a hidden confounder can bias."
        )
    return sentences + [
        f"The trial found that {wording.arm(harm.arm)} {_harms([harm])} {harm.who(wording)}, so "
        f"none of them is chosen for it, {'not even' if harm.is_clear else 'except'} to explore."
        for harm in decision.harms
        if harm.group is not None
    ]


def too_few(
    arm: str, code: int, people: Array, events: Array, are_most_events: bool, wording: Wording
) -> str:
    what, counts = "people without the event" if are_most_events else "events", events
    if people[[0, code]].min() < FEWEST_PEOPLE:
        what, counts = "people", people
    return (
        f"There are too few {what} to judge {wording.arm(arm)}: {count(counts[code])} with it, "
        f"and {count(counts[0])} with {wording.control}."
    )


def decision_section(decision: Decision) -> Section:
    wording, advice = decision.wording, decision.advice
    ruled_out = " (in doubt)" if _is_objected_to(decision) else " (ruled out)"
    has_arms = len(decision.objections) < len(decision.everyone)
    policies = {
        f"Everyone gets {wording.arm(arm)}{ruled_out * (arm in decision.objections)}": gain
        for arm, gain in decision.everyone.items()
    }
    if has_arms:
        is_out = decision.choice != "by score" and bool(decision.failure or decision.breach)
        share = decision.targeted.treated_share
        policies[f"By score: {share:.0%} are treated{ruled_out * is_out}"] = decision.targeted
    if advice is not None and advice.is_simple and advice.gain not in policies.values():
        corrected = ", corrected for the choice of arm" * (len(decision.everyone) > 1)
        policies[f"As advised{corrected}"] = advice.gain
    if decision.money.value is None:
        header, sign = wording.headed(f"Change in {wording.outcome}"), wording.goal.sign
        rows = [[name, wording.cell(gain.times(sign))] for name, gain in policies.items()]
    else:
        header = "Net gain a person"
        rows = [[name, wording.gain_cell(gain, True)] for name, gain in policies.items()]
    text, table = prices_in_words(decision.money, wording), [["Policy", header], *rows]
    if not has_arms:
        doubt = (
            " The table does not allow for the doubt that is stated above. Until that is settled, "
            "there is no advice for or against treating."
        )
        return Section("Whom to treat", (text + doubt * decision.is_open).strip(), table=table)
    if decision.choice == "some":
        text += " What going by score shows beyond the advised gain is likely to be luck."
    advised = 0.0
    if advice is not None and decision.choice == "by score":
        spend = advice.totals.spend if advice.totals else 0.0
        advised = spend if decision.curve.is_money else advice.share * decision.curve.budget[-1]
    return Section(
        "Whom to treat",
        f"The total gain over {wording.control} in these {count(decision.n_rows)} rows as more "
        f"are treated, best-ranked first. {text}".strip(),
        partial(plot.profit_curve, decision.curve, advised=advised),
        table,
    )


def _undecided(decision: Decision) -> str:
    wording = decision.wording
    if _is_objected_to(decision):
        return " ".join(["Undecided.", *_reasons(decision)])
    if not decision.is_identified:
        return "Undecided: the effect cannot be told from a difference in recording."
    arms = [arm for arm in decision.everyone if arm not in decision.objections]
    subject = wording.arm(arms[0]) if len(arms) == 1 else f"any of {len(arms)} treatments"
    verb = "is better than" if decision.money.value is None else "pays better than"
    whom = " for some people" * (decision.everyone[decision.best_arm].high < 0)
    return f"Undecided: these data cannot tell whether {subject} {verb} {wording.control}{whom}."


def _action(decision: Decision) -> str:
    """Observational data point to an action, and give no order."""
    wording, advice = decision.wording, decision.advice
    verbs, what = ("Keep", "keeping"), wording.control
    if advice is not None:
        verbs, what = ("Give", "giving"), _to_whom(decision, advice)
    text = f"{verbs[0]} {what}."
    if decision.sensitivity is not None:
        text = f"These observational data point to {verbs[1]} {what}, but cannot prove it."
    if advice is not None and list(advice.arms) == [decision.best_arm] and decision.ties:
        tied = _arms(decision.ties, wording, "and")
        text += f" It is tied with {tied}: the data cannot tell them apart."
    return text


def _to_whom(decision: Decision, advice: Advice) -> str:
    wording = decision.wording
    if decision.choice == "everyone":
        return f"everyone {wording.arm(decision.best_arm)}"
    if decision.choice == "by group":
        spared = _who(decision, decision.best_arm)
        return f"{wording.arm(decision.best_arm)} to everyone except {spared}"
    (first, share), *others = advice.arms.items()
    if decision.choice == "by score" and not others:
        whom = f"the {_share(share)} predicted to gain{' most' * decision.is_capped}"
        return f"{wording.arm(first)} to {whom}"
    parts = [f"{wording.arm(arm)} to {_share(each)}" for arm, each in advice.arms.items()]
    if len(others) > _MOST_NAMED:
        rest = sum(list(advice.arms.values())[_MOST_NAMED:])
        parts[_MOST_NAMED:] = [f"{len(parts) - _MOST_NAMED} other arms to {_share(rest)}"]
    how = "as the caps allow" if decision.choice == "some" else "by their scores"
    return f"{in_words(parts)} of people, {how}"


def _harms(harms: list[Harm]) -> str:
    """A group on which an arm does nothing has a harmful estimate half the time."""
    is_clear = all(harm.is_clear for harm in harms)
    return "is likely to harm" if is_clear else "shows no benefit for"


def _warnings(decision: Decision) -> list[str]:
    wording, harms = decision.wording, _relevant(decision)
    if decision.choice == "by group":
        is_clear = all(harm.is_clear for harm in harms)
        return [f"Those people {'are likely to be harmed' if is_clear else 'show no benefit'}."]
    arms = list(dict.fromkeys(harm.arm for harm in harms))
    if len(arms) > _MOST_NAMED:
        return [f"Each of {len(arms)} arms shows no benefit for some people."]
    spared = ", so they are not advised it" * (decision.advice is not None)
    return [
        f"{capitalised(wording.arm(arm))} {_harms([harm for harm in harms if harm.arm == arm])} "
        f"{_who(decision, arm)}{spared}."
        for arm in arms
    ]


def _with_advice(decision: Decision, advice: Advice) -> list[str]:
    wording, n_arms = decision.wording, len(decision.everyone) - len(decision.objections)
    text = f"Compared with {wording.control}, this plan {_brings(decision, advice.gain)}"
    text += ", averaged over everyone" * (advice.share < 1 - 1e-9)
    is_corrected = advice.is_simple and n_arms > 1 and len(advice.arms) == 1
    sentences = [text + f", allowing for the choice among {n_arms} treatments" * is_corrected + "."]
    if decision.choice == "by score":
        return [*sentences, _in_rules(decision), "See advised_arm in scores.csv."]
    if advice.totals is not None:
        sentences.append(totals_in_words(advice.totals))
    if decision.choice == "some":
        why = (
            ", since the effect is not shown to vary; advised_arm in scores.csv has the best-ranked"
        )
        sentences.append(f"That is the gain from a random choice{why * (not decision.failure)}.")
    elif decision.choice == "everyone" and not (decision.breach or decision.failure):
        ranks = decision.evidence.arms[decision.best_arm].verdict.ranks
        start = "; if only some can be treated, start with the best-ranked" * ranks
        sentences.append(f"Choosing people by score shows no clear gain over that{start}.")
    return [*sentences, under_advice(advice.guardrails, wording)]


def _in_rules(decision: Decision) -> str:
    """Not beside a group that is to be spared, which the rules may cut across."""
    rules, wording = decision.rules, decision.wording
    if not (rules and rules.are_as_good) or any(harm.group for harm in decision.harms):
        return ""
    given = "; ".join(
        f"{wording.arm(leaf['arm'])} for “{wording.rule(leaf['rule'])}”"
        for leaf in rules.leaves
        if leaf["arm"] != wording.control_arm
    )
    return f"Simple rules do about as well: {given}."


def _without_advice(decision: Decision) -> list[str]:
    wording, best = decision.wording, decision.best_arm
    if not decision.is_identified:
        return ["Checking the true outcome of a random sample would settle it (--audited)."]
    sentences = []
    if not (_is_objected_to(decision) and decision.is_open):
        arm = wording.arm(best)
        if (n_arms := len(decision.everyone) - len(decision.objections)) > 1:
            arm += f", the best of {n_arms} treatments,"
        given, mean = f"everyone {arm}", ""
        if any(harm.arm == best for harm in decision.harms):
            given = f"{arm} to all but {_who(decision, best)}"
            mean = ", averaged over everyone, those left out included"
        gain = _brings(decision, decision.gain)
        sentences.append(f"Compared with {wording.control}, giving {given} {gain}{mean}.")
    if (shortfall := decision.shortfall) is None:
        return sentences
    people = f"{count(_rounded_up(shortfall.people))} more people"
    if shortfall.groups is not None:
        rows = count(_rounded_up(shortfall.people))
        people = f"{count(_rounded_up(shortfall.groups))} more groups like these ({rows} rows)"
    if shortfall.size is None:
        return [*sentences, f"It would take at least {people} to have enough."]
    has_money = decision.money.value is not None
    scale, unit = (1, " a person") if has_money else (abs(wording.scale), wording.unit)
    size = amount(float(f"{shortfall.size * scale:.2g}")) + unit
    return [
        *sentences,
        f"About {people} would have an 80% chance to settle it, if the true difference is {size}.",
    ]


def _reasons(decision: Decision) -> list[str]:
    """Why arms or policies were set aside. With many arms, the summary has the rest."""
    raised = [decision.failure, decision.breach, *decision.objections.values()]
    reasons = list(dict.fromkeys(filter(None, raised)))
    if (n_left := len(reasons) - _MOST_NAMED) > 1:
        return [*reasons[:_MOST_NAMED], f"For {n_left} more reasons, see summary.json."]
    return reasons


def _is_objected_to(decision: Decision) -> bool:
    return decision.is_open and len(decision.objections) == len(decision.everyone)


def _relevant(decision: Decision) -> list[Harm]:
    """The harms of the arms that are advised, or of the best one.

    Scores that rank make their worst-ranked differ from the rest, so only a clear harm is news.
    """
    arms = [decision.best_arm] if decision.advice is None else list(decision.advice.arms)
    return [harm for harm in decision.harms if harm.arm in arms and (harm.group or harm.is_clear)]


def _who(decision: Decision, arm: str) -> str:
    groups = [harm.who(decision.wording) for harm in decision.harms if harm.arm == arm]
    rest = [f"{len(groups) - _MOST_NAMED} more groups"] * (len(groups) > _MOST_NAMED + 1)
    return ", and ".join([*groups[:_MOST_NAMED], *rest] if rest else groups)


def _measured(harm: Harm, wording: Wording) -> str:
    effect = wording.effect(harm.benefit.times(wording.goal.sign))
    basis = "; the group was found in these data, and measured on held-out rows"
    return (
        f"Among {harm.who(wording)} ({_share(harm.share)} of all), {wording.arm(harm.arm)} "
        f"changes {wording.outcome} by {effect}{basis * (harm.source == 'found')}."
    )


def _sensitivity(decision: Decision) -> str:
    assert decision.sensitivity is not None
    found = decision.sensitivity[decision.best_arm]
    if not found.robustness_value_limit:
        return "A hidden factor could bias this either way; a randomised trial would settle it."
    return (
        f"A hidden factor with a risk ratio of {amount(found.e_value_limit)} for both treatment "
        "and outcome could erase the evidence for the average effect (the E-value)."
    )


def _brings(decision: Decision, gain: Estimate) -> str:
    wording = decision.wording
    if decision.money.value is None:
        return f"changes {wording.outcome} by {wording.effect(gain.times(wording.goal.sign))}"
    return f"brings a net {wording.gain(gain, has_money=True)}"


def _arms(arms: list[str], wording: Wording, word: str) -> str:
    names = list(map(wording.arm, arms))
    if len(arms) > _MOST_NAMED + 1:
        names[_MOST_NAMED:] = [f"{len(arms) - _MOST_NAMED} other arms"]
    return in_words(names, word)


def _share(share: float) -> str:
    return f"{share:.0%}" if 0.01 <= share <= 0.99 else percent(share)


def _rounded_up(people: int) -> int:
    step = 10 ** max(len(str(people)) - 2, 0)
    return step * math.ceil(people / step)
