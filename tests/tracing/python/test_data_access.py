"""Files, writes that change nothing, and sizes that follow a selection or a parameter."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from interpreting import check, graph_of
from scipy import interpolate, ndimage

from fermiac.tracing.tracer import UntraceableError

POINTS = [[0.7, 1.9], [2.3, 0.4], [1.2, 1.3]]
X = np.linspace(0.0, 3.0, 20)


def setting(path, name):
    try:
        with open(path) as file:
            file.readline()
            for line in file:
                if line.startswith(name):
                    return float(line.split(",")[1])
    except FileNotFoundError:
        return 7.0


def test_files_are_data(tmp_path):
    table, record = tmp_path / "table.csv", tmp_path / "record.json"
    table.write_text("name,value\na,1.5\nb,2.5\n")
    record.write_text('{"k": 4}')

    def density(p):
        with open(record) as first, open(table) as second:
            total = json.load(first)["k"] + len(list(csv.reader(second))) + len(record.read_text())
        total += np.loadtxt(table, delimiter=",", skiprows=1, usecols=1) @ p
        total += pd.read_csv(table).value.sum() + setting(tmp_path / "none", "a")
        return total * (setting(table, "a") if p[0] > 1 else setting(table, "b"))

    def reads_on_one_branch(p):
        with open(table) as file:
            if p[0] > 1:
                file.readline()
            return len(file.read())

    check(density, POINTS)
    with pytest.raises(UntraceableError, match="file"):
        graph_of(reads_on_one_branch, 2)


def test_a_write_that_changes_nothing_keeps_no_state():
    y, errors = X - 1, np.ones(20)

    def density(p):
        scale = errors
        scale *= 0.0
        y[y < 0] = 0
        return np.sum((y - p[0]) ** 2 / (p[1] + errors))

    with pytest.raises(UntraceableError, match="keeps state"):
        graph_of(density, 2)
    density(POINTS[0])
    check(density, POINTS)


@pytest.mark.parametrize("mode", ["reflect", "nearest", "constant"])
def test_a_gaussian_filter_of_traced_width(mode):
    image = np.sin(X[:, None] * X[:6])

    def density(p):
        line = ndimage.gaussian_filter1d(X**2, p[0], mode=mode, truncate=3.0)
        return line @ ndimage.gaussian_filter(image * p[0], p[1], mode=mode)[:, 1]

    check(density, POINTS)


def test_tables_and_new_arrays_follow_a_selection():
    table = interpolate.RegularGridInterpolator((X, X), np.sin(X[:, None] * X)[..., None] * [1, 2])

    def density(p):
        points = np.column_stack([X * p[0], X / 2])
        inside = points[:, 0] < 2.9
        values, out = table(points[inside]), np.ones((inside.sum(), 3))
        out[:, 1] = values[:, 0] * p[1]
        total = np.zeros(len(values))
        total += table((points[inside, 0], p[1]))[:, 1]
        return np.sum(out.sum(1) * total)

    check(density, POINTS)
