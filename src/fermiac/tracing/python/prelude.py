"""Builtins that loop or branch, written in Python so that they can be interpreted."""

from typing import Any

import numpy as np


def either(condition: Any, then: Any, otherwise: Any) -> Any:
    return then() if condition else otherwise()


def one_of(condition: Any, then: Any, otherwise: Any) -> Any:
    return then if condition else otherwise


def applied(function: Any, first: Any, rest: Any, kwargs: Any) -> Any:
    """The path divides here if `first` is one of two things."""
    return function(first, *rest, **kwargs)


def folded(function: Any, items: Any, total: Any) -> Any:
    for item in items:
        total = function(total, item)
    return total


def summed(items: Any, start: Any) -> Any:
    return sum((item for item in items), start)


def with_rounding_error(error: Any, a: Any, b: Any) -> Any:
    """Knuth's two-sum."""
    total = a + b
    share = total - a
    return error + ((a - (total - share)) + (b - share))


def corrected(total: Any, error: Any) -> Any:
    return total + (error if error - error == 0 else 0.0)


def accumulated(function: Any, items: Any, total: Any) -> Any:
    yield total
    for item in items:
        total = function(total, item)
        yield total


def extreme(beats: Any, items: Any, key: Any, *default: Any) -> Any:
    if len(items) == 0:
        return default[0] if default else max(())
    best = items[0]
    record = best if key is None else key(best)
    for item in items[1:]:
        score = item if key is None else key(item)
        if beats(score, record):
            best, record = item, score
    return best


def reordered(items: Any, order: Any) -> Any:
    return [items[i] for i in order]


def any_is(wanted: bool, items: Any) -> Any:
    found = False
    for item in items:
        found = found | (bool(item) == wanted)
    return found


def item_if(there: Any, item: Any, position: int, default: Any) -> Any:
    return item(position) if there else next(iter(()), *default)


def mapped(function: Any, rows: Any) -> Any:
    for row in rows:
        yield function(*row)


def filtered(function: Any, items: Any) -> Any:
    for item in items:
        if item if function is None else function(item):
            yield item


def chained(parts: Any) -> Any:
    for part in parts:
        yield from part


def compared(compare: Any, first: Any, second: Any) -> Any:
    for a, b in zip(first, second, strict=False):
        if a != b:
            return compare(a, b)
    return compare(len(first), len(second))


def shuffled(rng: Any, x: Any) -> None:
    x[:] = list(rng.permutation(x))


class Setting:
    """A `with` block in which some entries of a dict have other values."""

    def __init__(self, settings: Any, changes: Any) -> None:
        self.settings, self.changes = settings, changes

    def __enter__(self) -> Any:
        self.before = dict(self.settings)
        self.settings.update(self.changes)
        return []

    def __exit__(self, *exception: Any) -> None:
        self.settings.update(self.before)


def within(manager: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    with manager:
        return function(*args, **kwargs)


class Column:
    """Methods of a pandas Series, for the array that stands for one made with traced values."""

    add, sub, mul, div = np.add, np.subtract, np.multiply, np.divide
    subtract, multiply, divide, truediv = sub, mul, div, div
    median, quantile, isna, to_list = np.nanmedian, np.nanquantile, np.isnan, np.ndarray.tolist
    abs, pow = np.abs, np.power

    @staticmethod
    def apply(x: Any, function: Any, args: Any = (), **kwargs: Any) -> Any:
        return np.array([function(entry, *args, **kwargs) for entry in x])

    map = apply

    @staticmethod
    def where(x: Any, cond: Any, other: Any = np.nan) -> Any:
        return np.where(cond, x, other)

    @staticmethod
    def mask(x: Any, cond: Any, other: Any = np.nan) -> Any:
        return np.where(cond, other, x)

    @staticmethod
    def fillna(x: Any, value: Any) -> Any:
        return np.where(np.isnan(x), value, x)

    @staticmethod
    def dropna(x: Any) -> Any:
        return x[~np.isnan(x)]

    @staticmethod
    def notna(x: Any) -> Any:
        return ~np.isnan(x)

    @staticmethod
    def between(x: Any, left: Any, right: Any) -> Any:
        return (x >= left) & (x <= right)

    @staticmethod
    def shift(x: Any, periods: int = 1, fill_value: Any = np.nan) -> Any:
        sources = np.arange(len(x)) - periods
        return np.where(sources % len(x) == sources, np.roll(x, periods), fill_value)

    @staticmethod
    def diff(x: Any, periods: int = 1) -> Any:
        return x - Column.shift(x, periods)


class Positions:
    """What `iloc` gives. `by_position(x, index)` reads it."""

    def __init__(self, by_position: Any, x: Any) -> None:
        self.by_position, self.x = by_position, x

    def __getitem__(self, index: Any) -> Any:
        return self.by_position(self.x, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.x.values[index] = value


def column_method(method: Any, relabel: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    return relabel(method(x, *args, **kwargs), x, *args, *kwargs.values())


class Groups:
    """What `Column.groupby` gives. Groups come in the order of their labels."""

    def __init__(self, relabel: Any, x: Any, by: Any) -> None:
        import pandas as pd

        self.x, self.relabel = relabel(x, x, by), relabel
        self.codes, labels = pd.factorize(np.asarray(by).reshape(x.shape), sort=True)
        self.like = pd.Series(0, labels)

    def sum(self) -> Any:
        return self.relabel(np.bincount(self.codes, self.x.fillna(0.0)), self.like)

    def mean(self) -> Any:
        return self.sum() / np.bincount(self.codes, self.x.notna())

    def transform(self, name: str) -> Any:
        return self.relabel(getattr(self, name)().values[self.codes], self.x)


def vectorized(function: Any, *args: Any, **kwargs: Any) -> Any:
    """What calling an `np.vectorize` object does."""
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    varied = [key for key in given if key not in function.excluded]
    shape = np.broadcast_shapes(*[np.shape(given[key]) for key in varied])
    columns = [np.ravel(np.broadcast_to(given[key], shape)) for key in varied]
    results = []
    for row in zip(*columns, strict=True):
        entry = dict(given)
        for key, x in zip(varied, row, strict=True):
            if np.ndim(given[key]):  # an array's entries become Python's own numbers
                entry[key] = x.item() if isinstance(x, np.generic) else x
        results.append(function.pyfunc(*[entry.pop(i) for i in range(len(args))], **entry))
    types = function.otypes or [None]
    if not isinstance(results[0], tuple):
        return np.array(results, dtype=types[0]).reshape(shape)
    outputs = [[result[k] for result in results] for k in range(len(results[0]))]
    return tuple([np.array(x, types[k % len(types)]).reshape(shape) for k, x in enumerate(outputs)])


def along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    x = np.moveaxis(np.asarray(arr), axis, -1)
    results = np.array([func1d(line, *args, **kwargs) for line in x.reshape(-1, x.shape[-1])])
    whole = results.reshape(x.shape[:-1] + results.shape[1:])
    made = np.arange(results.ndim - 1)
    return np.moveaxis(whole, tuple(made + x.ndim - 1), tuple(made + axis % x.ndim))
