"""An integral as the mean of a function, times the length of the interval."""

import matplotlib.pyplot as plt
import numpy as np

import fermiac as fm


def f(x):
    return 3 * x**2 + 4 * np.cos(x) - 4 * x * np.sin(x)


integral = fm.integrate(f, (10, 15), method="mean", n=1_000_000, seed=1)
print("by the mean:", integral)
print("by default: ", fm.integrate(f, (10, 15), seed=1))

integral.plot()
plt.show()
