"""A mixture of two normals, by rejection from a uniform proposal."""

import matplotlib.pyplot as plt
from scipy import stats

import fermiac as fm


def pdf(x):
    return 0.3 * stats.norm.pdf(x, -2, 1) + 0.7 * stats.norm.pdf(x, 4, 1)


proposal = stats.uniform(-10, 20)
least_bound = fm.Rejection(pdf=pdf, proposal=proposal).bound
sampler = fm.Rejection(pdf=pdf, proposal=proposal, bound=6)
x = sampler.sample(100_000, seed=1)
print(f"the least bound is {least_bound:.5f}")
print(f"with bound 6, acceptance is {sampler.acceptance:.4f} and the mean {x.mean():.2f}")

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
sampler.plot("hits", ax=left)
sampler.plot(ax=right)
plt.show()
