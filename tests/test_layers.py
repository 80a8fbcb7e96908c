"""Each layer imports only from those before it, and a plain fit imports nothing heavy."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import fermiac

FAMILIES = {"mcmc", "integration", "variates", "markov"}
LAYERS = [
    {"errors", "collector"},
    {"graph"},
    {"tracing"},
    {"backends"},
    {"model"},
    {"results", "storage"},
    {"numerics"},
    FAMILIES,
    {"plots"},
    {"cli"},
]
RANKS = {folder: rank for rank, layer in enumerate(LAYERS) for folder in layer}
PACKAGE = Path(fermiac.__file__).parent


def imported_layers(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, layer, *_ = f"{prefix}{alias.name}.".split(".")
                if package == "fermiac" and layer in RANKS:
                    yield layer


def test_layers_import_only_from_earlier_ones():
    files = [file for file in PACKAGE.rglob("*.py") if file.parent != PACKAGE]
    assert len(files) > 50
    upward = [
        (str(file.relative_to(PACKAGE)), layer)
        for file in files
        for layer in imported_layers(file)
        if RANKS[layer] > RANKS[file.relative_to(PACKAGE).parts[0]]
    ]
    assert not upward


@pytest.mark.parametrize("family", sorted(FAMILIES))
def test_no_family_imports_another(family):
    files = list((PACKAGE / family).rglob("*.py"))
    assert {layer for file in files for layer in imported_layers(file)} & FAMILIES == {family}


def test_a_numpy_fit_loads_no_heavy_library():
    script = """
import sys, fermiac as fm
assert "llvmlite" not in sys.modules
print(fm.sample(lambda x: -x @ x, [0.0, 0.0], seed=1))
assert not {"scipy", "pandas", "matplotlib", "tqdm", "arviz"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
