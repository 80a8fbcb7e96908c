"""Random densities over thousands of rows, written as users write them."""

import numpy as np
from scipy import special, stats  # noqa: F401

SIZE = 12
ROWS = (1001, 1009, 1500, 2003, 2501, 4001, 6007, 10_001, 29_989)

VECTORS = [
    "X @ p[:4]",
    "p[:4] @ X.T",
    "X[:, 1:3] @ p[4:6] + p[6]",
    "(X * p[2:6]).sum(axis=1)",
    "(X.T * p[1:5, None]).sum(axis=0)",
    "p[0] + p[1] * x",
    "p[0] * counts - p[3]",
    "p[g] + p[0] * x",
    "p[:6][h] * x + p[6:][h]",
    "p[g] + p[3:9][h]",
    "p.reshape(6, 2)[h, y]",
    "(p.reshape(6, 2)[h] * X[:, :2]).sum(1)",
    "p[0] + np.exp(p[1]) * p[g]",
    "(X @ p.reshape(4, 3))[:, 1]",
    "(X @ p.reshape(4, 3))[:, ::-2].max(axis=1)",
    "(p.reshape(3, 4) @ X.T)[2]",
    "np.tanh(X @ p.reshape(4, 3)) @ p[:3]",
    "special.logsumexp(x[:, None] * p[:3] - p[3:6], axis=1)",
    "special.log_softmax(X @ p.reshape(4, 3), axis=1)[np.arange(n), h % 3]",
    "np.einsum('ij,j->i', X, p[8:])",
    "p[2] * np.arange(n) / n",
    "np.interp(x, np.linspace(-3, 3, 12), p)",
    "np.polyval(p[:3], x)",
    "alike @ p[:3]",
    "huge * p[5] * 1e-9 + tiny * p[6] * 1e12",
    "np.where(x > p[0], p[1], p[2] * x)",
    "np.sin(z[:9] @ p[:9] + x)",
    "np.sin(p[0] * z + p[1])[link]",
    "np.bincount(np.arange(m) % n, np.sin(p[2] * z), n)",
]
CHANGES = [
    "np.sin({0})",
    "np.tanh({0}) * {1}",
    "{0} + {1}",
    "{0} - 0.3 * {1}",
    "{0} * w",
    "{0} / (1 + p[7] ** 2)",
    "{0}[::-1]",
    "np.roll({0}, 1)",
    "{0} - {0}.mean()",
    "np.where(mask, {0}, {1})",
    "np.column_stack([{0}, {1}, x]) @ p[:3]",
    "np.stack([{0}, {1}]).max(axis=0)",
    "np.stack([{0}, np.cos({1})], axis=1)[:, 1]",
    "np.concatenate([p[:1], {0}[:-1]])",
    "filled({0}, {1})[:, ::-1] @ p[:3]",
    "np.cumsum({0}) / n",
    "{0}[order]",
    "np.clip({0}, -1, 1)",
    "special.expit({0})",
    "{0} if p[3] > 0 else np.cos({1})",
]
TERMS = [
    "np.sum(y * {0} - np.logaddexp(0, {0}))",
    "np.sum(w * special.log_expit({0}))",
    "-np.logaddexp({0}, {1}).sum()",
    "np.sum(p[1] * special.log_expit({0}) - p[2] + special.log_expit(-{1}) * 2)",
    "special.log_expit({0}[:, None] * p[:2]).sum()",
    "stats.bernoulli.logpmf(y, special.expit(np.tanh({0}))).sum()",
    "stats.poisson.logpmf(counts, np.exp(np.tanh({0}))).sum()",
    "stats.norm.logpdf(x, {0}, np.exp(p[11])).sum()",
    "stats.t.logpdf(x, 4, {0}, np.exp(p[10])).sum()",
    "-0.5 * np.sum(((x - {0}) / (0.1 + w)) ** 2)",
    "-np.sum(w * (x - {0}) ** 2) * p[9] ** 2",
    "-(x - {0}) @ (x - {0})",
    "{0} @ {1}",
    "np.sum({0}[mask] ** 2)",
    "np.sum(np.cos({0}[1:] - {1}[:-1]))",
    "np.sum(np.cos({0}[::2]))",
    "np.nansum(np.cos({0}) * gaps)",
    "np.sum(np.where(np.isnan(gaps), 0.0, -((gaps - {0}) ** 2)))",
    "np.sum(np.where({0} < 6, np.cos({1}), -np.inf))",
    "np.sum(np.sin(np.bincount(g, np.sin({0}), 12) / 50))",
    "np.sin(added(p, g, np.cos({0})) / 50) @ p",
    "np.sum(np.sin(np.cos({0}) @ X / 50))",
    "np.linalg.slogdet(np.eye(4) + (X.T * np.cos({0}) ** 2) @ X)[1]",
    "special.logsumexp({0})",
    "np.max(np.sin({0}) + x) + np.var({1})",
    "np.sum({0} > 0.123) * p[0]",
    "np.sum(np.cos(p[0] + p[1] * z))",
    "sum(np.sum(np.cos({0}[h == k] + p[k])) for k in range(2))",
    "recurred(p, {0})",
]
SQUARE_TERMS = [
    "np.sum(np.cos({0}[:, None] - {1})) / n",
    "np.sin({0}) @ (K @ np.cos({1}))",
    "np.sum(np.cos(K * p[0] + {0})) / n",
    "np.sum(np.sin((K * {0}).sum(axis=0)))",
    "np.sum(np.cos(np.outer({0}, z * p[1]))) / n",
    "np.sum(np.sin(np.diag(K * {0}[:, None])))",
    "np.sum(np.cos(K * {0}) * np.sin(K * {0}).T) / n",
]


def filled(a, b):
    table = np.zeros((len(a), 3))
    table[:, 0] = a
    table[:, 2] += np.sin(b)
    return table


def added(start, groups, values):
    total = start.copy()
    np.add.at(total, groups, values)
    return total


def recurred(p, values):
    level = 0.0
    for k in range(3):
        level = np.mean(np.cos(values + level * p[k]))
    return level


def data(rng, n):
    m = int(rng.choice([40, 1003, 3001, n]))
    X, x = rng.normal(size=(n, 4)), rng.normal(size=n)
    g = rng.integers(2, SIZE, size=n)
    g[rng.integers(n)] = 0  # a group with one row, and one with none
    return {
        "n": n,
        "m": m,
        "X": X,
        "x": x,
        "g": g,
        "z": rng.normal(size=m),
        "h": rng.integers(6, size=n),
        "y": rng.integers(2, size=n),
        "w": rng.random(n) * (rng.random(n) > 0.1),
        "counts": rng.poisson(1.0, n),
        "link": rng.integers(m, size=n),
        "order": rng.permutation(n),
        "mask": rng.random(n) < 0.7,
        "gaps": np.where(rng.random(n) < 0.1, np.nan, x),
        "alike": np.column_stack([x, x, 2 * x + 1e-9 * X[:, 0]]),
        "huge": 1e9 + 1e8 * X[:, 1],
        "tiny": 1e-12 * X[:, 2],
        "K": rng.normal(size=(n, n)) / 30 if n < 1100 else None,
    }


def random_density(seed):
    """The function of `SIZE` numbers, and its source."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice(ROWS))
    lines = [f"v{i} = {rng.choice(VECTORS)}" for i in range(rng.integers(1, 4))]

    def written(templates):
        newest_first = [len(lines) - 1 - rng.integers(2) % len(lines), rng.integers(len(lines))]
        return rng.choice(templates).format(*(f"v{i}" for i in newest_first))

    for _ in range(rng.integers(3)):
        lines.append(f"v{len(lines)} = {written(CHANGES)}")
    terms = TERMS + 3 * SQUARE_TERMS * (n < 1100)
    ending = [f"total += {written(terms)}" for _ in range(rng.integers(1, 4))]
    if rng.random() < 0.25:
        ending[-1] = f"if p[1] > 0: {ending[-1]}"
    guard = ["if p[0] < -0.5: return -np.inf"] * (rng.random() < 0.25)
    body = [*guard, *lines, "total = -p @ p", *ending, "return total"]
    source = "\n    ".join([f"def density(p):  # {n} rows", *body])
    names = globals() | data(rng, n)
    exec(source, names)
    return names["density"], source
