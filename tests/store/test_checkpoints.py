"""What a sampler declares is what is saved. Whatever else happens to it, no run is stranded."""

from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest
from agreement import assert_mean
from stores import assert_same, outcome

import fermiac as fm
from fermiac.extend import Chunk, Method, Sampler
from fermiac.model.state import StaleCheckpointError, Stateful
from fermiac.storage.records import UnreadableError, packed, unpacked


class Autoregression(Sampler):
    """Exact for a standard normal target. It makes its noise 50 steps at a time."""

    checkpointed = ("rng", "positions", "noise", "memory")

    def __init__(self, target, starts, chains, seed):
        super().__init__("AR(1)", target, chains)
        self.rng, self.positions = np.random.default_rng(seed), starts.positions[:chains]
        self.noise, self.memory = [], 0.99

    def warm_up(self, length, progress):
        self.memory = 0.3
        self.advance(20, 1)

    def advance(self, count, thin):
        rows = []
        for _ in range(count * thin):
            self.noise = self.noise or list(self.rng.normal(size=(50, *self.positions.shape)))
            fresh = np.sqrt(1 - self.memory**2) * self.noise.pop()
            rows.append(positions := self.memory * self.positions + fresh)
            self.positions = positions
        draws = np.stack(rows[thin - 1 :: thin], axis=1)
        return Chunk(draws, -0.5 * (draws**2).sum(axis=2), {})


def method(name="Own", options=(), **attributes):
    """A new class each time, as it would be in a new process."""
    kind = type(f"{name}Chains", (Sampler,), {**vars(Autoregression), **attributes})
    kind.__init__ = lambda self, *args: vars(self).update(vars(Autoregression(*args)))
    namespace = {"sampler": lambda _, *args: kind(*args)}
    return make_dataclass(name, options, bases=(Method,), namespace=namespace, frozen=True)


def fit(store, draws, how, **options):
    return outcome(
        lambda x: -0.5 * x * x, 0.0, method=how, draws=draws, seed=1, store=store, **options
    )


def test_a_sampler_from_anywhere_resumes_after_a_renaming_and_a_new_option(tmp_path):
    fit(tmp_path, 200, method(options=[("rate", float, 1.0)])(rate=2.0))
    renamed = method("Renamed", [("extra", int, 0), ("rate", float, 1.0)])
    assert_same(fit(tmp_path, 400, renamed(rate=2.0)), fit(None, 400, renamed(rate=2.0)))
    for other in (renamed(), renamed(extra=1, rate=2.0), fm.NUTS()):
        with pytest.raises(fm.InputError, match="method"):
            fit(tmp_path, 400, other)


def test_a_method_of_ours_resumes_after_a_renaming_and_a_new_option(tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Later(fm.HMC):
        extra: int = 0

    fit(tmp_path, 50, fm.HMC(steps=3))
    assert np.array_equal(fit(tmp_path, 100, Later(steps=3))["x"], fit(None, 100, fm.HMC(3))["x"])


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("forgotten", ["rng", "positions", "memory", "everything"])
def test_a_sampler_that_declares_too_little_repeats_no_draws(forgotten, compile, tmp_path):
    declared = [
        name for name in Autoregression.checkpointed if forgotten not in (name, "everything")
    ]
    how = method(checkpointed=tuple(declared))()
    first = fit(tmp_path, 200, how, compile=compile)["x"]
    draws = fit(tmp_path, 400, how, compile=compile)
    assert np.array_equal(draws["x"][:, :200], first)
    assert abs(draws["x"][:, 200:].reshape(-1, 1) - first[0]).min(axis=0).min() > 1e-12
    if forgotten == "everything" or (compile and forgotten != "rng"):
        assert "Continued from the first 200 draws" in draws.notes[0]
        assert_mean(draws["x"] ** 2, 1)


def test_a_stale_checkpoint_is_continued_from_the_last_draws(tmp_path):
    first = fit(tmp_path, 200, method()())
    later = method(checkpoint_version=2)()
    draws = fit(tmp_path, 400, later)
    assert np.array_equal(draws["x"][:, :200], first["x"])
    assert "Continued from the first 200 draws" in draws.notes[0]
    assert_mean(draws["x"] ** 2, 1)
    assert fit(tmp_path, 600, later).notes == draws.notes


@pytest.mark.parametrize("purpose", ["checkpoint", "starts", "first_draw"])
def test_a_damaged_checkpoint_is_not_believed(purpose, tmp_path):
    first = fit(tmp_path, 100, None)
    (file,) = (tmp_path / ".resume").glob(f"{purpose}-*")
    content = file.read_bytes()
    file.write_bytes(content[:200] + bytes(100) + content[300:])
    draws = fit(tmp_path, 200, None)
    assert np.array_equal(draws["x"][:, :100], first["x"])
    assert "Continued" in draws.notes[0]


def test_state_that_grows_is_restored_or_else_is_stale():
    class Part(Stateful):
        checkpointed = ("recent", "streams", "fit")

        def __init__(self):
            self.recent, self.streams, self.fit = (), [np.random.default_rng(0)], None

    saved, restored = Part(), Part()
    saved.recent, saved.streams = (1, 2), np.random.default_rng(1).spawn(2)
    restored.restore(saved.checkpoint())
    assert restored.recent == (1, 2)
    assert [x.random() for x in restored.streams] == [x.random() for x in saved.streams]
    saved.fit = make_dataclass("Fit", ["mean"])(0.0)
    with pytest.raises(StaleCheckpointError):
        Part().restore(saved.checkpoint())


def test_declared_state_survives_its_file():
    class Part(Stateful):
        checkpointed = ("rng", "matrix", "rest")

        def __init__(self, seed):
            self.rng = np.random.default_rng(seed)
            self.matrix = np.asfortranarray(self.rng.random((2, 3)))
            self.rest = {"array": (np.uint64(2**63 + seed), -np.inf, None, f"{seed}")}

    saved, restored = Part(1), Part(2)
    restored.restore(unpacked(content := packed(saved.checkpoint())))
    assert restored.rng.random() == saved.rng.random()
    assert np.array_equal(restored.matrix, saved.matrix)
    assert restored.matrix.flags.f_contiguous
    assert repr(restored.rest) == repr(saved.rest)
    with pytest.raises(UnreadableError):
        unpacked(content[:-30])
    saved.rest = {1: print}
    with pytest.raises(TypeError, match="can't hold"):
        saved.checkpoint()


def test_a_last_digit_that_matters_in_the_tails_is_not_taken_for_another_model(tmp_path):
    def call(probability):
        def logp(x):
            return np.log(1 - probability(x)) + np.log(probability(x)) if x < 34 else -np.inf

        return outcome(logp, 0.0, chains=2, draws=16, seed=1, store=tmp_path)

    assert_same(call(lambda x: 1 / (1 + np.exp(-x))), call(lambda x: np.exp(-np.logaddexp(0, -x))))


TIMES = np.linspace(0, 1, 12)


@pytest.mark.parametrize("compile", [True, False])
def test_rounding_is_not_taken_for_another_model(compile, tmp_path):
    """The two spellings agree to only about eight digits."""

    def logp(length, by_inverse, top=3.0):
        kernel = np.exp(-(((TIMES[:, None] - TIMES) / length) ** 2)) + 1e-9 * np.eye(12)
        y = np.sin(top * TIMES)
        squares = y @ np.linalg.inv(kernel) @ y if by_inverse else y @ np.linalg.solve(kernel, y)
        return -0.5 * (squares + np.linalg.slogdet(kernel)[1]) - length

    def call(*args):
        options = {"chains": 2, "draws": 16, "warmup": 32, "compile": compile, "seed": 1}
        return outcome(logp, {"length": fm.interval(0.3, 2)}, args=args, store=tmp_path, **options)

    assert_same(call(False), call(True))
    with pytest.raises(fm.InputError, match="another model or other data"):
        call(True, 3.003)
