"""The result of a Markov chain Monte Carlo run."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fermiac.errors import ConvergenceWarning, InputError
from fermiac.model.labels import component_labels
from fermiac.results.angles import Angles, unwrapped
from fermiac.results.apply import apply, bind
from fermiac.results.columns import Columns
from fermiac.results.diagnostics import Diagnostics, diagnose
from fermiac.results.estimate import Estimate
from fermiac.results.expectation import chain_mean, check_outputs
from fermiac.results.nested import nested_rhat
from fermiac.results.plottable import Curve, Plottable
from fermiac.results.quantiles import Floats
from fermiac.results.summary import Summary, convergence_columns, mean_errors, summarise

Arrays = dict[str, NDArray[Any]]


class Draws(Plottable, Mapping[str, NDArray[Any]]):
    """Draws from Markov chains: a mapping from each parameter's name to an array.

    `fm.sample` and `fm.load` return one. Make one yourself to diagnose draws from elsewhere.
    Every argument but `values` becomes an attribute.

    Parameters
    ----------
    values : mapping of str to array_like
        Each parameter's draws, of shape (chain, draw, *shape).
    stats : mapping of str to array_like, optional
        The sampler's record of each draw, under ArviZ's names.
    extras : mapping of str to array_like, optional
        Arrays such as ``draws["blobs"]``, which can be looked up but are neither listed nor
        diagnosed.
    method : str, optional
        The sampler's name.
    problems : sequence of str, optional
        Why the draws can't be trusted, in plain sentences; empty if they can.
    notes : sequence of str, optional
        What the run did.
    evaluations : int, optional
        How often the log density was evaluated.
    seconds : mapping of str to float, optional
        The time spent on "compile", "warmup" and "sampling".
    compiled : bool, optional
        Whether the log density was compiled.
    compile_note : str, optional
        Why it was not.
    diagnostics : Diagnostics, optional
        Those already computed from `values`.
    log_evidence : Estimate, optional
        The logarithm of the density's integral, if the method finds it.
    path : mapping of str to ndarray, optional
        With ``Gibbs(record_path=True)``, the values after each single update.
    superchains : int, optional
        The number of groups of consecutive chains that nested R-hat compares.
    log_density : Curve, optional
        The log density of one or two numbers, for pictures.
    angles : sequence of (int, float, float), optional
        The place of each periodic component among `labels`, and the ends of its range. It is
        diagnosed and summarised within half a turn of its circular mean.

    Attributes
    ----------
    chains, draws : int
        The lengths of the first two axes.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> draws = fm.Draws({"x": np.random.default_rng(1).normal(3, 1, (4, 1000))})
    >>> draws["x"].shape, draws.rhat["x"] < 1.01
    ((4, 1000), True)
    """

    _pictures = "draws"

    # Mapping would compare arrays element by element.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(
        self,
        values: Mapping[str, ArrayLike],
        *,
        stats: Mapping[str, ArrayLike] | None = None,
        extras: Mapping[str, ArrayLike] | None = None,
        method: str = "",
        problems: Sequence[str] = (),
        notes: Sequence[str] = (),
        evaluations: int = 0,
        seconds: Mapping[str, float] | None = None,
        compiled: bool = False,
        compile_note: str = "",
        diagnostics: Diagnostics | None = None,
        log_evidence: Estimate | None = None,
        path: Arrays | None = None,
        superchains: int = 0,
        log_density: Curve | None = None,
        angles: Angles = (),
    ) -> None:
        self._values, self.stats, self.extras = (
            {name: np.asarray(array) for name, array in (group or {}).items()}
            for group in (values, stats, extras)
        )
        self.chains, self.draws = _common_size(self._values, self.stats, self.extras)
        self.method = method
        self.problems = list(problems)
        self.notes = list(notes)
        self.evaluations = evaluations
        self.seconds = {"compile": 0.0, "warmup": 0.0, "sampling": 0.0, **(seconds or {})}
        self.compiled = compiled
        self.compile_note = compile_note
        self.log_evidence = log_evidence
        self.log_density = log_density
        self.superchains = superchains
        self.path, self.angles = path, angles
        if diagnostics is not None:
            self.diagnostics = diagnostics

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name in self._values:
            return self._values[name]
        if name in self.extras:
            return self.extras[name]
        raise KeyError(f"no draws of {name!r}; the names are {', '.join([*self, *self.extras])}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getstate__(self) -> dict[str, Any]:
        # The diagnostics hold the draws a second time, and are quick to compute again.
        return {name: value for name, value in vars(self).items() if name != "diagnostics"}

    @cached_property
    def labels(self) -> list[str]:
        """A name for each scalar component, such as ``z[0]`` or ``S[0,1]``."""
        arrays = self._values.items()
        return [label for name, x in arrays for label in component_labels(name, x.shape[2:])]

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Every diagnostic, as vectors in the order of ``labels``."""
        return diagnose(unwrapped(Columns(self.values()), self.angles))

    @property
    def divergences(self) -> int:
        """How many of the draws ended a trajectory that diverged."""
        return int(np.count_nonzero(self.stats.get("diverging", 0)))

    @property
    def rhat(self) -> dict[str, Any]:
        """Rank-normalised split R-hat by name, in each parameter's shape."""
        return self._convergence("r_hat")

    @property
    def nested_rhat(self) -> dict[str, Any]:
        """R-hat for many short chains, by name. It needs a run that has ``superchains``."""
        if not self.superchains:
            raise InputError("these chains form no superchains, as those on a GPU do; use .rhat")
        found = nested_rhat(self.diagnostics.values, self.superchains)
        return self._by_name(np.where(self._fixed(), 1, found))

    @property
    def ess_bulk(self) -> dict[str, Any]:
        """The effective sample size for the centre of each parameter."""
        return self._convergence("ess_bulk")

    @property
    def ess_tail(self) -> dict[str, Any]:
        """The effective sample size for the 5% and 95% points, whichever is less."""
        return self._convergence("ess_tail")

    @property
    def mcse(self) -> dict[str, Any]:
        """The Monte Carlo error of each mean; nan where the tails are too heavy for one."""
        return self._by_name(mean_errors(self.diagnostics, self._fixed()))

    def summary(self) -> Summary:
        """A table of means, quantiles and diagnostics, with the run's notes and problems.

        Returns
        -------
        Summary
            It prints as a table, takes a column's name or (row, column) as an index, and has
            ``.to_pandas()``.

        Examples
        --------
        >>> import numpy as np
        >>> import fermiac as fm
        >>> draws = fm.Draws({"x": np.random.default_rng(1).normal(3, 1, (4, 1000))})
        >>> round(draws.summary()["x", "mean"])
        3
        """
        facts = [f"{_count(self.chains, 'chain')} of {_count(self.draws, 'draw')}"]
        if "diverging" in self.stats:
            facts.append(_count(self.divergences, "divergence"))
        if self.log_evidence is not None:
            facts.append("log evidence " + repr(self.log_evidence).splitlines()[0])
        return summarise(
            self.diagnostics,
            self._fixed(),
            title=(f"{self.method}: " if self.method else "") + ", ".join(facts),
            labels=self.labels,
            notes=[*self.notes, *filter(None, [self.compile_note])],
            problems=self.problems,
        )

    def expect(self, f: Callable[..., Any]) -> Estimate:
        """The mean of a function over the draws, with its Monte Carlo error.

        Parameters
        ----------
        f : callable
            Written for one draw. It takes the parameters that it names, as in ``lambda mu, tau: mu
            > tau``, and may return an array.

        Returns
        -------
        Estimate
            Its error allows for autocorrelation. For a rare event its interval is not symmetric,
            and fewer than ten independent hits are among its problems.

        Examples
        --------
        >>> import numpy as np
        >>> import fermiac as fm
        >>> draws = fm.Draws({"x": np.random.default_rng(1).normal(3, 1, (4, 1000))})
        >>> round(draws.expect(lambda x: x > 3).value, 1)
        0.5
        """
        size = self.chains * self.draws
        if not size:
            raise InputError("there are no draws to average: the run ended before the first")
        outputs, note = self._outputs(f)
        estimate = chain_mean(
            outputs, lambda: float(np.fmin.reduce(self.diagnostics.ess_bulk, initial=size))
        )
        if estimate.problems:
            warnings.warn(" ".join(estimate.problems), ConvergenceWarning, stacklevel=2)
        problems = [*self.problems, *estimate.problems]
        estimate = replace(estimate, compiled=not note, compile_note=note)
        return replace(estimate, evaluations=size, method=self.method, problems=problems)

    def _outputs(self, f: Callable[..., Any]) -> tuple[NDArray[Any], str]:
        """``f`` at each (chain, draw), and why it wasn't compiled."""
        function, columns = bind(f, self._pooled(self._values), self._pooled(self.extras))
        outputs, note = apply(function, columns)
        check_outputs(outputs, columns)
        return outputs.reshape(self.chains, self.draws, *outputs.shape[1:]), note

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a Zarr store in ArviZ's layout, which `fm.load` and xarray open.

        Parameters
        ----------
        path : str or path
            The folder to make.
        overwrite : bool, default False
            Whether it may replace another store. It never replaces anything else.

        Examples
        --------
        >>> import numpy as np
        >>> import fermiac as fm
        >>> import tempfile
        >>> draws = fm.Draws({"x": np.random.default_rng(1).normal(3, 1, (4, 1000))})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     draws.save(f"{folder}/run.zarr")
        ...     fm.load(f"{folder}/run.zarr").chains
        4
        """
        from fermiac.storage.writing import save

        save(self, self._by_role(), path, overwrite)

    def _by_role(self) -> dict[str, Any]:
        return {"values": self._values, "stats": self.stats, "extras": self.extras}

    def to_pandas(self) -> Any:
        """The draws as a table.

        Returns
        -------
        pandas.DataFrame
            A column for each of `labels`, and a row for each (chain, draw).

        Examples
        --------
        >>> import numpy as np
        >>> import fermiac as fm
        >>> list(fm.Draws({"z": np.zeros((4, 10, 2))}).to_pandas())
        ['z[0]', 'z[1]']
        """
        import pandas as pd

        index = pd.MultiIndex.from_product(
            [range(self.chains), range(self.draws)], names=["chain", "draw"]
        )
        flat = self._pooled({name: self._flat(name) for name in self})
        frames = [pd.DataFrame(array, index=index) for array in flat.values()]
        return pd.concat(frames, axis=1).set_axis(self.labels, axis=1)

    def to_arviz(self) -> Any:
        """The draws in ArviZ's own container. It needs ArviZ 0.22 or later.

        Returns
        -------
        arviz.InferenceData, or xarray.DataTree from ArviZ 1.0
            `stats` and `extras` are its "sample_stats".

        Examples
        --------
        >>> import numpy as np
        >>> import fermiac as fm
        >>> fm.Draws({"z": np.zeros((4, 10, 2))}).to_arviz().posterior["z"].shape
        (4, 10, 2)
        """
        import arviz

        if clashes := {"chain", "draw"} & set(self):
            raise InputError(f"ArviZ keeps the name {min(clashes)!r} for an axis; rename it")
        groups = {"posterior": dict(self)}
        if self.stats or self.extras:
            groups["sample_stats"] = {**self.stats, **self.extras}
        from_dict: Any = arviz.from_dict
        with warnings.catch_warnings():
            # ArviZ suspects swapped axes when the chains are many and short.
            warnings.filterwarnings("ignore", message=".*[Mm]ore chains|.*chain dimension")
            return from_dict(**groups) if arviz.__version__.startswith("0.") else from_dict(groups)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _flat(self, name: str) -> NDArray[Any]:
        return self[name].reshape(self.chains, self.draws, math.prod(self[name].shape[2:]))

    def _pooled(self, arrays: Arrays) -> Arrays:
        size = self.chains * self.draws
        return {name: array.reshape(size, *array.shape[2:]) for name, array in arrays.items()}

    def _convergence(self, column: str) -> dict[str, Any]:
        return self._by_name(convergence_columns(self.diagnostics, self._fixed())[column])

    def _by_name(self, vector: Floats) -> dict[str, Any]:
        shapes = [array.shape[2:] for array in self._values.values()]
        pieces = np.split(vector, np.cumsum([math.prod(shape) for shape in shapes[:-1]], dtype=int))
        return {
            name: piece.reshape(shape) if shape else float(piece[0])
            for name, piece, shape in zip(self, pieces, shapes, strict=True)
        }

    def _fixed(self) -> NDArray[np.bool_]:
        """Components that are constant by construction, as opposed to stuck."""
        constant = self.diagnostics.constant
        if not constant.any() or (constant.all() and self.problems):
            return np.zeros_like(constant)
        allowed = np.concatenate([_may_be_fixed(x).ravel() for x in self._values.values()])
        return np.asarray(constant & allowed)


def _may_be_fixed(array: NDArray[Any]) -> NDArray[np.bool_]:
    """An integer can be certain; so is a correlation's diagonal, and a simplex of one."""
    shape = array.shape[2:]
    if array.dtype.kind in "biu":
        return np.ones(shape, dtype=bool)
    is_square = len(shape) >= 2 and shape[-1] == shape[-2]
    places = np.eye(shape[-1], dtype=bool) if is_square else shape[-1:] == (1,)
    return np.asarray((np.abs(array[0, 0] - 1) < 1e-14) & places)


def _common_size(values: Arrays, *others: Arrays) -> tuple[int, int]:
    if not values:
        raise InputError("Draws needs at least one parameter")
    size = next(iter(values.values())).shape[:2]
    for group in (values, *others):
        for name, array in group.items():
            if array.ndim < 2 or array.shape[:2] != size:
                raise InputError(
                    f"{name} has the shape {array.shape}; every array must start with the same "
                    "(chain, draw)"
                )
    return size[0], size[1]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
