import pytest
from numpy.testing import assert_allclose

import fermiac as fm
from fermiac.backends import memory

MATRIX = [[0, 1, 0], [0, 0.1, 0.9], [0.6, 0.4, 0]]
NAMES = ["sun", "NA", "rain"]
NAMED = ",sun,NA,rain\nsun,0,1,0\nNA,0,0.1,0.9\nrain,0.6,0.4,0\n"
BARE = "0,1,0\n0,0.1,0.9\n0.6,0.4,0\n"
NUMBERED = ",1,2,3\n1,0,1,0\n2,0,0.1,0.9\n3,0.6,0.4,0\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, saved_as="utf-8", **options):
        (path := tmp_path / "chain.csv").write_bytes(text.encode(saved_as))
        return fm.MarkovChain.read(path, **options)

    return read_text


def each_line(template):
    return lambda text: "".join(template.format(line) for line in text.splitlines())


SAVINGS = {
    "plain": str,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted commas": lambda text: each_line('"{}"\n')(text.replace(",", '","').replace(".", ",")),
    "spaces": lambda text: text.replace(",", " , "),
    "fractions": lambda text: text.replace("0.6", "3/5").replace("0.4", "40 %"),
    "title": lambda text: "Weather; by day\nSource: the roof, 2020\n\n" + text,
    "title with numbers": lambda text: "Table,3\nYear,2024\n,,\n" + text,
    "note": lambda text: text + ",,\nRows sum to 1\nStations:,12\n",
    "empty rows": each_line("\n{}\n,,,\n"),
    "margins": each_line(",{},,\n"),
}


def test_the_axes_may_be_labelled(read):
    text = ",,To,,\n,,sun,NA,rain\nFrom,sun,0,1,0\n,NA,0,0.1,0.9,checked\n,rain,0.6,0.4,0\n"
    chain = read(text)
    assert chain.states == NAMES
    assert_allclose(chain.matrix, MATRIX)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(
    ("text", "states"),
    [
        (NAMED, NAMES),
        ("from/to" + NAMED, NAMES),
        (NAMED[1:], NAMES),
        (NAMED.partition("\n")[2], NAMES),
        ("sun,NA,rain\n" + BARE, NAMES),
        (",Rain,sun,NA\nsun,,,1\nNA,0.9,,0.1\nrain,,0.6,0.4\n", NAMES),
        (",sun,NA,rain,Total\nsun,0,1,0,1\nNA,0,0.1,0.9,1\nrain,0.6,0.4,0,1\n", NAMES),
        (",sun,NA,rain\nsun,-,100%,0%\nNA,0%,10%,90%\nrain,60%,40%,0%\n", NAMES),
        ("sun,NA,rain,from\n0,1,0,sun\n0,0.1,0.9,NA\n0.6,0.4,0,rain\n", NAMES),
        (",sun,,NA,rain,note\nsun,0,,1,0,ok\nNA,0,,0.1,0.9,ok\nrain,0.6,,0.4,0,\n", NAMES),
        ("to" + NAMED.replace("\nsun", "\nfrom,,,\nsun"), NAMES),
        (NUMBERED.replace("\n1,", "\n1.0,").replace(",3", ",3.0E+00"), [1, 2, 3]),
        (BARE, [0, 1, 2]),
        (",1,\n,0.1,0.9\n0.6,0.4,\n", [0, 1, 2]),
        ("0,100,0\n0,10,90\n60,40,0\n", [0, 1, 2]),
        (NUMBERED, [1, 2, 3]),
        ("state" + NUMBERED, [1, 2, 3]),
        ("1,2,3\n" + BARE, [1, 2, 3]),
        (",0,1,2+\n0,0,1,0\n1,0,0.1,0.9\n2+,0.6,0.4,0\n", ["0", "1", "2+"]),
    ],
)
def test_every_layout_however_it_is_saved(read, saving, text, states):
    chain = read(SAVINGS[saving](text))
    assert chain.states == states
    assert_allclose(chain.matrix, MATRIX)


@pytest.mark.parametrize(
    ("text", "matrix"),
    [
        (",0,1\n0,0,1\n1,1,0\n", [[0, 1], [1, 0]]),
        ("0,1\n0.5,0.5\n1,0\n", [[0.5, 0.5], [1, 0]]),
        (",1\n1,\n", [[0, 1], [1, 0]]),
        (",1\n,1\n", [[0, 1], [0, 1]]),
        ("0,5;0,5\n0,5;0,5\n", [[0.5, 0.5], [0.5, 0.5]]),
        ("5.0e-01 5.0e-01\n1.0e+00   0.0e+00\n", [[0.5, 0.5], [1, 0]]),
        (",Mild,Total\nMild,0.5,0.5\nTotal,0,1\n", [[0.5, 0.5], [0, 1]]),
        ("Table,1\n,a,b\na,,1\nb,1,\n", [[0, 1], [1, 0]]),
        ("1\n", [[1]]),
    ],
)
def test_numbers_are_told_from_names(read, text, matrix):
    assert_allclose(read(text).matrix, matrix)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no probabilities"),
        ("a,b\nc,d\n", "no probabilities"),
        (NAMED.replace("0.9", "0.9x"), "Line 3, column 4: '0.9x' is not a number"),
        (BARE.replace("0.6", "#REF!"), "Line 3, column 1: '#REF!'"),
        ("Title\n\n" + NAMED.replace("0.9", "0.8"), r"Row 'NA' \(line 5\) sums to 0.9"),
        (NAMED.replace("0,0.1", "-0.1,0.2"), "column 'sun', is -0.1"),
        (
            NAMED.replace("\nrain", "\nsnow"),
            "no column for row 'snow' and no row for column 'rain'",
        ),
        (NAMED.replace("\nrain", "\nsun"), "'sun' repeats"),
        (NAMED.replace("\nNA", "\n"), "Line 3 has no state's name"),
        (NAMED.replace("0.6,0.4,0", ",,"), "'rain'"),
        (BARE + "1,0,0\n", "4 rows of 3"),
        ("0.5,0.5\n" * 3, "3 rows of 2"),
        (",,1,\n,,1,\n", "unclear"),
        (",a,b\na,0.9,0.5\nb,0.1,0.5\n", "columns sum to 1"),
        ('a,"0.5,0.5\nb,0.5,0.5\n', "quote"),
    ],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(fm.InputError, match=f"chain.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(read, encoding):
    text = NAMED.replace("sun", "été")
    with pytest.raises(fm.InputError, match="encoding="):
        read(text, encoding)
    assert read(text, encoding, encoding=encoding).states[0] == "été"


def test_a_table_beyond_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr(memory, "limit", lambda: 1e6)
    with pytest.raises(fm.InputError, match="1,001 by 1,001 cells needs"):
        read("Title" + "," * 1000 + "\n" + "0.5,0.5\n" * 1000)
