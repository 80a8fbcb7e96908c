"""The powers of a chain on two states, beside their formula."""

import matplotlib.pyplot as plt
import numpy as np

import fermiac as fm

a, b, n = 0.3, 0.1, 5
chain = fm.MarkovChain([[1 - a, a], [b, 1 - b]])
formula = (np.array([[b, a], [b, a]]) + (1 - a - b) ** n * np.array([[a, -a], [-b, b]])) / (a + b)
print(f"P to the power {n}:\n{chain.power(n)}\nby the formula:\n{formula}")

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), width_ratios=[2, 3], layout="constrained")
chain.plot(ax=left)
chain.plot("convergence", ax=right)
plt.show()
