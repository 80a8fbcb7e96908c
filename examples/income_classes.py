"""Income class from parent to child: after a few generations, the start is forgotten."""

import matplotlib.pyplot as plt

import fermiac as fm

chain = fm.MarkovChain(
    [[0.65, 0.28, 0.07], [0.15, 0.67, 0.18], [0.12, 0.36, 0.52]],
    states=["lower", "middle", "upper"],
)
print(chain)
print("stationary:", chain.stationary())

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), width_ratios=[2, 3], layout="constrained")
chain.plot(ax=left)
chain.plot("generations", start=[0.75, 0.15, 0.10], steps=8, ax=right).set_xlabel("generation")
plt.show()
