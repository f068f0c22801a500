"""Lists of hidden positives, the rows checked from them, and the audits drawn next."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import summary
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import halfseen
from halfseen import datasets, pu
from halfseen._causal.labelled import Labelled
from halfseen.errors import InputError
from halfseen.pu.audit_plan import AuditPlanner, Earlier
from halfseen.pu.auto.prior import _audited_count

DATA = datasets.make_pu(1600, 3, n_propensity_features=1, separation=4)
TABLE = pd.DataFrame(DATA.X, columns=list("abc")).assign(s=DATA.s)
N_HIDDEN = (DATA.y - DATA.s).sum()
FIT = "pu in.csv --label s --propensity-features c --all-features --out out"
OPTIONS = {"label": "s", "propensity_features": "c", "features": "a,b"}


def fill_in(path, share=1.0):
    sheet = pd.read_csv(path, dtype={"who": str})
    done = (sheet.new == 1) & (sheet.index < share * sheet.new.sum())
    sheet.loc[done, "positive"] = DATA.y[sheet.row[done] - 1]
    sheet.to_csv(path, index=False)
    return sheet


def covers(estimate, truth):
    return estimate["low"] <= truth <= estimate["high"]


@pytest.fixture(scope="module")
def result():
    return halfseen.analyze_pu(TABLE, **OPTIONS, precision=0.8)


def test_the_scores_learn_from_an_audit(run):
    random, n = np.random.default_rng(0), 6000
    X = pd.DataFrame(random.normal(size=(n, 6)), columns=list("abcdef"))
    y = ((X.a > 1.3) | (X.b > 1.3)).to_numpy() * 1
    s = y * (random.random(n) < np.where(X.a > 1.3, 0.5, 0.005))
    audited = (s == 0) & (random.random(n) < 0.15)
    X.assign(s=s, test=np.where(audited, y, np.nan)).to_csv("in.csv", index=False)
    run(*FIT.replace("features c", "features a").split(), "--audited=test")
    scores = pd.read_csv("out/scores.csv")
    assert_array_equal(scores.checked, audited)
    assert_allclose(scores.audit_probability[audited], audited.sum() / (s == 0).sum())
    assert y[scores.query("labelled == 0 and checked == 0").hidden.nlargest(500).index].sum() > 470
    assert covers(summary()["n_hidden"], (y - s).sum())


def test_a_full_audit_gives_the_exact_count(run):
    TABLE.assign(test=np.where(DATA.s, np.nan, DATA.y)).to_csv("in.csv", index=False)
    assert f"Exactly {N_HIDDEN} positives" in run(*FIT.split(), "--audited=test", "--precision=0.8")
    assert summary()["n_hidden"]["low"] == summary()["n_hidden"]["high"] == N_HIDDEN
    assert "count is exact" in run("audit", "out", "--rows=50", "--out=a.csv")


def test_labelling_that_follows_the_risk(run):
    random, n = np.random.default_rng(0), 4000
    X = pd.DataFrame(random.normal(size=(n, 3)), columns=list("abc"))
    risk = X.sum(axis=1) / 3**0.5
    y = (random.random(n) < expit(3 * risk - 2.5)) * 1
    X.assign(s=y * (random.random(n) < expit(1.5 * risk - 2.6))).to_csv("in.csv", index=False)
    words = FIT.replace("--propensity-features c", "--scar --overwrite").split()
    assert "clearer positives are labelled more" in run(*words)
    assert "--labelling increasing" in summary()["assumption"]
    assert "At least" in run(*words, "--labelling=increasing")
    assert (
        covers(summary()["prior"], y.mean()) and "no lower for clearer" in summary()["assumption"]
    )
    assert set(summary()["sensitivity"]["prior_high"]) == {1}


def test_a_range_for_the_prior_and_a_case_control_sample(run):
    pd.concat([TABLE[:800].assign(s=0), TABLE[800:].query("s == 1")]).to_csv("in.csv", index=False)
    printed = run(*FIT.split(), "--case-control", "--prior=0.3:0.45")
    assert "among the unlabelled, 30% to 45%, between 240 and 360 positives" in printed
    assert summary()["method"] == "auto" and summary()["sensitivity"] is None
    assert len(pu.prior_sensitivity(halfseen.load("out/model.halfseen"))) == 1
    scores = pd.read_csv("out/scores.csv")[:800]
    assert_allclose(scores.probability, scores.hidden)


def test_a_case_control_prior_may_fall_below_the_labelled_share():
    rows = pd.concat([TABLE[:300].assign(s=0), TABLE[300:].query("s == 1")])
    model = pu.ElkanNoto(case_control=True).fit(rows[["a", "b"]], rows.s)
    halved = pu.prior_sensitivity(model)[3]["prior"].estimate
    assert halved == pytest.approx(model.prior_ / 2) and halved < model.label_rate_


def test_the_command_selects_the_list_of_the_library(result):
    ranked = pu.AutoPU(["c"]).fit_hidden(TABLE[["a", "b", "c"]], TABLE.s)
    chosen = ranked.select(0.8)
    assert sorted(chosen) == np.flatnonzero(result.scores["selected"]).tolist()
    assert result.summary()["selection"]["rows"] == len(chosen) > N_HIDDEN / 3
    assert DATA.y[chosen].mean() >= 0.8 and f"80% of the {len(chosen)} likeliest" in str(result)
    count, evidence = result.model.n_hidden_, result.findings.evidence
    curves = evidence.hidden.expected, evidence.naive.expected, *evidence.hidden.expected_range()
    assert_allclose(
        [c[-1] for c in curves], [count.estimate] * 2 + [count.low, count.high], atol=0.01
    )
    page = result.to_html()
    for text in (str(result), page):
        assert "nine such lists in ten" in text and "At least 80%" not in text
    for words in ("Precision by length", "How stable", "Naive ranking", "Cut for 80%"):
        assert words in page


def test_cut_lists_keep_their_precision_under_an_overconfident_model():
    kept, lengths = [], []
    for seed in range(60):
        data = datasets.make_pu(3000, 3, separation=3, random_state=seed)
        odds = 1.4 * data.probability / (1 - data.probability + 1e-12)
        ranked = pu.hidden_positives(data.s, odds / (1 + odds), data.propensity)
        precision = data.y[ranked.rows].cumsum() / (1 + np.arange(len(ranked.rows)))
        kept.append(data.y[chosen := ranked.select(0.8)].mean() >= 0.8)
        lengths.append(len(chosen) / np.flatnonzero(precision >= 0.8).max())
    assert np.mean(kept) >= 0.9 and np.median(lengths) > 0.6


def test_a_list_may_be_empty_and_keeps_ties_together():
    s = np.arange(1000) % 10 == 0
    assert len(pu.hidden_positives(s, np.full(1000, 0.5), 0.2).select(0.8)) == 0
    assert len(pu.hidden_positives(s, np.linspace(0.9, 1, 1000), 0.11).select(0.8)) == 0
    ranked = pu.hidden_positives(s & (np.arange(1000) < 300), np.repeat([1, 0], [300, 700]), 0.1)
    assert len(ranked.select(0.8)) == 270
    with pytest.raises(InputError, match="between 0 and 1"):
        ranked.select(80)


def test_reviewed_rows_leave_the_list(result, run):
    top = result.scores.to_frame().query("labelled == 0").nlargest(40, "hidden")
    top[["row"]].assign(positive=DATA.y[top.index]).to_csv("seen.csv", index=False)
    TABLE.to_csv("in.csv", index=False)
    printed = run(*FIT.split(), "--reviewed=seen.csv", "--precision=0.7")
    scores, found = pd.read_csv("out/scores.csv"), summary()
    assert (found["footing"], found["checked"]) == ("review", 40)
    assert found["found"] == DATA.y[top.index].sum() and covers(found["n_hidden"], N_HIDDEN)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "would (halfseen audit)" in printed and "If the assumptions are wrong" in page
    assert f"40 unlabelled rows whose true class was checked, {found['found']} were" in page
    assert page.index("Positives hidden among them") < page.index("rows that were checked")
    assert scores.selected.any() and not scores.selected[top.index].any()
    reviewed = scores.hidden.where(scores.checked == 1)
    ranked = pu.AutoPU(["c"]).fit_hidden(TABLE[["a", "b", "c"]], TABLE.s, reviewed=reviewed)
    assert sorted(ranked.select(0.7)) == np.flatnonzero(scores.selected).tolist()
    assert ranked.total.estimate + found["found"] == pytest.approx(found["n_hidden"]["estimate"])


def test_a_review_narrows_the_range_only_by_what_it_shows():
    data = datasets.make_pu(1500, 3, n_propensity_features=1, separation=2)
    model, lows = pu.AutoPU([2]), []
    ranked = model.fit_hidden(data.X, data.s).rows
    unreviewed = model.prior_estimate_.low / model.prior_
    for rows in (ranked[:1], ranked[-40:], ranked[:100]):
        reviewed = np.where(np.isin(np.arange(1500), rows), data.y, np.nan)
        model.fit(data.X, data.s, reviewed=reviewed)
        lows.append(model.prior_estimate_.low / model.prior_)
    assert max(lows[:2]) < unreviewed + 0.05 and lows[2] > unreviewed + 0.1


def test_an_empty_list_names_a_precision_within_reach():
    text = str(halfseen.analyze_pu(TABLE, **OPTIONS, precision=0.99))
    lower = float(re.search(r"none is selected. --precision (\S+) would", text)[1])
    assert halfseen.analyze_pu(TABLE, **OPTIONS, precision=lower).scores["selected"].any()


def test_two_rounds_of_audit_by_the_printed_commands(run):
    first = np.where((TABLE.index % 25 == 0) & (DATA.s == 0), DATA.y, np.nan)
    TABLE.assign(test=first, who=[f"{i:05}" for i in TABLE.index]).to_csv("in.csv", index=False)
    run(*FIT.split(), "--id", "who", "--audited=test")
    for name, margin in (("one.csv", 45), ("two.csv", 25)):
        way_back = run("audit", "out", "--margin", margin, "--out", name).splitlines()[-1]
        assert "No new row" in run(*shlex.split(way_back)[1:], status=2)
        sheet = fill_in(name)
        run(*shlex.split(way_back)[1:])
        found, count = summary(), summary()["n_hidden"]
        assert (found["footing"], found["checked"]) == ("audit", len(sheet))
        assert found["features"] == ["a", "b", "c"] and covers(count, N_HIDDEN)
        assert margin / 2 < count["high"] - count["estimate"] <= margin
    assert "has reached" in run("audit", "out", "--margin=25", "--out=three.csv")
    assert "itself a sample" in run("audit", "out", "--margin=0.5%", "--out=three.csv", status=2)
    columns = sheet.set_index(sheet.row - 1)[["positive", "audit_probability"]]
    joined = halfseen.analyze_pu(
        TABLE.join(columns), **OPTIONS, audited="positive", audit_probability="audit_probability"
    )
    assert joined.summary()["n_hidden"] == pytest.approx(count)
    pd.read_csv("in.csv", dtype=str)[::-1].to_csv("in.csv", index=False)
    assert "order unchanged" in run(*shlex.split(way_back)[1:], status=2)


def test_an_unfinished_sheet_in_blocks(result, run, low_limits):
    TABLE.to_csv("in.csv", index=False)
    counts = []
    for seed in range(4):
        halfseen.audit(result, rows=400, out="a.csv", seed=seed, overwrite=True)
        fill_in("a.csv", share=0.5)
        options = "--audited=a.csv", "--precision=0.8", "--overwrite"
        assert "200 of the 400" in run(*FIT.split(), *options)
        assert summary()["footing"] == "audit"
        assert DATA.y[pd.read_csv("out/scores.csv").selected == 1].mean() >= 0.8
        counts.append(summary()["n_hidden"])
    assert sum(covers(count, N_HIDDEN) for count in counts) >= 3
    assert np.mean([count["estimate"] for count in counts]) == pytest.approx(N_HIDDEN, rel=0.1)
    run("score", "out/model.halfseen", "in.csv", "--label=s", "--out=s.csv")
    ranked = pd.read_csv("s.csv").dropna().sort_values("rank")
    assert ranked["rank"].tolist() == list(range(1, 1 + (DATA.s == 0).sum()))
    assert ranked.hidden.is_monotonic_decreasing


def test_audits_keep_their_margin_and_cover_over_two_rounds():
    random, n, found = np.random.default_rng(0), 4000, []
    for _ in range(200):
        logits = 2.5 * random.standard_normal(n) - 3
        y, model = 1.0 * (random.random(n) < expit(logits + 0.3)), expit(logits)
        chance = np.full(n, np.nan)
        for margin in (160, 80):
            rest, done = np.flatnonzero(np.isnan(chance)), np.flatnonzero(chance > 0)
            planner = AuditPlanner(model[rest], Earlier(model[done], y[done], chance[done]))
            drawn, own, chance[done] = planner.draw(planner.for_margin(margin), random)
            chance[rest[drawn]] = own
            rows = Labelled(0 * y, np.ones(n), None, np.nan * y, [0, 1], y + 0 * chance, chance)
            count = _audited_count(rows, model, is_open := np.isnan(chance))
            error, reach = count.estimate - y[is_open].sum(), count.high - count.estimate
            found.append([abs(error) <= reach, reach <= margin, reach / margin, error / margin])
    for covered, reached, ratio, bias in np.reshape(found, (-1, 2, 4)).mean(axis=0):
        assert covered > 0.92 and reached > 0.85 and ratio > 0.75 and abs(bias) < 0.1


def test_chances_are_unequal_only_where_that_saves_checks():
    nothing, even = Earlier(*np.empty((3, 0))), np.linspace(0.3, 0.5, 2000)
    assert np.ptp(AuditPlanner(even, nothing).of_size(100).chance) == 0
    planner = AuditPlanner(np.repeat([0.001, 0.5], [1800, 200]), nothing)
    plan, random = planner.of_size(300), np.random.default_rng(0)
    draws = [planner.draw(plan, random)[0] for _ in range(300)]
    assert {len(set(each)) for each in draws} == {300} and plan.chance[-1] > 4 * plan.chance[0]
    assert np.mean(np.array(draws) >= 1800) * 300 == pytest.approx(
        plan.chance[1800:].sum(), abs=0.2
    )


def test_scoring_with_labels(result):
    scored = halfseen.score(result.model, TABLE, label="s")
    assert_allclose(scored["hidden"], result.model.predict_hidden(TABLE, TABLE.s))
    assert_array_equal(scored["rank"], pd.Series(-scored["hidden"]).where(DATA.s == 0).rank())
    words = TABLE.assign(s=np.where(DATA.s, "case", "other"))
    renamed = halfseen.score(result.model, words, label="s", positive="case")
    assert_array_equal(renamed["hidden"], scored["hidden"])
    for table in (words, TABLE.assign(s=TABLE.s.where(TABLE.s == 1))):
        with pytest.raises(InputError, match="case|is empty"):
            halfseen.score(result.model, table, label="s")


@pytest.mark.parametrize(
    ("option", "sheet", "message"),
    [
        ("--prior=a:b", "", "its range"),
        ("--prior=0.5:0.4", "", "lowest value first"),
        ("--precision=80", "", "between 0 and 1"),
        ("--labelling=rising", "", "increasing"),
        ("--audit-probability=a", "", "between 0 and 1"),
        ("--audited=absent.csv", "", "nor a file"),
        ("--audited=a.csv", "row,class\n1,1", "needs the columns"),
        ("--audited=a.csv", "row,positive\n1,\n2,", "is empty"),
        ("--audited=a.csv", "row,positive\n1,1\n1,0", "repeats"),
        ("--reviewed=a.csv", "row,positive\n1,1\n9999,0", "not in the table"),
        ("--reviewed=a.csv", f"row,positive\n{DATA.s.argmax() + 1},0", "are labelled"),
    ],
)
def test_bad_checks_and_options(run, option, sheet, message):
    TABLE.to_csv("in.csv", index=False)
    Path("a.csv").write_text(sheet)
    assert message in run(*FIT.split(), option, status=2)


def test_bad_requests_for_an_audit(result, tmp_path):
    for options in ({}, {"margin": 5, "rows": 50}, {"margin": "wide"}, {"margin": 0}, {"rows": 3}):
        with pytest.raises(InputError):
            halfseen.audit(result, **options)
    for given in (tmp_path, TABLE):
        with pytest.raises(InputError, match="does not hold results"):
            halfseen.audit(given, rows=50)
