"""An exponential of rate 2, from its quantile function, from its cdf and from its density."""

import matplotlib.pyplot as plt
import numpy as np

import fermiac as fm

samplers = {
    "ppf": fm.Inversion(ppf=lambda u: -np.log1p(-u) / 2),
    "cdf": fm.Inversion(cdf=lambda x: 1 - np.exp(-2 * x), support=(0, np.inf)),
    "pdf": fm.Inversion(pdf=lambda x: np.exp(-2 * x), support=(0, np.inf)),
}
means = {name: sampler.sample(100_000, seed=1).mean() for name, sampler in samplers.items()}
for name, mean in means.items():
    print(f"mean from the {name}: {mean:.3f}")

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
samplers["cdf"].plot("cdf", ax=left)
samplers["pdf"].plot(ax=right)
plt.show()
