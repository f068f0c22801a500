"""Files as people save them give the clean file's table, or a message with the way out."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from conftest import summary
from numpy.testing import assert_allclose

import halfseen
from halfseen._data.files.datafile import DataFile
from halfseen._data.files.form import FileForm
from halfseen.errors import DataWarning, InputError

CLEAN = pd.DataFrame(
    {
        "id": ["00012", "00340", "05600", "00078"],
        "город": ["Zürich", "north east", "Zürich", "東京"],
        "spend": [1234.5, None, 0.25, -7.0],
        "joined": pd.to_datetime(["2024-01-31", "2023-12-01", None, "2024-02-03"]).date,
    }
).replace({pd.NaT: None})
TEXT = CLEAN.to_csv(index=False)
TRIAL = ["--treatment", "arm", "--outcome", "won", "--out", "out", "--overwrite"]


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(name, content=None, **form):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return DataFile(Path(name), FileForm(**form))


def values(data, name):
    column = data.feature(name)
    return column.values if column.levels is None else [column.levels[c] for c in column.values]


def assert_clean(data):
    assert data.names == list(CLEAN)
    assert data.text("id").tolist() == CLEAN.id.tolist()
    assert values(data, "город") == CLEAN["город"].tolist()
    assert_allclose(values(data, "spend"), [1234.5, np.nan, 0.25, -7])
    assert_allclose(values(data, "joined"), [19753, 19692, np.nan, 19756])


@contextmanager
def refused(pattern):
    """The block fails, and the command's message for that matches."""
    with pytest.raises(InputError) as caught:
        yield
    assert re.search(pattern, caught.value.command_message)


def zipped(*names):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, TEXT)
    return packed.getvalue()


def workbook(rows, merged=None, **other_sheets):
    book = openpyxl.Workbook()
    for name, content in {"Sheet": rows, **other_sheets}.items():
        sheet = book.active if name == "Sheet" else book.create_sheet(name)
        for row in content:
            sheet.append(row)
    if merged:
        book.active.merge_cells(merged)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


ROWS = [list(CLEAN), *CLEAN.astype(object).where(CLEAN.notna(), None).to_numpy().tolist()]
FORMS = {
    "plain.csv.gz": gzip.compress(TEXT.encode()),
    "plain.csv.bz2": bz2.compress(TEXT.encode()),
    "plain.csv.xz": lzma.compress(TEXT.encode()),
    "from-mac.zip": zipped("export/a.csv", "__MACOSX/export/._a.csv"),
    "windows.CSV": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "mixed-ends.csv": TEXT.replace("\n", "\r\n", 2) + "   \n",
    "german.csv": "sep=;\n" + CLEAN.to_csv(index=False, sep=";", decimal=",", na_rep="?"),
    "trailing-commas.csv": TEXT.replace("\n", ",\n").replace(",\n", "\n", 1),
    "empty-column.csv": TEXT.replace("\n", ",\n"),
    "no-break-space.csv": TEXT.replace("north east", "north\xa0east\xa0"),
    "table.parquet": CLEAN.to_parquet(),
    "table.parquet.gz": gzip.compress(CLEAN.to_parquet()),
    "book.xlsx": workbook(ROWS, Unused=[]),
    "as-text.xlsx": workbook([line.split(",") for line in TEXT.splitlines()]),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_that_need_no_option(name):
    assert_clean(opened(name, FORMS[name]))


TITLED = {
    "titled.csv": f"Export\nMade on:,Monday\n\n{TEXT}",
    "padded-title.csv": f"Export,,,\nMade on:,Monday,,\n,,,\n{TEXT},,,\n",
    "titled.xlsx": workbook([["Export"], [], *([None, *row] for row in ROWS)], "A1:E1"),
}


@pytest.mark.parametrize("name", TITLED)
def test_titles_are_left_out_with_a_note(name):
    with pytest.warns(DataWarning, match="above the header, starting with 'Export'"):
        assert_clean(opened(name, TITLED[name]))


def test_quotes_that_first_appear_far_down():
    data = opened("a.csv", "a,b\n" + "x,1\n" * 30_000 + '"x",2\n"y,""z""",3\n')
    assert data.text("a")[-2:].tolist() == ["x", 'y,"z"']


def test_zstandard():
    Path("a.csv").write_text(TEXT, encoding="utf-8")
    duckdb.execute("COPY (FROM read_csv('a.csv', all_varchar = true)) TO 'a.csv.zst'")
    assert_clean(opened("a.csv.zst"))
    with refused("cannot be unpacked"):
        opened("cut.csv.zst", Path("a.csv.zst").read_bytes()[:-9])


SETTLED = {
    "unicode.txt": (TEXT.replace(",", "\t").encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    "chinese.csv.gz": (
        gzip.compress(TEXT.encode("gb18030")),
        "--encoding",
        {"encoding": "gb18030"},
    ),
    "sheets.xlsx": (workbook([["Guide"]], Data=ROWS), "'Data' .5 rows.*--sheet", {"sheet": "data"}),
    "two-headers.csv": ("who,who,what,when\n" + TEXT, "--header-row", {"header_row": 2}),
    "two-headers.xlsx": (workbook([list("aabc"), *ROWS]), "--header-row", {"header_row": 2}),
    "word.csv": (
        TEXT.replace("east,", "east,unknown"),
        "--missing unknown",
        {"missing": "Unknown"},
    ),
    "error.xlsx": (
        workbook([*ROWS[:2], [*ROWS[2][:2], "#DIV/0!", ROWS[2][3]], *ROWS[3:]]),
        "#DIV/0! in row 2 .*--missing",
        {"missing": "spend=#DIV/0!"},
    ),
}


@pytest.mark.parametrize("name", SETTLED)
def test_forms_that_an_option_settles(name):
    content, message, form = SETTLED[name]
    with refused(message):
        assert_clean(opened(name, content))
    assert_clean(opened(name, **form))


@pytest.mark.parametrize(
    ("name", "content", "form", "message"),
    [
        ("two.zip", zipped("a.csv", "b.csv"), {}, "holds 'a.csv', 'b.csv'"),
        ("cut.csv.gz", FORMS["plain.csv.gz"][:40], {}, "cannot be unpacked"),
        ("cut.xlsx", FORMS["book.xlsx"][:900], {}, "as a workbook"),
        ("text.xls", TEXT, {}, "rename it to .csv"),
        ("text.ods", TEXT, {}, "rename it to .csv"),
        ("open.csv", 'a,b\n1,2\n3,"x\n', {}, "line 3 .* starts with a quote"),
        ("none.parquet", pd.DataFrame(index=["a"]).to_parquet(), {}, "has no columns"),
        ("text.dta", TEXT, {}, "cannot be read"),
        ("text.sav", TEXT, {}, "cannot be read"),
        ("text.sas7bdat", TEXT, {}, "cannot be read"),
        ("text.parquet", TEXT, {}, "cannot be read"),
        ("table.rds", TEXT, {}, "Save it as CSV"),
        ("empty.xlsx", workbook([]), {}, "is empty"),
        ("book.xlsx", FORMS["book.xlsx"], {"sheet": "Shet"}, "Did you mean 'Sheet'"),
        ("book.xlsx", FORMS["book.xlsx"], {"sheet": "Unused"}, "is empty"),
        ("a.csv", TEXT, {"sheet": "Data"}, "not a workbook"),
        ("a.csv", TEXT, {"encoding": "ansi-ish"}, "no encoding"),
        ("a.csv", TEXT, {"header_row": 90}, "is empty"),
        ("a.csv", TEXT, {"missing": "spnd=9"}, "Did you mean 'spend'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_refusals(name, content, form, message):
    with refused(message):
        opened(name, content, **form)


def test_a_mark_that_could_group_thousands_is_asked_about():
    for text in ("a;b\n1.234;0,5\n987;1\n", "a;b\n1.234;5\n987;1\n", "a;b\n1,234;5\n987;1\n"):
        with refused("row 1 .*--decimal"):
            values(opened("a.csv", text), "a")
        either = {values(opened("a.csv", decimal=mark), "a")[0] for mark in ("point", "comma")}
        assert either == {1.234, 1234}
    for text in ("a,b\n1.234,5\n987,1\n", "a;b\n1.234;0.5\n987;1\n"):
        assert values(opened("a.csv", text), "a")[0] == 1.234
    # A stored number is what it is, whatever mark the text beside it has.
    mixed = opened("a.xlsx", workbook([["a", "b"], [1.234, 0], ["1.234", 0]]), decimal="comma")
    assert values(mixed, "a").tolist() == [1.234, 1234]
    assert_clean(opened("a.parquet", FORMS["table.parquet"], decimal="comma"))


def test_an_unclear_order_of_dates_is_asked_about():
    with refused("--dates dmy"):
        values(opened("a.csv", "a,b\n02/01/1970,0\n03/01/1970,0\n"), "a")
    assert values(opened("a.csv", dates="dmy"), "a").tolist() == [1, 2]
    assert values(opened("a.csv", dates="mdy"), "a").tolist() == [31, 59]


def test_missing_codes_spare_other_columns_and_identifiers():
    data = opened("a.csv", "id,a,b\n99,99.0,99\n1,2,3\n", missing="a=99")
    assert np.isnan(values(data, "a")[0]) and values(data, "b")[0] == 99
    assert opened("a.csv", missing="99").text("id")[0] == "99"


def test_a_model_remembers_the_missing_codes(run, trial):
    X, y, t = trial
    frame = X[["a", "d"]].assign(arm=t, won=y)[:300]
    frame.fillna(-99).to_csv("in.csv", index=False)
    run("uplift", "in.csv", *TRIAL, "--good=1", "--all-features", "--missing", "a=-99,won=9")
    frame[["a", "d"]].fillna(-99).to_csv("new.csv", index=False)
    run("score", "out/model.halfseen", "new.csv", "--out", "scored.csv")
    expected = halfseen.load("out/model.halfseen").predict(frame)
    assert_allclose(pd.read_csv("scored.csv").uplift, expected, atol=1e-8)


def test_totals_and_merged_cells():
    with pytest.warns(DataWarning, match="row of totals"):
        assert_clean(opened("a.csv", TEXT + "Total,,1227.75,\n"))
    assert opened("a.csv", "surgery,age\nTotal,50\nPartial,61\nTotal,47\n").n_rows == 3
    rows = [["arm", "age"], ["drug", 50], [None, 61], ["placebo", 47]]
    data = opened("a.xlsx", workbook(rows, "A2:A3"))
    assert values(data, "arm") == ["drug", "drug", "placebo"]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.dta", pyreadstat.write_dta),
        ("a.sav", pyreadstat.write_sav),
        ("a.xpt", pyreadstat.write_xport),
    ],
)
def test_statistical_files(name, write):
    zeros = {"a.dta": "%05.0f", "a.sav": "N5", "a.xpt": "Z5."}[name]
    frame = CLEAN.rename(columns={"город": "town"}).astype({"id": float})
    write(frame, name, variable_format={"id": zeros})
    data = opened(name)
    assert data.text("id").tolist() == CLEAN.id.tolist()
    assert values(data, "town") == CLEAN["город"].tolist()
    assert_allclose(values(data, "spend"), [1234.5, np.nan, 0.25, -7])
    assert_allclose(values(data, "joined"), [19753, 19692, np.nan, 19756])


def test_declared_missing_values_are_missing():
    frame = pd.DataFrame({"age": [30.0, 999, -8, 41], "town": ["a", "b", "c", "ZZ"]})
    ranges = {"age": [999, {"lo": -9, "hi": -1}], "town": ["ZZ"]}
    labels = {"age": {999: "Refused"}}
    pyreadstat.write_sav(frame, "a.sav", missing_ranges=ranges, variable_value_labels=labels)
    assert_allclose(values(opened("a.sav"), "age"), [30, np.nan, np.nan, 41])
    assert values(opened("a.sav"), "town") == ["a", "b", "c", ""]
    frame = pd.DataFrame({"age": [30.0, "a", 41.0], "town": ["a", "b", "c"]})
    pyreadstat.write_dta(frame, "a.dta", missing_user_values={"age": ["a"]})
    assert_allclose(values(opened("a.dta"), "age"), [30, np.nan, 41])


def test_value_labels():
    frame = pd.DataFrame({"area": [1, 2, 7, 2], "mood": [1, 2, 4, 5], "age": [30, 999, 41, 52]})
    labels = {
        "area": {1: "north", 2: "south", 7: "abroad"},
        "mood": {1: "worst", 5: "best"},
        "age": {999: "Refused"},
    }
    pyreadstat.write_sav(frame, "a.sav", variable_value_labels=labels)
    assert values(opened("a.sav"), "area") == ["north", "south", "abroad", "south"]
    assert values(opened("a.sav"), "mood").tolist() == [1, 2, 4, 5]
    with refused("'Refused'.*--missing age=999.*--codes age"):
        values(opened("a.sav"), "age")
    for marker in ("age=999", "refused"):
        assert_allclose(values(opened("a.sav", missing=marker), "age"), [30, np.nan, 41, 52])
    assert values(opened("a.sav", codes="age,area"), "area").tolist() == [1, 2, 7, 2]


def test_labels_and_codes_give_the_same_results_in_every_command(run, trial):
    X, y, t = trial
    coded = X[["a", "d"]].round(6).assign(arm=1 + t, won=2 - y, area=1 + (X.b > 0))
    labels = {"arm": {1: "none", 2: "mail"}, "won": {1: "yes", 2: "no"}, "area": {1: "n", 2: "s"}}
    pyreadstat.write_dta(coded.astype(float), "in.dta", variable_value_labels=labels)
    named = coded.assign(**{name: coded[name].map(each) for name, each in labels.items()})
    with pd.ExcelWriter("in.xlsx") as book:
        named[:9].to_excel(book, sheet_name="Pilot", index=False)
        named.to_excel(book, sheet_name="Main", index=False)
    coded.to_csv("in.csv", index=False)
    sheet, found = ["in.xlsx", "--sheet", "Main"], []
    for file, control, good in ((sheet, "none", "yes"), (["in.dta"], "none", 1)):
        run("uplift", *file, *TRIAL, "--control", control, "--good", good, "--all-features")
        found.append(summary()["qini"]["mail"])
        run("score", "out/model.halfseen", *file, "--out", "new.csv", "--overwrite")
        found.append(pd.read_csv("new.csv").uplift.tolist())
        found.append(run("target", "out/model.halfseen", *file, "--budget", 50)[:40])
    assert found[:3] == found[3:]
    run("evaluate", "in.dta", *TRIAL, "--control", 1, "--good", "yes", "--score", "d")
    assert list(summary()["effects"]) == ["2"]
    assert "--control" in run("evaluate", "in.dta", *TRIAL, "--good", 1, "--score", "d", status=2)
    # A model that learned the codes as numbers is given the codes.
    scores = []
    run("pu", "in.csv", "--label=won", "--positive=1", "--scar", "--features=a,area", "--out=pu")
    for file in ("in.csv", "in.dta"):
        run("score", "pu/model.halfseen", file, "--out", "new.csv", "--overwrite")
        scores.append(pd.read_csv("new.csv"))
    assert_allclose(*scores)


def test_formulas_that_were_never_calculated_are_noted(run, trial):
    X, y, t = trial
    X[["d"]].assign(arm=t, won=y, twice="=2*A2")[:200].to_excel("in.xlsx", index=False)
    printed = run("uplift", "in.xlsx", *TRIAL, "--good", 1, "--all-features")
    assert "No row has a value in 'twice'" in printed


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with refused("stats extra"):
        opened("a.dta", TEXT)


@pytest.mark.parametrize(
    ("raw", "form", "clean"),
    [
        ("raw/ACTG175.txt", {}, "trials/actg175.csv.gz"),
        ("raw/esti_S1_Data.xls", {"sheet": "data"}, "natural/esti_trial.csv.gz"),
        ("raw/thornton_hiv.dta", {}, "campaigns/thornton_hiv.csv.gz"),
    ],
)
def test_published_files_match_their_clean_copies(real_file, raw, form, clean):
    found, expected = opened(real_file(raw), **form), opened(real_file(clean))
    assert found.names == expected.names
    for name in found.names:
        cells = [data.column(name) for data in (found, expected)]
        if cells[1].levels is None:
            assert_allclose(cells[0].values, cells[1].values, rtol=1e-6)
        else:
            assert found.text(name).tolist() == expected.text(name).tolist()
