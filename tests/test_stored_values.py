"""Dates, durations and errors, as workbooks and statistical files store them."""

import zipfile
from datetime import date, datetime

import openpyxl
import pandas as pd
import pyreadstat
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900
from test_files import opened, workbook

from halfseen._data.files.readers.workbooks import FORMULA_ERRORS

WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}
DAY, MOMENT = "2024-01-01", "2024-01-01 12:30:05.250000"
DAYS = 23376  # from 1960
SECONDS, SPSS_DAY = 86_400 * DAYS + 45_005.25, 13_923_446_400


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("ending", "formats", "value", "expected"),
    [
        ("dta", "%td %tdnn/dd/CCYY %-tdMonth_dd %d %dD_m_Y", DAYS, DAY),
        ("dta", "%tc %tcDDmonCCYY_HH:MM", 1000 * SECONDS, MOMENT),
        ("dta", "%tC", 1000 * (SECONDS + 27), MOMENT),
        ("dta", "%tw %twCCYY!www", 64 * 52 + 2, "2024-01-15"),
        ("dta", "%tm %tmMon_CCYY", -1, "1959-12-01"),
        ("dta", "%tq", 64 * 4 + 3, "2024-10-01"),
        ("dta", "%th", 64 * 2 + 1, "2024-07-01"),
        ("dta", "%ty", 2024, DAY),
        ("dta", "%tg %9.0g", DAYS, str(DAYS)),
        ("dta", "%td", 99_999_999, "99999999"),
        ("sav", "DATE11 ADATE10 EDATE8 JDATE7 SDATE10 QYR8 MOYR8 WKYR10", SPSS_DAY, DAY),
        ("sav", "DATETIME23.2 YMDHMS19", SPSS_DAY + 45_005.25, MOMENT),
        ("sav", "TIME8 DTIME12 MTIME8.2", 176_400, "49:00:00"),
        ("sav", "TIME11.2", -90.5, "-0:01:30.500000"),
        ("sav", "WKDAY9 MONTH3 F8.2", 3, "3"),
        ("xpt", "DATE9. MONYY7. WORDDATE18. YYMMDDN8. DDMMYYS10. YYQ6. YEAR4.", DAYS, DAY),
        ("xpt", "E8601DA. B8601DA8. WEEKDATX. JULIAN7. NLDATE20. DEUDFDD10. date.", DAYS, DAY),
        ("xpt", "DATETIME22.2 E8601DT19. E8601DN. DTDATE9. DATEAMPM. NLDATM.", SECONDS, MOMENT),
        ("xpt", "TIME8. HHMM5. MMSS. HOUR4.1 E8601TM.", 90_000, "25:00:00"),
        ("xpt", "TOD8. TIMEAMPM.", SECONDS, "12:30:05.250000"),
        ("xpt", "BEST12. DOLLAR8.2 DAYSFMT.", DAYS, str(DAYS)),
    ],
)
def test_display_formats(ending, formats, value, expected):
    named = {f"v{place}": each for place, each in enumerate(formats.split())}
    frame = pd.DataFrame({name: [float(value), None] for name in named}).assign(id=[1.0, 2.0])
    WRITERS[ending](frame, f"a.{ending}", variable_format=named)
    data = opened(f"a.{ending}")
    found = {each: data.text(name).tolist() for name, each in named.items()}
    assert found == {each: [expected, ""] for each in named.values()}


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
def test_durations_in_a_sheet(epoch):
    book = openpyxl.Workbook()
    book.epoch, formats = epoch, ["h:mm", "[h]:mm:ss", "mm:ss"]
    book.active.append(formats)
    for row, days in enumerate([0.25, 1, 1.5, 100, -0.25, -1.5], 2):
        for column, each in enumerate(formats, 1):
            book.active.cell(row, column, days).number_format = each
    book.save("a.xlsx")
    for each in formats:
        expected = ["6:00:00", "24:00:00", "36:00:00", "2400:00:00", "-6:00:00", "-36:00:00"]
        assert opened("a.xlsx").text(each).tolist() == expected


def test_dates_of_1900_stay_dates():
    rows = [["born", "seen"], [date(1900, 5, 1), datetime(1900, 5, 1, 12)]]
    data = opened("a.xlsx", workbook([*rows, [date(1901, 1, 1), datetime(1950, 1, 1, 8)]]))
    assert data.text("born").tolist() == ["1900-05-01", "1901-01-01"]
    assert data.text("seen").tolist() == ["1900-05-01 12:00:00", "1950-01-01 08:00:00"]


def test_every_error_cell_is_known_as_one():
    book, errors = openpyxl.Workbook(), ["#BUSY!", "#FIELD!", "#GETTING_DATA", "#NEW!", "#N/A"]
    book.active.append(["site"])
    for row, error in enumerate(errors, 2):
        book.active.cell(row, 1, error).data_type = "e"
    book.save("a.xlsx")
    *failed, absent = opened("a.xlsx").text("site").tolist()
    assert len(failed) == 4 and {*failed} <= FORMULA_ERRORS
    assert absent == "#N/A" and absent not in FORMULA_ERRORS


def test_durations_and_errors_as_libreoffice_saves_them():
    def cell(attributes, text=""):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    text, error = 'office:value-type="string"', 'office:string-value="" calcext:value-type="error"'
    rows = [cell(text, "stay") + cell(text, "site")] + [
        cell(f'office:value-type="time" office:time-value="{stay}"') + cell(f"{text} {error}", site)
        for stay, site in {
            "PT06H00M00S": "#DIV/0!",
            "PT36H00M00S": "Err:502",
            "-PT01H30M00S": "#N/A",
        }.items()
    ]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile("a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Sheet">{table}</table:table>')
    data = opened("a.ods")
    assert data.text("stay").tolist() == ["6:00:00", "36:00:00", "-1:30:00"]
    assert data.text("site").tolist() == ["#DIV/0!", "Err:502", "#N/A"]


def test_how_cells_were_stored():
    rows = [["n", "text", "both", 2024, "flag"], [1, "1", 2.5, "a", True], [2, "2", "3", "b", None]]
    grid = opened("a.xlsx", workbook(rows))._grid
    assert (grid.stored_numbers, grid.stored_texts) == ({0, 2}, {1, 2, 3})
    frame = pd.DataFrame({"n": [1.0], "text": ["1"], "day": [date(2024, 1, 1)]})
    pyreadstat.write_dta(frame, "a.dta")
    grid = opened("a.dta")._grid
    assert (grid.stored_numbers, grid.stored_texts) == ({0}, {1})
