"""A bivariate normal with correlation 0.5, by Metropolis and by Gibbs."""

import matplotlib.pyplot as plt

import fermiac as fm

rho = 0.5
spread = (1 - rho**2) ** 0.5  # of one coordinate, given the other


def logp(x, y):
    return -(x**2 - 2 * rho * x * y + y**2) / (2 * spread**2)


params = {"x": fm.real(), "y": fm.real()}
conditionals = {
    "x": lambda rng, y: rng.normal(rho * y, spread),
    "y": lambda rng, x: rng.normal(rho * x, spread),
}
methods = fm.Metropolis(scale=1), fm.Gibbs(conditionals, record_path=True)
metropolis, gibbs = (fm.sample(logp, params, method=m, draws=5000, seed=1) for m in methods)
for draws in (metropolis, gibbs):
    print(f"{draws.method}: E[x²], E[y²], E[xy]")
    print(draws.expect(lambda x, y: [x * x, y * y, x * y]))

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
    metropolis.plot("contour", points=points, ax=axes[name])
plt.show()
