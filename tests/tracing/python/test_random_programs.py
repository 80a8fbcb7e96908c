"""Random programs must give what Python does. tools/run_random_programs.py runs many more."""

import functools

import pytest
from random_programs import compare, program
from random_programs.control_flow import control_flow


@pytest.mark.parametrize("seed", range(60))
def test_deeply_nested_control_flow(seed):
    deep = program(seed, "control_flow", functools.partial(control_flow, depth=3, statements=3))
    outcome = compare(deep._replace(is_compiled=False))
    assert outcome.name == "same", f"{outcome.detail}\n{deep.source}"
