"""A chain on three states that has a stationary law, although it is not in detailed balance."""

import matplotlib.pyplot as plt

import fermiac as fm

chain = fm.MarkovChain([[0, 1, 0], [0, 0.1, 0.9], [0.6, 0.4, 0]], states="ABC")
start = [0.5, 0.2, 0.3]
print("after one step:", chain.distribution(start, 1))
print("stationary:    ", chain.stationary())
print("reversible:    ", chain.is_reversible)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), width_ratios=[2, 3], layout="constrained")
chain.plot(ax=left)
chain.plot("convergence", start=start, ax=right)
plt.show()
