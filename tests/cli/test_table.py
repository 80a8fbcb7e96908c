import csv
from decimal import Decimal

import numpy as np
import pytest

from fermiac.cli.table import Named, write_csv

rng = np.random.default_rng(0)
POWERS = np.r_[10.0 ** np.arange(-8, 20), 2.0 ** np.arange(-20, 60)]
NUMBERS = {
    "normal": rng.normal(size=30_000),
    "every size": rng.normal(size=30_000) * 10 ** rng.uniform(-7, 11, 30_000),
    "short": np.concatenate([rng.normal(0, 100, 500).round(places) for places in range(-2, 16)]),
    "powers": np.r_[POWERS, np.nextafter(POWERS, 0), np.nextafter(POWERS, np.inf)],
    "odd": np.array([0.0, -0.0, np.nan, np.inf, -np.inf, 5e-324, -1.7976931348623157e308, 1.0]),
    "single": rng.normal(size=100).astype(np.float32),
    "integers": np.r_[
        rng.integers(-(2**63), 2**63 - 1, 5000) >> rng.integers(0, 64, 5000), -(2**63)
    ],
    "flags": np.array([True, False]),
}


@pytest.fixture
def written(tmp_path):
    def rows(header, *parts):
        write_csv(path := tmp_path / "table.csv", header, parts)
        with path.open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file))

    return rows


@pytest.mark.parametrize("kind", NUMBERS)
def test_numbers_read_back_exactly_and_have_as_few_digits_as_pythons(written, kind):
    def digits(text):
        return len(Decimal(text).normalize().as_tuple().digits)

    values = NUMBERS[kind].tolist()
    for [text], value in zip(written([], [NUMBERS[kind]]), values, strict=True):
        # A float may lie exactly halfway between its two shortest spellings.
        assert text == repr(value) or (float(text), digits(text)) == (value, digits(repr(value)))


def test_arrays_stand_side_by_side_and_parts_below_each_other(written):
    part = [np.arange(2), np.arange(8.0).reshape(2, 2, 2), np.zeros((2, 0))]
    rows = [["0", "0.0", "1.0", "2.0", "3.0"], ["1", "4.0", "5.0", "6.0", "7.0"]]
    assert written([*"abcde"], part, part) == [[*"abcde"], *rows, *rows]


def test_labels_stay_text(written):
    labels = ['a,"b"', "two\nlines", "ÿ\0日", "=A1", -1]
    safe = [*labels[:3], "'=A1", "-1"]
    assert written(labels, [Named(np.arange(5), labels)]) == [safe, *([text] for text in safe)]
