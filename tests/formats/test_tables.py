import csv
import io
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge import InputError
from csi_edge.formats.tables import read_table

CLEAN = 'File Name,label,start\nä.pcap,"sit; then, stand",1.5\nb.pcap,walk,\n'


def parse(content):
    content = content.encode() if isinstance(content, str) else content
    return read_table(io.BytesIO(content), lambda names: "label" in names)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("utf-16"),
        "Takes, 3 May\n,,\n" + CLEAN.replace("\n", ",,\n\n,,\n"),
        'sep=;\n;FILE-NAME; Label ;Start\n;ä.pcap; "sit; then, stand";1,5\n;b.pcap;walk\n',
        "file_name\tlabel\tstart\nä.pcap\tsit; then, stand\t1,5\n"
        "file_name\tlabel\tstart\nb.pcap\twalk",
    ],
)
def test_every_saving_reads_the_same(content):
    table = parse(content)
    assert table.header == ("file_name", "label", "start")
    assert [row.cells[:2] for row in table.rows] == [
        ("ä.pcap", "sit; then, stand"),
        ("b.pcap", "walk"),
    ]
    assert (table.number(table.rows[0].cells[2]), table.rows[1].cells[2]) == (1.5, "")


cells = st.text("ab é,;\t|\"'", min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cells, cells)), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_wrote_comes_back(rows, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("file", "label"), *rows])
    assert [row[:2] for row in parse(file.getvalue()).rows] == list(enumerate(rows, start=2))


@pytest.mark.parametrize(
    ("separator", "beside", "cell", "expected"),
    [
        (",", "1", "1.250", 1.25),
        (";", "1", "1,250", 1.25),
        ("\t", "0,5", "1,250", 1.25),
        (",", "1", "1,250.5", 1250.5),
        (";", "1", "1.250,5", 1250.5),
        (";", "1", "1 250", 1250),
        (",", "1", "\N{MINUS SIGN}2e3", -2000),
        (",", "1", "1,250", "ambiguous"),
        (";", "0,5", "1.250", "ambiguous"),
        (",", "1", "nan", "not a number"),
        (",", "1", "1e999", "not a number"),
        (",", "1", "1.250.000", "not a number"),
    ],
)
def test_numbers(separator, beside, cell, expected):
    table = parse(f'label{separator}start\n"{beside}"{separator}"{cell}"')
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            table.number(cell)
    else:
        assert table.number(cell) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "is empty"),
        ("file,class\na,b", "no header row"),
        ("file,label,Label\n", "line 1 names a column twice"),
        ("file,label\na,b\nc,d,e", "line 3 has 3 cells"),
        ('file,label\na,"b\nc,d\n', "line 2 opens a quote"),
        ('file,label\na,"b\nc,d', "line 2 opens a quote"),
        ("file,label,start\na,[b,1", "line 2 opens a quote or bracket"),
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8"),
        (b"PK\x03\x04", "is no xlsx workbook"),
        (b"\xd0\xcf\x11\xe0", "save it as xlsx or CSV"),
    ],
)
def test_refusals_name_the_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        parse(content)


def workbook(**sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_workbook():
    rows = [
        ["My label list"],
        [],
        [None, "File", "Label", "Start"],
        [None, 7, 'sit\t"down"', 1.234],
        [None, "b", 2.0, datetime(2025, 3, 14, 9, 26, 53, 500_000)],
        [None, "c", "é", timedelta(minutes=2)],
    ]
    table = parse(workbook(notes=[["About", "this"]], takes=rows))
    assert [(row.line, *row.cells) for row in table.rows] == [
        (4, "7", 'sit\t"down"', "1.234"),
        (5, "b", "2", "2025-03-14 09:26:53.500000"),
        (6, "c", "é", "120"),
    ]
    with pytest.raises(InputError, match="has the sheets monday and tuesday"):
        parse(workbook(monday=rows, tuesday=rows))
