"""Text, tables and options in the forms that people save."""

import pytest

import mslite
from mslite._text import choose, known_keys, read_labels, read_table, read_text, read_toml

COLUMNS = [["file", "file_name"], ["label"]]


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "a").write_bytes(text.encode(encoding))
        return tmp_path / "a"

    return save


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings_and_line_endings(saved, encoding, ending):
    assert read_text(saved(f"café{ending}5 €{ending}", encoding)) == "café\n5 €\n"


def test_a_binary_file_is_not_text(saved):
    with pytest.raises(mslite.Error, match="not plain text"):
        read_text(saved("PK\x03\x04\0\0 and the rest of a spreadsheet"))


def test_blank_lines_are_labels_only_where_the_count_needs_them(saved):
    path = saved("\n cat \n\ndog\n \n\n")
    assert read_labels(path) == read_labels(path, 2) == read_labels(path, 9) == ["cat", "dog"]
    assert read_labels(path, 3) == ["cat", "", "dog"]
    assert read_labels(path, 4) == ["", "cat", "", "dog"]


@pytest.mark.parametrize(
    "text",
    [
        'file,label\na.jpg,"x, y"\nb.jpg,z\n',
        "a.jpg;x, y\nb.jpg;z",
        "sep=;\r\nFILE;Label\r\na.jpg;x, y\r\n;\r\n\r\nb.jpg;z\r\n",
        "Label\tsize\tFile Name\nx, y\t1\ta.jpg\nz\t\tb.jpg\t\n",
        'My photos\n\n,file , label\n0, a.jpg , "x, y" \n# later\n1,"b.jpg",z\n',
        'file,label\na.jpg,"x, y"\n\ufefffile,label\nb.jpg,z\n',
    ],
)
def test_tables(saved, text):
    rows = read_table(saved(text), COLUMNS)
    assert [row.cells for row in rows] == [("a.jpg", "x, y"), ("b.jpg", "z")]
    assert "b.jpg" in text.split("\n")[rows[1].line - 1]


@pytest.mark.parametrize("row", ["a.jpg,x, y", 'a.jpg,"x'])
def test_a_row_that_would_be_misread_is_named(saved, row):
    with pytest.raises(mslite.Error, match="line 2"):
        read_table(saved(f"file,label\n{row}\nb.jpg,z\n"), COLUMNS)


def test_options_in_other_spellings(saved):
    table = read_toml(saved("Max-Drop\xa0= 1\r\n[Input_Shape]\r\nMy-Input = 2\r\n", "utf-8-sig"))
    options = known_keys(table, ["max_drop", "input_shape"], "a")
    assert options == {"max_drop": 1, "input_shape": {"My-Input": 2}}
    assert choose("BGR", ["rgb", "bgr"], "color") == "bgr"


def test_mistaken_options(saved):
    with pytest.raises(mslite.Error, match=r"(?s)'rezise'.*did you mean 'resize'"):
        known_keys({"rezise": 1}, ["crop", "resize"], "[image]")
    with pytest.raises(mslite.Error, match="twice"):
        known_keys({"crop": 1, "CROP": 2}, ["crop"], "[image]")
    with pytest.raises(mslite.Error, match="line 2"):
        read_toml(saved("a = 1\nb = rgb"))
    with pytest.raises(mslite.Error):
        read_toml(saved("a = " + "[" * 5000))
