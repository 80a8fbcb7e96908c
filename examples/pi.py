"""π by hit-or-miss: the area of the unit disc, from points in the square around it."""

import matplotlib.pyplot as plt

import fermiac as fm


def in_disc(x):
    return x[0] ** 2 + x[1] ** 2 < 1


area = fm.integrate(in_disc, [(-1, 1), (-1, 1)], method="hit-or-miss", seed=1)
print("pi =", area)

area.plot(points=3000)
plt.show()
