from contextlib import suppress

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
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_every_way_of_saving_gives_the_same_values(path, rows, separator, decimal_mark, header, above, gap, encoding):
    typed = [(name, str(start).replace(".", decimal_mark)) for name, start in rows]
    write_csv(path, [*above, header, *gap, *typed, *gap], separator)
    path.write_bytes(path.read_bytes().decode().encode(encoding))
    table = read_table(path, ["file", "start_s"])
    assert [*zip((row.cells["file"] for row in table.rows), table.numbers("start_s"), strict=True)] == rows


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
    ],
)
def test_the_column_shows_which_mark_is_decimal(path, values, numbers):
    path.write_text("a;b\n" + "".join(f"x;{value}\n" for value in values.split()))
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
        ("a,b\né,1\n".encode("cp1252"), "not UTF-8"),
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
