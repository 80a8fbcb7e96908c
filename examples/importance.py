"""E[1 / (1 + exp(-X))] for X ~ N(3.5, 1), by importance sampling from near and from far.

The far proposal's weights are so uneven that fermiac warns of them.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import fermiac as fm

target = stats.norm(3.5)
_, axes = plt.subplots(2, 2, figsize=(10, 5), sharex=True, layout="constrained")
means, shares = {}, {}
for centre, column in zip([3, 1], axes.T, strict=True):
    w = fm.importance(target.logpdf, proposal=stats.norm(centre), n=100_000, seed=1)
    means[centre] = w.expect(lambda x: 1 / (1 + np.exp(-x)))
    shares[centre] = w.ess / 100_000
    print(f"from N({centre}, 1): {means[centre]:.5f}, with an ESS share of {shares[centre]:.3f}")
    w.plot(ax=column)
plt.show()
