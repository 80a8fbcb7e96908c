"""An integer parameter: the year in which the rate of some simulated yearly counts fell."""

import matplotlib.pyplot as plt
import numpy as np

import fermiac as fm

years = np.arange(1900, 2000)
counts = np.random.default_rng(1).poisson(np.where(years < 1940, 3.0, 1.0))


def logp(change, early, late):
    rate = np.where(years < change, early, late)
    return np.sum(counts * np.log(rate) - rate) - (early + late) / 5


params = {"change": fm.integer(1901, 1999), "early": fm.positive(), "late": fm.positive()}

if __name__ == "__main__":
    draws = fm.sample(logp, params, seed=1)
    print(draws.summary())
    change, early, late = (draws[name].reshape(-1, 1) for name in params)
    low, high = np.quantile(np.where(years < change, early, late), [0.05, 0.95], axis=0)

    _, axes = plt.subplot_mosaic("ddd;abc", figsize=(9, 5), layout="constrained")
    axes["d"].bar(years, counts, color="lightgrey", label="count")
    axes["d"].fill_between(years, low, high, alpha=0.5, zorder=2, label="rate, 90% interval")
    axes["d"].legend(frameon=False)
    draws.plot("hist", ax=[axes[name] for name in "abc"])
    plt.show()
