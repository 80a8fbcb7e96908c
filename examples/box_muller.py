"""Uniforms from a linear congruential generator, and normals from those by Box and Muller."""

import matplotlib.pyplot as plt

import fermiac as fm

lcg = fm.LCG(1, a=16807, c=0, m=2**31 - 1)
last = lcg.integers(10_000)[-1]
print("the 10,000th value:", last)

u = lcg.random(100_000)
z, _ = fm.box_muller(u[::2], u[1::2])
print(f"the normals have mean {z.mean():.3f} and sd {z.std():.3f}")

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
lcg.plot(ax=left)
lcg.plot("normal", ax=right)
plt.show()
