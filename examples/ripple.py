"""The density sin(x² + y²) + 1 on a square, by a uniform proposal and by griddy Gibbs."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import fermiac as fm


def logp(x, y):
    return np.log(np.sin(x**2 + y**2) + 1)


params = {"x": fm.interval(-1.9, 1.9), "y": fm.interval(-1.9, 1.9)}
methods = (
    fm.Metropolis(proposal=stats.uniform(-1.9, 3.8)),
    fm.Gibbs({"x": fm.Griddy(), "y": fm.Griddy()}, record_path=True),
)
metropolis, gibbs = (fm.sample(logp, params, method=m, draws=5000, seed=1) for m in methods)
for draws in (metropolis, gibbs):
    print(f"{draws.method}: E[x²] = {draws.expect(lambda x: x**2)}")

_, axes = plt.subplot_mosaic(
    "SSSSMMMMGGGG;aaabbbcccddd",
    figsize=(11, 6.2),
    height_ratios=[3, 2],
    layout="constrained",
    per_subplot_kw={"S": {"projection": "3d"}},
)
metropolis.plot("surface", ax=axes["S"])
metropolis.plot("path", steps=15, ax=axes["M"])
gibbs.plot("path", steps=15, ax=axes["G"])
for name, points in zip("abcd", [10, 100, 1000, 5000], strict=True):
    gibbs.plot("contour", points=points, ax=axes[name])
plt.show()
