"""Every row of data is read, and any other row is named in a note or a refusal."""

import csv

import numpy as np
import pandas as pd
import pytest
from test_files import opened, refused, workbook

from halfseen.errors import DataWarning

RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "id": [f"p{row}" for row in range(60)],
        "city": RANDOM.choice(["Lyon", "New York", "Porto"], 60),
        "spend": RANDOM.gamma(3, 500, 60).round(2),
        "age": RANDOM.integers(18, 80, 60),
        "y": RANDOM.integers(0, 2, 60),
    }
)
TEXT = PEOPLE.to_csv(index=False)
HEADER, BODY = TEXT.split("\n", 1)
SPEND, AGE, Y = PEOPLE.spend, PEOPLE.age, PEOPLE.y


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(data):
    return [
        data.names,
        *map(list, zip(*(data.text(name).tolist() for name in data.names), strict=True)),
    ]


def assert_people(data):
    assert data.text("id").tolist() == PEOPLE.id.tolist()
    assert data.text("age").tolist() == list(map(str, AGE))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n0,5;1,25\n1,5;2,25\n", [["a", "b"], ["0,5", "1,25"], ["1,5", "2,25"]]),
        ("a;b, net\n1;2,5\n3;4,5\n", [["a", "b, net"], ["1", "2,5"], ["3", "4,5"]]),
        ("a b\n0,5 1,25\n1,5 2,25\n", [["a", "b"], ["0,5", "1,25"], ["1,5", "2,25"]]),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", [["id", "tags"], ["1", "a;b;c"], ["2", "d;e;f"]]),
        ("id,last seen\n1,1 May\n2,3 May\n", [["id", "last seen"], ["1", "1 May"], ["2", "3 May"]]),
        ("city\nNew York\nSan Jose\n", [["city"], ["New York"], ["San Jose"]]),
        ('"a\r\nb",c\r\n"x\r\ny",2\r\n', [["a b", "c"], ["x\ny", "2"]]),
        ('a,b\n"say \\"hi\\", go",2\nz,3\n', [["a", "b"], ['say "hi", go', "2"], ["z", "3"]]),
        ('a,b\n"C:\\",2\n"D:\\",3\n', [["a", "b"], ["C:\\", "2"], ["D:\\", "3"]]),
        ('a, b\n1, "x, y"\n2, "z, w"\n', [["a", "b"], ["1", "x, y"], ["2", "z, w"]]),
        ("band\n0 to 9\n10 to 19\n", [["band"], ["0 to 9"], ["10 to 19"]]),
        ("a,b\n#1,2\n#3,4\n", [["a", "b"], ["#1", "2"], ["#3", "4"]]),
        ("0,1\n0,1\n1,0\n", [["0", "1"], ["0", "1"], ["1", "0"]]),
        ("A,B\nA,B\nA,A\n", [["A", "B"], ["A", "B"], ["A", "A"]]),
        ("rowid,line,x,X\n7,8,1,2\n", [["rowid", "line", "x", "X"], ["7", "8", "1", "2"]]),
    ],
)
def test_separators_and_quotes(text, expected):
    assert table(opened("a.csv", text)) == expected


def test_line_breaks_in_a_sheet():
    rows = [["id", "Weight\n(kg)"], ["a\nb", 70], ["c", 80]]
    expected = [["id", "Weight (kg)"], ["a\nb", "70"], ["c", "80"]]
    assert table(opened("a.xlsx", workbook(rows))) == expected


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_row_names_as_r_writes_them(separator):
    named = PEOPLE.set_axis([str(row + 1) for row in PEOPLE.index])
    data = opened(
        "r.txt", named.to_csv(sep=separator, quoting=csv.QUOTE_NONNUMERIC, index_label=False)
    )
    assert_people(data)
    assert data._grid.header == ["", *PEOPLE]


def test_quotes_as_r_writes_them():
    text = '"note" "x"\n"1" "a" 5\n"2" "say \\"hi\\" now" 6\n"3" "b" 7\n'
    assert opened("r.txt", text).text("note").tolist() == ["a", 'say "hi" now', "b"]


def test_a_header_that_is_one_short_without_quotes():
    with pytest.warns(DataWarning, match="row names"):
        assert_people(opened("r.txt", PEOPLE.to_csv(sep="\t", index_label=False)))
    with refused("not clear whether the header"):
        opened("a.csv", PEOPLE.to_csv(index_label=False))


WIDER = PEOPLE.assign(site="north").to_csv(index=False)
LONG = 40 * WIDER.split("\n", 1)[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + 40 * BODY + WIDER, "Line 2462 .* more cells than the 5"),
        (TEXT + WIDER + LONG, "not clear whether the header"),
        (PEOPLE[:2].to_csv(index=False) + WIDER, "not clear whether the header"),
        (WIDER + LONG + TEXT, "Line 2462 .* fewer cells than the 6"),
        (TEXT + TEXT, "Row 61 .* another header"),
        (TEXT + 40 * BODY + "\ufeff" + TEXT, "Row 2461 .* another header"),
        (TEXT + PEOPLE.iloc[:, ::-1].to_csv(index=False), "Row 61 .* another header"),
        (TEXT + TEXT.replace("id,city", "key,City"), "Row 61 .* another header"),
    ],
    ids=range(8),
)
def test_joined_exports_are_refused(text, message):
    with refused(message):
        opened("a.csv", text)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",score\n1,0.5\n2,0.7\n3,0.2\n", ["score"]),
        (",,,a,b\nx,y,z,1,2\nu,v,w,3,4\nq,r,s,5,6\n", ["a", "b"]),
        (",,arm\nAl,Lyon,mail\nBo,Porto,none\nCy,Lyon,mail\n", ["arm"]),
        ("x\n1,5\n2,5\n3,5\n", ["x"]),
    ],
)
def test_a_row_of_data_is_not_taken_for_the_header(text, names):
    with refused("not clear whether the header.*--header-row"):
        opened("a.csv", text)
    data = opened("a.csv", header_row=1)
    assert data.n_rows == 3 and data.names[-len(names) :] == names


def test_nor_is_a_header_with_a_stray_separator_taken_for_a_title():
    with refused("not clear whether the header"):
        opened("a.csv", "name,city,job,\nAl,Lyon,cook\nBo,Porto,nurse\nCy,Oslo,clerk\n")


def test_a_row_of_units_is_refused():
    for units in (",,EUR,years,", "key,town,EUR,in years,yes or no", ",,EUR,,"):
        with refused("below the header .* has 'EUR'.*Remove it"):
            opened("a.csv", f"{HEADER}\n{units}\n{BODY}")
    assert opened("a.csv", f"{HEADER}\np,Lyon,unknown,NA,unknown\n{BODY}").n_rows == 61
    assert (
        opened("a.csv", f"{HEADER}\np,,lost,refused,\n{BODY}", missing="lost,refused").n_rows == 61
    )


FOOTERS = {
    "count": "(60 rows)",
    "padded count": "N = 60,,,,",
    "mean": f"Moyenne,,{SPEND.mean():.2f},{AGE.mean():.1f},",
    "full mean": f"平均,all,{SPEND.mean():.2f},{AGE.mean():.0f},{Y.mean():.2f}",
    "full median": f"Médiane,all,{SPEND.median():.2f},{AGE.median():g},{Y.median():g}",
    "median": f"Median,,{SPEND.median():.2f},,",
    "total": f"Итого,,{SPEND.sum():.2f},,{Y.sum()}",
    "total with a rate": f'Summe,alle,"${SPEND.sum():,.2f}",{AGE.sum()},{Y.mean():.0%}',
    "total of other rows too": "Total,all,812.5,49,1",
    "no label": f",,{SPEND.sum():.2f},,",
    "total and mean": f"Gesamt,,{SPEND.sum():.2f},,\nMittel,,{SPEND.mean():.2f},,",
}


@pytest.mark.parametrize("name", FOOTERS)
def test_summaries_are_left_out_with_a_note(name):
    with pytest.warns(DataWarning, match="Left out the last"):
        assert_people(opened("a.csv", f"{TEXT}\n{FOOTERS[name]}\n\n"))


def test_totals_with_decimal_commas_in_a_sheet_and_among_numbers_alone():
    total = f"Gesamt;;{SPEND.sum():_.2f};;".replace(".", ",").replace("_", ".")
    rows = [list(PEOPLE), *PEOPLE.to_numpy().tolist(), ["Totaal", None, SPEND.sum(), "n.v.t."]]
    for name, content in {
        "a.csv": PEOPLE.to_csv(index=False, sep=";", decimal=",") + total,
        "a.xlsx": workbook(rows),
        "c.csv": PEOPLE[["city", "age"]].to_csv(index=False) + "Total,9000",
        "b.csv": PEOPLE[["age", "y"]].to_csv(index=False) + f"{AGE.sum()},{Y.sum()}",
    }.items():
        with pytest.warns(DataWarning, match="row of totals"):
            assert opened(name, content).text("age").tolist() == list(map(str, AGE))


@pytest.mark.parametrize(
    ("footer", "message"),
    [
        ("(75 rows)", "'.75 rows.', but 60 rows are above it"),
        ("Source: CRM", "Line 62 .* fewer cells.* remove it if it is a note"),
        ("Source: CRM,,,,", "Row 61 .*'Source: CRM'.*Remove it"),
        (f"SD,,{SPEND.std():.2f},,", "Row 61 .*'SD'.*Remove it"),
        (f"{FOOTERS['total']}\nSD,,812.5,,", "Row 62 .*'SD'.*Remove it"),
    ],
)
def test_other_notes_are_named(footer, message):
    with refused(message):
        opened("a.csv", f"{TEXT}{footer}\n")


@pytest.mark.parametrize(
    "text",
    [
        f"{TEXT}p60,,,,",  # nothing is known but the identifier
        f"{TEXT}p60,Oslo,,49,",
        f"{TEXT}p60,Lyon,{SPEND.mean():.2f},{AGE.mean():.2f},0",  # gaps filled with means
        f"{TEXT}p60,Lyon,9999999,999,99",
        "city,spend,age,t,y\n" + "Lyon,10,40,0,1\nPorto,20,50,1,0\n" * 9 + "Oslo,12,41,,",
        "surgery,city\nPartial,Lyon\nTotal,Porto",
        "name,age\nAl,40\nBo,50\nCy,60\nDi,50",
        "surgery,age\nPartial,50\nPartial,61\nTotal,47",
        "x,y\n1,1\n2,2\n3,3",
    ],
    ids=range(9),
)
def test_an_unusual_last_row_is_kept(text):
    assert opened("a.csv", text).n_rows == text.count("\n")
