"""Code for processors narrower than this one: run where this one can, and else only assembled."""

import platform
import re
import subprocess
import sys

import pytest

SCRIPT = """
import llvmlite.binding as llvm
import numpy as np
import fermiac as fm
from fermiac.backends import native

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
sources, build = [], native.build
native.build = lambda source: sources.append(source) or build(source)
other = {other!r}
if {runs}:
    native._host = lambda: other
else:
    native.vector_width = lambda: 2
for size in (6, 131):  # one for each layout
    draws = fm.sample(lambda x: np.sum(np.log(x) * 2 - x), {{"x": fm.positive(size)}}, seed=1)
    assert abs(draws["x"].mean(axis=(0, 1)) - 3).max() < 4.5 * draws.mcse["x"].max()
native._host = lambda: other
machine = native.target_machine()
for source in list(sources):
    print(machine.emit_assembly(native.optimised(native.written(source)[0].ir, machine)))
"""
X86 = "x86_64-unknown-linux-gnu"


def has_avx2():
    import llvmlite.binding as llvm

    return platform.system() == "Linux" and llvm.get_host_cpu_features().get("avx2", False)


@pytest.mark.parametrize(
    ("other", "used", "unused"),
    [
        ((X86, "haswell", "+avx,+avx2,+fma"), r"vfmadd\w+pd.*%ymm", "%zmm"),
        ((X86, "nehalem", "+sse4.2"), r"mulpd.*%xmm", "%ymm"),
        (("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), r"fmla\s+v\d+\.2d", "%xmm"),
    ],
    ids=["AVX2", "SSE", "NEON"],
)
def test_a_whole_fit_is_vectorised(other, used, unused):
    script = SCRIPT.format(other=other, runs=other[0] == X86 and has_avx2())
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert len(re.findall(used, done.stdout)) > 50
    assert unused not in done.stdout
