import struct
import tracemalloc
from contextlib import suppress
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emo_ssl.errors import UserError
from emo_ssl.readers import tables
from emo_ssl.readers.tables import read_table
from tests.layouts import write_csv

WORDS = st.text("abé情 ,;|\t\"'", max_size=6).map(lambda text: f"x{text}x")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


@given(
    rows=st.lists(st.tuples(WORDS, st.integers(0, 10**6).map(lambda n: n / 100)), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t|"),
    decimal_mark=st.sampled_from(".,"),
    header=st.sampled_from([("file", "start_s"), (" FILE ", "Start (s)"), ("File", "start s")]),
    above=st.sampled_from([[], [["Study 2; spring, final"], []], [["sep=;"]]]),
    gap=st.sampled_from([[], [[]], [["", ""]]]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_every_way_of_saving_gives_the_same_values(path, rows, separator, decimal_mark, header, above, gap, encoding):
    typed = [(name, str(start).replace(".", decimal_mark)) for name, start in rows]
    write_csv(path, [*above, header, *gap, *typed, *gap], separator)
    path.write_bytes(path.read_bytes().decode().encode(encoding))
    table = read_table(path, ["file", "start_s"])
    assert [*zip((row.cells["file"] for row in table.rows), table.numbers("start_s"), strict=True)] == rows


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Ärger", "dégoût", "alegría"]),
        ("gbk", ["积极", "中性", "消极"]),
        ("utf-16", ["Ärger", "积极"]),
        ("utf-8", ["喜", "哀"]),  # which look more like cp1252 to a detector
    ],
)
@pytest.mark.parametrize("repeats", [1, 20])
def test_tables_are_read_in_the_encodings_that_spreadsheets_write(path, encoding, words, repeats):
    path.write_bytes("".join(["file,label\r\n", *(f"a.edf,{word}\r\n" for word in repeats * words)]).encode(encoding))
    assert [row.cells["label"] for row in read_table(path, ["label"]).rows] == repeats * words


@given(st.binary(max_size=60) | st.text('ab,;"\n\r\0 1.', max_size=60).map(lambda t: f"a,b\n{t}".encode()))
def test_any_bytes_give_a_table_or_a_short_error(path, content):
    path.write_bytes(content)
    with suppress(UserError):
        table = read_table(path, ["a", "b"])
        assert len(table.numbers("a")) == len(table.rows) > 0


@pytest.mark.parametrize(
    ("values", "numbers"),
    [
        ("1.500 2", [1.5, 2]),
        ("1,500 2,25", [1.5, 2.25]),
        ("1,200.5 1.500", [1200.5, 1.5]),
        ("1.200,5 1,500", [1200.5, 1.5]),
        ("\N{MINUS SIGN}0,25 2\0", [-0.25, 2]),
    ],
)
def test_the_column_shows_which_mark_is_decimal(path, values, numbers):
    path.write_text("a;b\n" + "".join(f"x;{value}\n" for value in values.split()), encoding="utf-8")
    assert read_table(path, ["a", "b"]).numbers("b") == numbers


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a;b\nx;1,500\n", "row 2: b '1,500' could be a decimal or in the thousands"),
        (b"a;b\nx;2,5\nx;1.500\n", "row 3: b '1.500' could be a decimal or in the thousands"),
        (b"a,b\nx,1:30\n", "row 2: b is '1:30'"),
        (b"a,b\nx,inf\n", "row 2: b is 'inf'"),
        (b"a,b\nx,1,5\n", "row 2 has more cells than the header"),
        (b'a,b\n"x,1\ny,2\n', "row 2 has a line break"),
        (b"a,b,B\nx,1,2\n", "two columns named 'b'"),
        (b"a,c\nx,1\n", "columns a, b. Found: a, c"),
        (b"a,b\n\n", "no rows"),
        (b"", "is empty"),
        (b"a,b\n\x81\xff,1\n", "not text"),
    ],
)
def test_what_is_ambiguous_is_named(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read_table(path, ["a", "b"]).numbers("b")


@pytest.mark.parametrize(("limit", "cause"), [("MAX_ROWS", "over 3 rows"), ("MAX_BYTES", "too large")])
def test_oversized_tables_are_refused(path, monkeypatch, limit, cause):
    monkeypatch.setattr(tables, limit, 3)
    with pytest.raises(UserError, match=cause):
        read_table(write_csv(path, ["ab", *["12"] * 9]), ["a", "b"])


def write_xlsx(path, cells):
    book = openpyxl.Workbook()
    for place, value in {"A1": "a", "B1": "b", **cells}.items():
        book.active[place] = value
    book.save(path)
    return path


def test_a_stray_cell_costs_no_more_than_its_own_row(tmp_path):
    path = write_xlsx(tmp_path / "t.xlsx", {"A2": "x", "B2": 2.0, "D2": "a note", "XFD2000": "oops"})
    tracemalloc.start()
    try:
        first, stray = read_table(path, ["a", "b"]).rows
        assert tracemalloc.get_traced_memory()[1] < 30e6  # the padded sheet has 33 million cells
    finally:
        tracemalloc.stop()
    assert first.cells == {"a": "x", "b": "2"}
    with pytest.raises(UserError, match="row 2000 has no a"):
        stray.required("a")


@pytest.mark.parametrize(("column", "text"), [("XFD", "x"), ("A", "x" * 30_000)], ids=["wide", "wordy"])
def test_a_small_workbook_that_stands_for_a_vast_table_is_refused(tmp_path, monkeypatch, column, text):
    monkeypatch.setattr(tables, "MAX_BYTES", 1_000_000)
    path = write_xlsx(tmp_path / "t.xlsx", {f"{column}{row}": text for row in range(2, 100)})
    with pytest.raises(UserError, match=r"holds over 1 MB as text by row \d+ of sheet 'Sheet'"):
        read_table(path, ["a", "b"])


def test_a_workbook_is_measured_before_it_is_unpacked(tmp_path):
    path = write_xlsx(tmp_path / "t.xlsx", {"A2": "x"})
    with ZipFile(path, "a", ZIP_DEFLATED, compresslevel=1) as archive, archive.open("xl/more.xml", "w") as part:
        part.writelines([bytes(10**6)] * 201)
    with pytest.raises(UserError, match="unpacks to over 200 MB"):
        read_table(path, ["a", "b"])


@pytest.mark.parametrize(("n_columns", "n_rows", "cause"), [(2000, 3000, "5,000,000 cells"), (20_000, 1, "16,384 col")])
def test_a_wide_header_over_short_rows_is_refused(path, n_columns, n_rows, cause):
    write_csv(path, [["a", *(f"c{n}" for n in range(n_columns))], *["x"] * n_rows])
    with pytest.raises(UserError, match=cause):
        read_table(path, ["a"])


def test_an_old_workbooks_times_and_errors_do_not_pass_for_numbers(tmp_path):
    def record(code, content=b""):  # in BIFF2, the first and simplest form of .xls
        return struct.pack("<HH", code, len(content)) + content

    def cell(code, column, row, content, style=0):
        return record(code, struct.pack("<HHBBB", row, column, 0, style, 0) + content)

    start = [record(0x09, struct.pack("<HH", 2, 0x10)), record(0x1E, b"\7General"), record(0x1E, b"\4h:mm")]
    header = [cell(4, column, 0, b"\1" + name.encode()) for column, name in enumerate("abcd")]
    values = [cell(3, 0, 1, struct.pack("<d", 7)), cell(3, 1, 1, struct.pack("<d", 1.5 / 24), style=1)]
    values += [cell(5, 2, 1, b"\x2a\1"), cell(5, 3, 1, b"\1\0")]  # #N/A and TRUE
    (tmp_path / "t.xls").write_bytes(b"".join([*start, *header, *values, record(0x0A)]))
    number, time, error, truth = read_table(tmp_path / "t.xls", ["a", "b"]).rows[0].cells.values()
    assert (number, time[-8:], error, truth) == ("7", "01:30:00", "#ERROR!", "True")


def test_an_accent_is_the_same_whether_or_not_it_is_a_character_of_its_own(path):
    write_csv(path, [["a", "E\u0301motion"], ["x", "joie"]])
    assert read_table(path, ["a"]).columns == ("a", "émotion")
