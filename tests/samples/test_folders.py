"""Which files are samples, and what their labels are."""

import pytest

import mslite
from mslite.samples.folders import kind_of, list_folder

LITTER = [".DS_Store", "._a.jpg", "Thumbs.db", "desktop.ini", "__MACOSX/a.jpg", ".git/a.jpg"]
SIDE_FILES = ["README", "README.txt", "classes.txt", "LICENSE", "meta.json"]


@pytest.fixture
def listed(tmp_path):
    def make(*names, table=None):
        for name in (*names, *LITTER, *SIDE_FILES):
            (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "set" / name).touch()
        if table:
            (tmp_path / "set/Labels.CSV").write_text(table, "utf-8-sig")
        return list_folder(tmp_path / "set")

    return make


@pytest.mark.parametrize(
    ("samples", "others"),
    [
        (["a.jpg", "B.JPG", "c", "d.xyz"], ["a.txt", "B.txt", "sources.txt"]),
        (["a.txt", "b.txt"], []),
        (["a.txt", "b.txt", "logo.png"], []),
        (["a.npz", "b.wav"], []),
    ],
)
def test_just_files(listed, samples, others):
    folder = listed(*samples, *others)
    assert [(x.name, x.label) for x in folder.samples] == [(name, None) for name in samples]


def test_class_folders(listed, tmp_path):
    (tmp_path / "set/cow").mkdir(parents=True)
    (tmp_path / "set/cow/loop").symlink_to(tmp_path / "set")
    folder = listed("dog/old/1.png", "cat/1.png", "cat/Thumbs.db", "docs/guide.md")
    assert folder.numbered() == ([0, 2], ["cat", "cow", "dog"])
    assert folder.numbered(["n02084071 dog", "Cat"])[0] == [1, 0]
    with pytest.raises(mslite.Error, match="did you mean 'dogs'"):
        folder.numbered(["cat", "dogs"])
    with pytest.raises(mslite.Error, match=r"no label for 'stray\.png'"):
        listed("stray.png").numbered()


def test_numbers_stand_for_themselves(listed):
    folder = listed("10/a.png", "2/a.png")
    assert folder.numbered() == ([10, 2], None)
    assert folder.numbered(["2", "10"])[0] == [1, 0]
    with pytest.raises(mslite.Error, match="only 3 classes"):
        folder.numbered(["a", "b", "c"])


def test_names_in_a_table_as_people_write_them(listed):
    table = "file;label\nSUB\\b.jpg;1\n./caf\u00e9.jpg;0\nC:\\me\\set\\sub\\c.jpg;2.0\nd;3\nd;3\n"
    folder = listed("cafe\u0301.jpg", "sub/b.JPG", "sub/c.jpg", "sub/d.png", table=table)
    assert folder.numbered() == ([0, 1, 2, 3], None)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("x/a.jpg,0\nz/a.jpg,1", r"line 3: the folder has no 'z/a\.jpg'"),
        ("a.jpg,0", r"could be 'x/a\.jpg', 'y/a\.jpg'"),
        ("x/a.jpg,0\nx/a.jpg,1", "both '0' and '1'"),
        ("x/a.jpg,0", r"no label for 'y/a\.jpg'"),
        ("x/a.jpg,0\ny/a.jpg,", r"no label for 'y/a\.jpg'"),
    ],
)
def test_a_table_that_does_not_fit_its_folder(listed, rows, message):
    with pytest.raises(mslite.Error, match=message):
        listed("x/a.jpg", "y/a.jpg", table=f"file,label\n{rows}").numbered()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("0E+00 1.200000e+01 \uff13 1,0", ([0, 12, 3, 1], None)),
        ("CAT cat dog cat", ([0, 0, 1, 0], ["cat", "dog"])),
        ("\u00e9t\u00e9 e\u0301te\u0301 a A", ([2, 2, 1, 0], ["A", "a", "\u00e9t\u00e9"])),
        ("-1 1 1 -1", ([0, 1, 1, 0], ["-1", "1"])),
        ("0 1 2 n/a", "'n/a', which is not a class number"),
        ("0.5 0.25 1.5 1", "'0.5', which is not a class number"),
    ],
)
def test_a_slip_in_a_label_makes_no_class(listed, labels, expected):
    table = "".join(f"{n}.jpg;{label}\n" for n, label in enumerate(labels.split()))
    folder = listed(*(f"{n}.jpg" for n in range(4)), table=table)
    if isinstance(expected, str):
        with pytest.raises(mslite.Error, match=expected):
            folder.numbered()
    else:
        assert folder.numbered() == expected


def test_what_cannot_be_read_is_named(listed, tmp_path):
    with pytest.raises(mslite.Error, match="cannot list"):
        list_folder(tmp_path / "set")
    with pytest.raises(mslite.Error, match="no samples"):
        listed()
    (tmp_path / "set/link.jpg").symlink_to("gone.jpg")
    samples = listed("movie.mp4").samples
    assert len(samples) == 2
    for sample in samples:
        with pytest.raises(mslite.Error, match=sample.name):
            kind_of(sample.path)
