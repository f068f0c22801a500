"""A person's score is the same alone or in a file, by any route, or an error names the column."""

import datetime
import zipfile
from pathlib import Path

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from conftest import summary
from numpy.testing import assert_allclose, assert_array_equal

import halfseen
from halfseen import pu, uplift
from halfseen._data.tables.schema import learn_schema
from halfseen.cli import main
from halfseen.errors import DataWarning, InputError

FIT = ["--treatment=t", "--outcome=y", "--good=high", "--method=two-model", "--out=out"]
MODEL = "out/model.halfseen"
GERMAN = str.maketrans(",.", ".,")
NAN = np.nan


def amounts(form, table=None):
    """Every other amount is whole and written so, as 1,250 beside 1,234.56."""
    return lambda value: form.format(f"{value:,.{2 * (value % 1 > 0)}f}").translate(table or {})


def dated(form):
    return lambda day: (pd.Timestamp(0) + pd.Timedelta(days=day)).strftime(form)


SPELLINGS = {
    "amount": [
        "{:g}".format,
        lambda value: f"{value:g}".replace(".", ","),
        amounts("{}"),
        amounts("{}", GERMAN),
        amounts("${}"),
        amounts("{} €", GERMAN),
    ],
    "rate": ["{:g}".format, lambda value: f"{100 * value:g}%"],
    "born": [
        *map(dated, ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%y", "%d.%m.%Y")),
        *map(dated, ("%Y-%m-%d %H:%M:%S UTC", "%Y-%m-%d %H:%M:%S.000 +0000")),
    ],
    "branch": ["{:03.0f}".format, "{:.0f}".format, "{:.1f}".format],
}


def people(random, n):
    return pd.DataFrame(
        {
            "amount": random.integers(500, 9000, n) + 0.25 * (np.arange(n) % 2),
            "rate": random.integers(1, 99, n) / 100,
            "born": random.integers(-3000, 9000, n).astype(float),
            "branch": random.choice([1.0, 2, 10, 100], n),
        }
    )


def spelled(frame, forms, gap):
    columns = {name: frame[name].map(form, na_action="ignore") for name, form in forms.items()}
    return pd.DataFrame(columns).fillna(gap)


def by_command(path, *options):
    try:
        main(["score", MODEL, path, "--out=scored.csv", "--overwrite", *options])
    except SystemExit as stop:
        if stop.code:
            return None
    return pd.read_csv("scored.csv").uplift.to_numpy()


def routes(model, new, separator, capsys):
    """For each route, the scores of these rows or the message that refused them."""
    new.to_csv("new.csv", sep=separator, index=False)
    found = {"command": by_command("new.csv")}
    if found["command"] is None:
        found["command"] = capsys.readouterr().err
    with halfseen.open_table("new.csv") as table:
        tables = {
            "pandas": lambda: new,
            "polars": lambda: pl.from_pandas(new),
            "lists": lambda: new.to_dict("list"),
            "dask": lambda: dd.from_pandas(new, npartitions=3),
            "file": lambda: table[list(new)],
        }
        for route, make in tables.items():
            try:
                found[route] = np.asarray(model.predict(make()))
            except InputError as error:
                found[route] = str(error)
    return found


@pytest.mark.parametrize("seed", range(24))
def test_random_spellings_give_the_true_score_or_a_refusal(seed, run, capsys):
    random = np.random.default_rng(seed)
    truth, t = people(random, 400), random.integers(0, 2, 400)
    y = t * (truth / truth.std()).sum(axis=1) + random.normal(size=400)
    truth.loc[::9, "amount"] = NAN
    forms = {name: each[random.integers(len(each))] for name, each in SPELLINGS.items()}
    separator, gap = ",;\t"[seed % 3], "-999" if seed % 2 else ""
    train = spelled(truth, forms, gap)
    if seed % 2:
        train.assign(t=t, y=y).to_csv("in.csv", sep=separator, index=False)
        run("uplift", "in.csv", *FIT, "--all-features", "--categorical=branch", "--missing=-999")
    else:
        Path("out").mkdir()
        uplift.TwoModel().fit(train.astype({"branch": "category"}), y, t).save(MODEL)
    model = halfseen.load(MODEL)
    clean = truth.astype({"branch": "category"})
    right = uplift.TwoModel().fit(clean, y, t).predict(clean[:12])

    for rows in (slice(0, 12), slice(0, 1), slice(2, 3), slice(3, 4)):
        for route, found in routes(model, train[rows], separator, capsys).items():
            # A file whose other columns have decimal points casts doubt on a lone 1.250.
            is_unsure = route in ("command", "file") and "thousands" in str(found)
            assert is_unsure or not isinstance(found, str), (route, found)
            if not is_unsure:
                assert_allclose(found, right[rows], atol=1e-6, err_msg=route)

    # Spelled another way, a file is read truly or refused, and a row scores alone as it did there.
    name = str(random.choice(list(SPELLINGS)))
    others = [form for form in SPELLINGS[name] if form is not forms[name]]
    new = spelled(truth[:12], forms | {name: others[random.integers(len(others))]}, gap)
    for route, found in routes(model, new, separator, capsys).items():
        if isinstance(found, str):
            assert f"Column {name!r}" in found, route
            continue
        assert_allclose(found, right, atol=1e-6, err_msg=route)
        for row in range(12 * (route == "pandas")):
            try:
                assert_allclose(model.predict(new[row : row + 1]), found[row], atol=1e-9)
            except InputError as error:
                assert f"Column {name!r}" in str(error)


def read(trained, cells):
    return learn_schema({"x": trained})[0].read({"x": cells}).numbers[:, 0]


@pytest.mark.parametrize(
    ("trained", "cells", "expected"),
    [
        (["1.234,5"], ["1.250"], [1250]),
        (["1.234,5"], [1.234, None], [1.234, NAN]),
        (["1.234,5"], ["2.5", "7"], [2.5, 7]),
        (["1,234.5"], ["1,250"], [1250]),
        (["$5.5"], ["7"], [7]),
        (["45%"], ["0", None], [0, NAN]),
        (["13/01/1970"], ["02/01/1970"], [1]),
        (["13/01/1970"], ["1970-01-03"], [2]),
        (["1931-01-01", "1991-01-01"], ["01-Jan-35", "01-Jan-45"], [-12784, -9131]),
        (["1970-01-01"], ["1970-01-02 00:00:00.123456789 UTC"], [1]),
        (["1970-01-01"], ["1970-01-02 00:00:00.000 -0600", "1970-01-02T06:00Z"], [1.25, 1.25]),
        (["1970-01-01"], ["1970-01-02 06:00:00 PM"], [1.75]),
        (["09:30"], ["6:00", "18:00"], [0.25, 0.75]),
        (["36:00:00"], [datetime.timedelta(hours=30), "-1 days +18:00:00"], [1.25, -0.25]),
    ],
)
def test_later_cells_are_read_as_in_training(trained, cells, expected):
    assert_allclose(read(trained, cells), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("trained", "cells", "message"),
    [
        ([20210131], ["2021-01-31"], "held numbers.*dates"),
        ([3600], pd.to_timedelta(["1h"]), "held numbers.*durations"),
        (pd.to_timedelta(["1h"]), [3600], "held durations"),
        (["1:00:00"], ["1:02:03", "59:30"], "row 2 .* has '59:30'"),
        ([True], ["WAHR", "FALSCH"], "write 1 and 0"),
        (["45%"], [45], "had the sign %"),
        ([45], ["45%"], "had no sign"),
        (["$5"], ["€5"], "sign €"),
        (["1.234,5"], ["2.5", "1.250"], "'1.250' in row 2"),
        ([2.5], ["2,5", "1.250"], "'1.250' in row 2"),
        (["13/01/2024"], ["01/13/2024", "01/02/2024"], "'01/02/2024' in row 2"),
        (["1931-01-01", "1991-01-01"], ["01-Jan-15"], "century"),
        (["2024-01-01"], ["2024-01-01 10:00:00 Europe/Rome"], "should hold dates"),
    ],
)
def test_later_cells_that_could_mean_something_else_are_refused(trained, cells, message):
    with pytest.raises(InputError, match=f"Column 'x'.*{message}"):
        read(trained, cells)


def codes(trained, cells):
    schema = learn_schema(pd.DataFrame({"x": pd.Categorical(trained * 5)}))[0]
    return [[*schema.categories[0], None][code] for code in schema.read({"x": cells}).codes[0]]


def test_levels_are_matched_whatever_became_of_their_zeros():
    assert codes(["002", "010", "1.50"], ["2", "10.0", "1,5", "3"]) == ["002", "010", "1.50", None]
    assert codes(["2", "10"], ["002"]) == ["2"]
    assert codes(["250.1", "250.10"], ["250.10", "250.1"]) == ["250.10", "250.1"]
    with pytest.raises(InputError, match="could be any of"):
        codes(["250.1", "250.10"], np.array([250.1]))
    with pytest.raises(InputError, match="was a category in training"):
        codes(["2024-01-01"], pd.to_datetime(["2024-01-01"]))
    with pytest.raises(InputError, match="was a category in training"):
        codes(["2024-01"], ["2024-01-01 00:00:00"])


def test_levels_and_codes_survive_single_precision(run, campaign):
    dose = np.array([0.1, 0.25, 0.7])[campaign.index % 3]
    frame = campaign.assign(dose=dose, rate=campaign.rate.where(campaign.index % 7 > 0, 99.9))
    frame.astype("float32").to_stata("in.dta", write_index=False)
    frame.to_csv("in.csv", index=False)
    run("uplift", "in.dta", *FIT, "--features=dose,rate", "--categorical=dose", "--missing=99.9")
    model = halfseen.load(MODEL)
    assert list(model._encoder.schema.categories.values()) == [["0.1", "0.25", "0.7"]]
    right = model.predict(frame.replace(99.9, NAN))
    for found in (
        by_command("in.dta"),
        by_command("in.csv"),
        model.predict(pd.read_stata("in.dta")),
    ):
        assert_allclose(found, right, atol=1e-6)


def test_a_missing_code_with_a_decimal_comma_is_not_taken_for_two(run, campaign):
    frame = campaign.assign(rate=campaign.rate.where(campaign.index % 4 > 0, 99.9))
    frame.to_csv("in.csv", index=False, sep=";", decimal=",")
    words = ["uplift", "in.csv", *FIT, "--features=rate,amount"]
    assert "as rate=99.9" in run(*words, "--missing=rate=99,9", status=2)
    run(*words, "--missing=rate=99.9")
    assert_allclose(halfseen.load(MODEL)._encoder.schema.summaries.gap_share, [0, 0.25])


def test_na_is_a_level_beside_empty_cells():
    assert codes(["NA", "EU", None], ["NA", "", None, "N/A"]) == ["NA", None, None, None]
    assert codes(["NA", "EU", ""], ["NA"]) == ["NA"]
    assert codes(["NA", "EU"], ["NA"]) == [None]
    with pytest.raises(InputError, match="arm is missing"):
        uplift.TwoModel(control="a").fit(np.eye(4), [0, 1, 0, 1], ["a", "b", "NA", ""])


@pytest.fixture
def campaign():
    random = np.random.default_rng(0)
    frame = people(random, 600).assign(t=random.integers(0, 2, 600))
    return frame.assign(y=frame.t * (frame.amount / 3000 + frame.branch / 50) + random.random(600))


def test_python_applies_the_missing_codes_of_the_command(run, campaign):
    day = pd.to_datetime(campaign.born, unit="D")
    frame = campaign.assign(born=day.dt.strftime("%Y-%m-%d"), rate=campaign.rate.astype("float32"))
    frame.loc[::7, ["amount", "rate", "born", "branch"]] = [9999, 99.5, "1900-01-01", -1]
    frame.to_csv("in.csv", index=False)
    missing = "--missing=amount=9999,99.50,born=1900-01-01,branch=-1"
    run("uplift", "in.csv", *FIT, "--all-features", "--categorical=branch", missing)
    model, typed = halfseen.load(MODEL), frame.assign(born=pd.to_datetime(frame.born))
    right = model.predict(typed.mask(typed.amount == 9999))
    assert_allclose(model.predict(typed), right)
    assert_allclose(by_command("in.csv"), right, atol=1e-6)
    typed.to_parquet("in.parquet")
    assert_allclose(by_command("in.parquet"), right, atol=1e-6)
    run("uplift", "in.csv", *FIT, "--features=amount,rate", missing, "--overwrite")
    matrix = frame[["amount", "rate"]].to_numpy(float)
    assert_allclose(halfseen.load(MODEL).predict(matrix), by_command("in.csv"), atol=1e-6)
    assert matrix[0, 0] == 9999


def test_stored_numbers_are_never_taken_for_grouped_thousands(run, campaign):
    campaign.assign(amount=campaign.amount.map(amounts("{}", GERMAN))).to_csv("in.csv", index=False)
    run("uplift", "in.csv", *FIT, "--features=amount")
    new = pd.DataFrame({"amount": [1.234], "other": 1})
    new.to_excel("new.xlsx", index=False)
    pyreadstat.write_dta(new, "new.dta")
    for path in ("new.xlsx", "new.dta"):
        assert_allclose(by_command(path), halfseen.load(MODEL).predict(new), atol=1e-6)


def test_a_model_knows_the_codes_of_its_value_labels(run, campaign):
    labels = {"branch": {1: "north", 2: "south", 10: "east", 100: "west"}}
    pyreadstat.write_dta(campaign, "in.dta", variable_value_labels=labels)
    run("uplift", "in.dta", *FIT, "--features=branch")
    right = by_command("in.dta")
    assert np.ptp(right) > 1
    assert_allclose(halfseen.load(MODEL).predict(campaign), right, atol=1e-6)


@pytest.mark.parametrize("zero", [" -   ", "None", "\u2013", "$ -"])
def test_a_dash_in_an_amount_gets_a_question(zero, run, campaign):
    y = campaign.y.round(2).astype(object).where(campaign.index % 3 > 0, zero)
    campaign.assign(y=y).to_csv("in.csv", index=False)
    assert "Does that mean zero" in run("uplift", "in.csv", *FIT, "--features=rate", status=2)
    run("uplift", "in.csv", *FIT, "--features=rate", f"--missing=y={zero.strip()}")
    assert sum(summary()["lost_outcomes"]["rows"].values()) == 200
    with pytest.raises(InputError, match="Does that mean zero"):
        uplift.TwoModel().fit(campaign[["rate"]], y, campaign.t)


def test_a_feature_that_is_present_only_with_the_outcome_stops_the_command(run, campaign):
    won = campaign.index % 3 == 0
    campaign.assign(y=1 * won, item=np.where(won, "i" + campaign.index.astype(str), "")).to_csv(
        "in.csv", index=False
    )
    assert "given away by 'item'" in run("uplift", "in.csv", *FIT, "--all-features", status=2)


def test_row_names_with_no_heading_are_no_feature(run, campaign):
    campaign.set_axis(np.random.default_rng(0).choice(10**6, 600)).to_csv("in.csv")
    assert "has no heading" in run("uplift", "in.csv", *FIT, "--all-features")
    assert "column 1" not in halfseen.load(MODEL).feature_names_in_
    run("uplift", "in.csv", *FIT, "--all-features", "--baseline", "column 1", "--overwrite")
    assert "column 1" in halfseen.load(MODEL).feature_names_in_


def written_texts():
    with zipfile.ZipFile(MODEL) as archive:
        model = archive.read("model.json").decode()
    return model + Path("out/report.html").read_text("utf-8") + Path("out/summary.json").read_text()


@pytest.mark.parametrize("rows_each", [1, 6])
def test_no_output_names_a_level_that_few_people_hold(rows_each, run, campaign):
    person = campaign.index // rows_each
    firm = np.where(person < 4, "Tiny Ltd", np.where(person < 9, "Five Ltd", "Large Ltd"))
    email = "person" + (person * 7 // 8).astype(str) + "@example.org"
    campaign.assign(person=person, firm=firm, email=email).to_csv("in.csv", index=False)
    for vouched in ([], ["--baseline=email"]):
        run("uplift", "in.csv", *FIT, "--all-features", "--id=person", "--overwrite", *vouched)
        texts = written_texts()
        assert "Five Ltd" in texts and "Tiny" not in texts and "@example" not in texts
    model = halfseen.load(MODEL)
    rows = campaign[:1].loc[[0, 0, 0]].assign(firm=["Tiny Ltd", "New Ltd", None], email=None)
    assert np.ptp(model.predict(rows)) == 0


def test_a_feature_of_a_few_large_clusters_is_kept(campaign):
    site = campaign.index // 50
    X = {"region": np.array(["north", "mid", "south"])[site % 3]}
    model = pu.LinearSAR([]).fit(X, campaign.t, groups=site)
    assert_array_equal(model._encoder.schema.categories[0], ["mid", "north", "south"])


def test_a_column_of_mostly_rare_values_is_left_out(campaign):
    emails = [f"p{n}@example.org" for n in np.random.default_rng(0).integers(0, 900, 600)]
    with pytest.warns(DataWarning, match="identifiers: 'email'"):
        uplift.TwoModel().fit(campaign[["rate"]].assign(email=emails), campaign.y, campaign.t)


@pytest.mark.parametrize(
    "never", ["9999-12-31", "9999-12-31 23:59:59", "9999-12-31 23:59:59.999999", "0001-01-01"]
)
def test_a_placeholder_date_is_a_gap(never):
    random, t = np.random.default_rng(0), np.arange(600) % 2
    day, is_open = random.integers(0, 1000, 600), random.random(600) < 0.7
    y = t * np.where(is_open, 0, day / 500 - 1) + random.normal(0, 0.1, 600)
    dates = np.datetime64("2021-01-01", "us") + day.astype("m8[D]")
    blank, filled = (np.where(is_open, np.datetime64(each, "us"), dates) for each in ("NaT", never))
    wanted = uplift.TwoModel().fit({"ends": blank}, y, t).predict({"ends": blank})
    assert np.ptp(wanted) > 1.8
    for ends in (filled, filled.astype(str)):
        model = uplift.TwoModel().fit({"ends": ends}, y, t)
        assert_allclose(model.predict({"ends": filled}), wanted, atol=1e-9)
    query = model.to_sql("rows", dialect="duckdb")
    scored = duckdb.from_df(pd.DataFrame({"ends": filled})).query("rows", query).df()
    assert_allclose(np.sort(scored.uplift), np.sort(wanted), atol=1e-6)
