import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import halfseen
from halfseen import uplift
from halfseen._data.tables.labels import read_arms, read_outcome
from halfseen._data.tables.schema import learn_schema
from halfseen.errors import DataWarning, InputError

NAN = np.nan


def five_times(columns):
    """Each level is then held by enough people to be kept."""
    return pd.concat([pd.DataFrame(columns)] * 5, ignore_index=True)


def numbers(values):
    return learn_schema({"x": values})[1].numbers[:, 0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", " 2 ", "?", "NA", "", None, "1e3"], [1.5, 2, NAN, NAN, NAN, NAN, 1000]),
        (["1,5", "2", "1,234"], [1.5, 2, 1.234]),
        (["0,125", "0,250"], [0.125, 0.25]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1 234", "\u22122"], [1234.5, 1234, -2]),
        (["$1,200.50", "($3.25)", "-$4"], [1200.5, -3.25, -4]),
        (["50%", "12,5 %", "?"], [0.5, 0.125, NAN]),
        (["13/01/1970", "1/2/1970"], [12, 31]),
        (["1/13/1970", "1/2/1970 12:00 PM", "1/2/1970 12:00 AM"], [12, 1.5, 1]),
        (["13.01.1970", "01.02.1970 06:00"], [12, 31.25]),
        (["02JAN1970", "3-Feb-70", "4 March 1970"], [1, 33, 62]),
        (["Jan 2, 1970", "February 3, 1970"], [1, 33]),
        (["1970/01/02", "1970年2月3日"], [1, 33]),
        ([True, None, False], [1, NAN, 0]),
        (["1970-01-03", "1970-01-01T12:00"], [2, 0.5]),
        ([datetime.date(1970, 1, 3), None], [2, NAN]),
        (pl.Series([datetime.date(1970, 1, 3), None]), [2, NAN]),
        (pd.Series(pd.to_datetime(["1970-01-02 01:00+01:00", None])), [1, NAN]),
        (pd.Series([1, None], dtype="Int64"), [1, NAN]),
        (pd.Series([True, None], dtype="boolean"), [1, NAN]),
        (pa.array([1, None]), [1, NAN]),
        (np.ma.masked_array([1.0, 2.0], [False, True]), [1, NAN]),
    ],
)
def test_cells_are_read_as_numbers(cells, expected):
    assert_array_equal(numbers(cells), expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "many"],
        ["1", "2", "1,234"],
        ["1.5", "2", "3,5"],
        ["1", "2", "$3"],
        ["5%", "6%", "7"],
        ["$1", "$2", "€3"],
        ["1,000.5", "2", "1,00.5"],
        ["13/01/2024", "14/01/2024", "01/15/2024"],
        ["2024-01-02", "2024-01-03", "13/01/2024"],
        ["?", "?", "01/02/2024"],
        ["31-Jan-80", "31-Jan-99", "31-Jan-45"],
    ],
)
def test_doubtful_numbers_are_refused_by_column_and_row(cells):
    with pytest.raises(InputError, match=r"'x'.*row 3"):
        numbers(cells)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["02134", "10001"], ["02134", "10001"]),
        (["None", "some ", "some", "?"], ["None", "some"]),
        (pd.Categorical([1, 2, "3+"]), ["1", "2", "3+"]),
        (["250"] * 9 + ["V1", "V2", "E3", "V4", "V5"], ["250", "E3", "V1", "V2", "V4", "V5"]),
    ],
)
def test_cells_are_read_as_categories(cells, levels):
    assert learn_schema(five_times({"x": cells}))[0].categories == {0: levels}


def test_categories_are_matched_by_value_across_types():
    schema = learn_schema(five_times({"n": pd.Categorical([1, 2]), "zip": ["02134", "10001"]}))[0]
    codes = schema.read({"n": [2.0, 1.0, NAN], "zip": [2134, 10001, 5]}).codes
    assert_array_equal(codes, [[1, 0, -1], [0, 1, -1]])


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=15))
def test_any_number_survives_being_written_as_text(values):
    assert_array_equal(numbers([repr(value) for value in values]), values)


def test_identifiers_are_told_from_measurements():
    random = np.random.default_rng(0)
    table = {
        "shuffled": random.permutation(500),
        "patient_id": np.arange(500) // 2,
        "income": random.integers(10_000, 9_000_000, 500),
        "sorted_age": np.sort(random.integers(18, 90, 500)),
        "paid": random.integers(0, 100, 500),
        "day": np.arange(500),
    }
    with pytest.warns(DataWarning):
        assert learn_schema(table, ["day"])[0].identifiers == ["shuffled", "patient_id"]


def test_bad_tables():
    with pytest.raises(InputError, match="Several columns"):
        learn_schema(pd.DataFrame([[1, 2]], columns=["a", "a"]))
    with pytest.raises(InputError, match="Reshape"):
        learn_schema(np.ones(3))
    with pytest.raises(InputError, match="0 sample"):
        learn_schema(np.ones((0, 3)))
    with pytest.raises(InputError, match="Did you mean 'age'"):
        learn_schema({"age": [1, 2]}, ["aeg"])


def test_arms():
    arms = read_arms(["Drug ", "drug", "none", "B"], "NONE")
    assert arms.values == ["none", "B", "Drug"] and arms.codes.tolist() == [2, 2, 0, 1]
    assert read_arms([10, 2, 0], 0).values == [0, 2, 10]
    assert read_arms(["NA", "x"], "NA").values == ["NA", "x"]
    for treatment, control, message in [
        ([1, 2], None, "Which arm"),
        ([0, 1, 2], None, "Which arm"),
        (["placebo", "drug"], "placbo", "Did you mean 'placebo'"),
        ([1, 1], None, "same arm"),
        (["a", None, "b"], "a", "missing.*row 2"),
        (np.arange(200), 0, "limit is 100"),
    ]:
        with pytest.raises(InputError, match=message):
            read_arms(treatment, control)


def test_outcomes():
    assert not read_outcome([0, 1, 2], None).is_binary
    assert read_outcome([0, 0], None).values.tolist() == [0, 0]
    assert read_outcome([0, 1], 0).values.tolist() == [1, 0]
    with pytest.warns(DataWarning, match="as 0 for 'no', 'yse'"):
        read_outcome(["yes", "no", "yse"], "yes")
    for y, positive in [(["dead", "alive"], None), ([0, 5], None), (["yes", "no"], "ja")]:
        with pytest.raises(InputError):
            read_outcome(y, positive)


def test_measurements_in_disguise_never_become_categories():
    values = list(map(str, range(1, 40)))
    assert numbers(["007", *values[::-1], "5", "5"])[0] == 7
    for cells in ([*values, *["unknown"] * 50], [f"{value} kg" for value in values]):
        with pytest.raises(InputError, match="should hold numbers"):
            numbers(cells)


def test_later_tables_keep_their_meaning():
    frame = pd.DataFrame(
        {"flag": pd.Categorical([False, True]), "day": ["2020-01-01", "2020-01-02"]}
    )
    schema = learn_schema(five_times(frame))[0]
    for spelled in (["false", "true"], [0, 1]):
        assert schema.read(frame.assign(flag=spelled)).codes[0].tolist() == [0, 1]
    with pytest.warns(DataWarning, match="No value of 'flag'"):
        schema.read({"flag": ["ja", "nein"] * 10, "day": [None] * 20})
    with pytest.raises(InputError, match="held dates"):
        schema.read(frame.assign(day=20200101))


@pytest.mark.parametrize("values", [np.r_[0, np.arange(999)], np.arange(1000) // 2])
def test_identifiers_with_repeats(values):
    with pytest.warns(DataWarning, match="identifiers"):
        learn_schema({"who": values})


def test_a_model_remembers_how_its_text_was_spelled(tmp_path):
    random = np.random.default_rng(0)
    amounts, days = random.integers(1000, 9000, 400), random.integers(1, 29, 400)
    y, t = 1.0 * (amounts > 5000) + days / 28, random.integers(0, 2, 400)
    X = {
        "amount": [f"{amount:,}".replace(",", ".") for amount in amounts],
        "day": [f"{day:02}/03/2024" for day in days],
    }
    X["amount"][-1] += ",50"
    model = uplift.TwoModel().fit(X, t * y, t)
    model.save(tmp_path / "model")
    row = int(days.argmin())
    alone = {name: cells[row : row + 1] for name, cells in X.items()}
    plain = {"amount": [f"{amounts[row]}.0001"], "day": [f"2024-03-{days[row]:02}"]}
    for one in (alone, plain):
        found = halfseen.load(tmp_path / "model").predict(one)
        assert found == pytest.approx(model.predict(X)[row], abs=1e-6)
