"""Random programs must give what Python does. tools/run_random_programs.py runs many more."""

import functools

import pytest
from random_programs import FAULTS, KINDS, compare, program
from random_programs.control_flow import control_flow

from fermiac.graph import gradient
from fermiac.tracing.python import outcome as settling


@pytest.mark.parametrize("seed", range(60))
def test_deeply_nested_control_flow(seed):
    deep = program(seed, "control_flow", functools.partial(control_flow, depth=3, statements=3))
    outcome = compare(deep._replace(is_compiled=False))
    assert outcome.name == "same", f"{outcome.detail}\n{deep.source}"


@pytest.mark.parametrize("kind", KINDS)
def test_a_sample_of_each_kind(kind):
    programs = [program(seed, kind) for seed in range(40 * KINDS[kind].weight)]
    outcomes = list(map(compare, programs))
    faults = [
        f"{outcome}\n{each.source}"
        for each, outcome in zip(programs, outcomes, strict=True)
        if outcome.name in FAULTS
    ]
    assert not faults, "\n\n".join(faults)
    assert any(each.is_compiled for each in programs)
    assert sum(outcome.name == "same" for outcome in outcomes) > len(outcomes) / 3


def test_fusing_that_decides_would_be_noticed(monkeypatch):
    monkeypatch.setattr(settling, "keep_rounding", lambda *_: None)
    assert any(compare(program(seed, "decimals")).name == "value" for seed in range(40))


def test_a_nan_gradient_would_be_noticed(monkeypatch):
    monkeypatch.setattr(gradient, "levels_off", lambda *_: False)
    assert any(compare(program(seed, "infinities")).name == "nan_gradient" for seed in range(40))


@pytest.mark.parametrize(
    "source",
    [
        "np.percentile(np.array([1, 2, np.inf]) * abs(p[0]), 50)",
        "(-2.0) ** np.exp(-800 - p[0] ** 2) + p[0]",
        "stats.randint.logcdf(abs(k[0]) + 1, k[0], k[0])",
    ],
)
def test_corners_of_numpy_and_scipy(source):
    chosen = program(0, "families")._replace(source=f"def f(rng, p, k):\n    return {source}")
    assert compare(chosen).name == "same"


DOUBLING = """def f(rng, p, k):
    v = np.zeros(3, complex)
    u = np.mean([t * ((0.3 - 2j) if k[0] % 2 else int(k[1])) for t in TENTHS])
    for t in TENTHS:
        if t > p[0]:
            u = v[1] / float(p[2])
        v = p + DATA[:3] * 1j
    def inner():
        return (-u).imag
    return inner()
"""


def test_choices_that_keep_doubling_the_paths_are_refused():
    assert compare(program(0, "complex")._replace(source=DOUBLING)).name == "refused"
