"""Gamma(3) by adaptive rejection: its log density is concave, so straight lines bound it."""

import matplotlib.pyplot as plt
import numpy as np

import fermiac as fm

gamma = fm.AdaptiveRejection(lambda x: 2 * np.log(x) - x, support=(0, np.inf))
x = gamma.sample(100_000, seed=1)
print(gamma)
print(f"the mean is {x.mean():.2f}")

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
gamma.plot(ax=left)
gamma.plot("hist", ax=right)
plt.show()
