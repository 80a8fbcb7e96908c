"""`odeint` and `solve_ivp`: values against SciPy's, and gradients against its differences."""

import math

import numpy as np
import pytest
from scipy.integrate import odeint, solve_ivp
from scipy.interpolate import interp1d

import fermiac as fm
from fermiac.model.calling import Calling, MismatchError
from fermiac.model.function import Function
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.tracing.scipy.ode import methods

TIGHT = {"rtol": 1e-10, "atol": 1e-12}
TIMES = np.linspace(0, 10, 11)


def target_of(function, size):
    target = Target(function, Space({"x": fm.real(size)}), Calling())
    assert target.note == ""
    return target


def compare(function, point, rtol=1e-7, slope_rtol=1e-4):
    """At the point and, in other lanes, at two near it."""
    points = np.multiply.outer([1.0, 0.93, 1.11], point)
    target = target_of(function, len(point))
    np.testing.assert_allclose(target.evaluate(points), list(map(function, points)), rtol)
    x, steps = points[1], 1e-4 * np.diag(points[1])
    slopes = np.array([function(x + h) - function(x - h) for h in steps]) / 2e-4
    allowed = slope_rtol * abs(slopes).max() / 10
    np.testing.assert_allclose(target.gradients(points)[1] * x, slopes, slope_rtol, allowed)
    return target


def predation(y, t, a, b, c, d):
    hare, lynx = y
    return [a * hare - b * hare * lynx, d * hare * lynx - c * lynx]


def epidemic(t, y, beta, gamma):
    s, i, _ = y
    return np.array([-beta * s * i, beta * s * i - gamma * i, gamma * i])


def van_der_pol(t, y, mu):
    return [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]


def robertson(y, t, k):
    slow, fast, back = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return -slow + back, slow - back - fast, fast


def hires(y, t, a, b):
    bound = b * y[5] * y[7]
    return [
        -a * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
        a * y[0] - 8.75 * y[1],
        -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
        8.32 * y[1] + a * y[2] - 1.12 * y[3],
        -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
        -bound + 0.69 * y[3] + a * y[4] - 0.43 * y[5] + 0.69 * y[6],
        bound - 1.81 * y[6],
        -bound + 1.81 * y[6],
    ]


def test_lotka_volterra_in_its_parameters_initial_values_and_times():
    def function(x):
        times = np.append(x[6], x[7] * TIMES[1:])
        return np.log(odeint(predation, x[4:6], times, tuple(x[:4]), **TIGHT)).sum()

    compare(function, [0.55, 0.028, 0.8, 0.024, 34, 5.9, 0.3, 2.0])


def test_an_epidemic_at_t_eval():
    def function(x):
        y0 = [1 - x[2], x[2], 0]
        sol = solve_ivp(epidemic, (0, 12), y0, "DOP853", TIMES[2:], args=x[:2], **TIGHT)
        if not sol.success or sol.y.shape[1] != len(sol.t) or sol["status"] < 0:
            return -np.inf
        return np.log(np.diff(sol.y[2])) @ sol.t[1:]

    compare(function, [1.5, 0.4, 0.01])


def test_van_der_pol_whether_stiff_or_not():
    def function(x):
        span = (0, 1.2 * x[0] + 5)
        return solve_ivp(van_der_pol, span, [x[1], 0], "LSODA", args=x[:1], **TIGHT).y[0, -1]

    target = compare(function, [300.0, 2.0], rtol=1e-6)
    mixed = np.array([[1.0, 2.0], [1000.0, 2.0], [10.0, 1.0]])
    np.testing.assert_allclose(target.evaluate(mixed), list(map(function, mixed)), 1e-6)
    np.testing.assert_array_equal(target.evaluate(mixed[:1]), target.evaluate(mixed)[:1])


def test_robertson():
    def function(x):
        times = np.append(0, np.logspace(-3, 7, 11))
        atol = [1e-13, 1e-17, 1e-13]
        y = odeint(robertson, [1, 0, 0], times, (x,), rtol=1e-10, atol=atol, mxstep=5000)
        return np.log(y[1:]).sum()

    compare(function, [0.04, 3e7, 1e4])


def test_hires():
    def function(x):
        y0 = [1, 0, 0, 0, 0, 0, 0, x[2]]
        y = odeint(hires, y0, [0, 5, 321.8122], tuple(x[:2]), mxstep=50_000, **TIGHT)
        return np.log(y[1:] + 1e-4).sum()

    compare(function, [1.71, 280.0, 0.0057])


def test_a_stiff_equation_that_is_forced():
    def function(x):
        def slope(t, y):
            return -1e5 * (y - np.sin(x[0] * t)) + x[1]

        return odeint(slope, x[1], TIMES, tfirst=True, mxstep=10_000, **TIGHT).sum()

    compare(function, [0.7, 2.0])


def test_the_stiff_method_is_of_order_five():
    """One step for y' = y, whose error must fall at least 64-fold as it is halved."""

    def error(h):
        changes = np.zeros(8)
        for i in range(8):
            forcing = 1 + (methods._A[i] + methods._C[i] / h) @ changes
            changes[i] = forcing / (1 / (h * methods._GAMMA) - 1)
        return 1 + methods._RESULT @ changes - math.exp(h)

    assert error(0.1) / error(0.05) > 60


def test_doses_in_a_loop():
    def function(x):
        y, total = np.zeros(2), 0.0
        for dose, start in zip(np.linspace(1, 2, 12), 12.0 * np.arange(12), strict=True):
            y[0] += dose * x[2]
            sol = solve_ivp(
                lambda t, y: [-x[0] * y[0], x[0] * y[0] - x[1] * y[1] / (1 + y[1])],
                (start, start + 12),
                y,
                **TIGHT,
            )
            y = sol.y[:, -1]
            total += sol.y[1][-1] * sol.t[-1]
        return total

    compare(function, [0.9, 0.2, 0.8])


def test_short_doses_are_not_stepped_over_and_their_lag_has_a_gradient():
    starts = 7.0 * np.arange(10)

    def function(x):
        def slope(y, t):
            rate = 0.0
            for start in starts:
                if start + x[0] <= t < start + x[0] + 0.01:
                    rate += 100 * x[2]
            return rate - x[1] * y

        return odeint(slope, [0.0], [0, 80])[-1, 0]

    def exact(lag, k, dose):
        return (100 * dose / k * np.expm1(0.01 * k) * np.exp(-k * (80 - starts - lag))).sum()

    target, point = target_of(function, 3), np.array([[1.5, 0.05, 2.0]])
    np.testing.assert_allclose(target.evaluate(point), exact(*point[0]), 1e-7)
    slopes = [exact(*(point[0] + h)).imag for h in 1e-9j * np.eye(3)]
    np.testing.assert_allclose(target.gradients(point)[0], 1e9 * np.array(slopes), 1e-6)


DAILY = 1 + 0.5 * np.sin(np.arange(41.0))
CURVE = interp1d(np.linspace(0, 12, 41), DAILY, "cubic")
RATES = {
    "a change point": lambda t, y, x: x[0] if t < 7 * x[1] else 0.3,
    "a threshold": lambda t, y, x: np.where(y[2] > x[1], 0.3, x[0]),
    "a period": lambda t, y, x: x[0] * (1 + (t % (5 * x[1]) < 1)),
    "a table by day": lambda t, y, x: x[0] * DAILY[int(t * x[1])],
    "searchsorted": lambda t, y, x: (x[0] * DAILY)[np.searchsorted([1, 7 * x[1], 8], t)],
    "interp": lambda t, y, x: np.interp(t - x[1], np.linspace(0, 12, 41), x[0] * DAILY),
    "interp1d": lambda t, y, x: x[0] * CURVE(t * x[1]),
}


@pytest.mark.parametrize("name", RATES)
def test_a_rate_that_varies(name):
    def function(x):
        def slope(y, t):
            return epidemic(t, np.maximum(y, 0), RATES[name](t, y, x), 0.4)

        return odeint(slope, [0.99, 0.01, 0], TIMES, mxstep=5000, rtol=1e-12, atol=1e-13)[
            :, 2
        ].sum()

    compare(function, [1.5, 0.45])


def test_backward_in_time_through_an_object_with_every_option():
    class Oscillator:
        def slope(self, t, y):
            return np.vstack([y[1], -self.stiffness * y[0] - 0.1 * t * y[1]])

    model = Oscillator()

    def function(x):
        model.stiffness = x[0]
        options = {"vectorized": True, "max_step": 0.5, "first_step": 0.01, **TIGHT}
        options["jac"] = lambda t, y: [[0, 1], [-x[0], -0.1 * t]]
        sol = solve_ivp(model.slope, [x[1], -1], [1, 0], "LSODA", [2, 1, -1], **options)
        y, report = odeint(
            lambda y, t: model.slope(t, y).ravel(),
            sol.y.T[-1],
            [-1, -1, -2, -3],
            Dfun=lambda y, t: options["jac"](t, y),
            tcrit=[-2.5, -3],
            full_output=True,
            **TIGHT,
        )
        return sol.y.sum() + y.sum() if report["message"] == "Integration successful." else -np.inf

    compare(function, [2.0, 3.0])


def test_dense_output():
    def function(x):
        sol = solve_ivp(van_der_pol, (0, 10), [2, 0], dense_output=True, args=(x[0],), **TIGHT)
        return sol.sol(x[1] * TIMES[[7, 0, 3, 3]])[0].sum() + sol.sol(10)[1] * sol.sol(x[1])[0]

    compare(function, [1.3, 0.9])


def flight(t, y, drag):
    speed = math.hypot(y[2], y[3])
    return y[2], y[3], -drag * speed * y[2], -9.81 - drag * speed * y[3]


def lands(t, y, drag):
    return y[1]


lands.terminal, lands.direction = True, -1


def test_a_projectile_that_lands():
    def function(x):
        events = [lands, lambda t, y, drag: y[3] - drag]
        sol = solve_ivp(flight, (0, 50), [0, 0, *x[:2]], events=events, args=(x[2],), **TIGHT)
        if sol.status != 1 or not sol.t_events[0].size:
            return -np.inf
        top = sol.y_events[1][0, 1] * len(sol.t_events[1])
        return sol.t_events[0][0] * sol.y_events[0][0][0] + top + sol.y[2, -1] * sol.t[-1]

    compare(function, [20.0, 15.0, 0.02])


def test_a_terminal_event_shortens_t_eval():
    def function(x):
        sol = solve_ivp(
            flight, (0, 10), [0, 1, *x[:2]], t_eval=TIMES, events=lands, args=(0.001,), **TIGHT
        )
        return sol.y[1].sum() + len(sol.t) + sol.status

    target = compare(function, [20.0, 19.0])
    np.testing.assert_allclose(target.evaluate(np.array([[1.0, 90]])), function([1.0, 90]))


def test_events_that_recur():
    def function(x):
        def crosses(t, y, mu):
            return y[0] - x[1]

        crosses.terminal = 4
        events = crosses, lambda t, y, mu: y[1]
        sol = solve_ivp(van_der_pol, (0, 40), [2, 0], events=events, args=x[:1], **TIGHT)
        return sol.t_events[0].sum() + sol.t_events[1].sum() + len(sol.t_events[1])

    compare(function, [1.0, 0.5])


def explodes(t, y, rate):
    return rate * y**2


def test_failure_shows_as_in_scipy():
    def function(x):
        sol = solve_ivp(explodes, (0, 10), [1.0], t_eval=TIMES, args=x)
        return sol.y[0, -1] if sol.success else sol.status - 7.0 * ("size" in sol.message)

    def shortened(x):
        sol = solve_ivp(explodes, (0, 10), [1.0], t_eval=TIMES, args=x)
        return sol.y[0, -1] if sol.y.shape == (1, len(TIMES)) else -np.inf

    def with_garbage(x):
        y, report = odeint(explodes, 1.0, TIMES, (x[0],), tfirst=True, full_output=True)
        return y[-1, 0] if "successful" in report["message"] else y[1, 0]

    points = np.array([[0.05], [0.5]])
    np.testing.assert_allclose(target_of(function, 1).evaluate(points), [2, -8], 1e-5)
    assert not target_of(shortened, 1).evaluate(points)[1] > -np.inf
    target = target_of(with_garbage, 1)
    np.testing.assert_allclose(target.evaluate(points), [2, 2], 1e-6)
    np.testing.assert_allclose(target.gradients(points), [[40], [4]], 1e-5)


def test_work_is_bounded_at_a_wild_point():
    target = target_of(
        lambda x: solve_ivp(lambda t, y: [np.cos(x[0] * t)], (0, 1), [0]).y[0, -1], 1
    )
    with target.probing():
        np.testing.assert_allclose(target.evaluate(np.array([[1], [1e12]])), [np.sin(1), np.nan])


def test_a_long_stretch_fills_the_tape_many_times():
    def function(x):
        return solve_ivp(van_der_pol, (0, 300), [x[1], 0], "LSODA", args=x[:1], **TIGHT).y[0, -1]

    compare(function, [0.1, 2.0], rtol=1e-6, slope_rtol=1e-3)


@pytest.mark.parametrize(
    "read",
    [
        lambda sol: sol.y[0].max(),
        lambda sol: np.interp(1, sol.t, sol.y[0]),
        lambda sol: sol.y[0, 1],
        lambda sol: len(sol.t),
        lambda sol: sol.t.size,
        lambda sol: sum(t for t in sol.t),
        lambda sol: sol.nfev,
    ],
)
def test_scipys_own_steps_are_not_compiled(read):
    def function(x):
        sol = solve_ivp(explodes, (0, 2), [-1.0], args=x)
        try:
            return read(sol)
        except Exception:
            return 0.0

    assert not Target(function, Space({"x": fm.real(1)}), Calling()).compiled


@pytest.mark.parametrize(("rtol", "slip"), [(1e-3, 1e-3), (1e-8, 1e-5)])
def test_the_check_allows_for_scipys_error_and_no_more(rtol, slip):
    rate = [0.8]

    def function(x):
        def slope(t, y):
            return predation(y, t, x[0], 0.028, rate[0], 0.024)

        sol = solve_ivp(slope, (0, 20), [34, 5.9], t_eval=2 * TIMES, rtol=rtol)
        return -100 * (np.log(sol.y / 20) ** 2).sum()

    target, points = target_of(function, 1), np.linspace(0.4, 0.7, 4)[:, None]
    values = target.evaluate(points)
    assert abs(values - list(map(function, points))).max() > 100 * rtol
    target.check(points, values)
    rate[0] *= 1 + slip
    with pytest.raises(MismatchError):
        target.check(points, values)


def test_a_fit_at_the_default_tolerance_stays_compiled():
    def infected(beta, gamma):
        return solve_ivp(epidemic, (0, 10), [0.99, 0.01, 0], t_eval=TIMES, args=(beta, gamma)).y[1]

    data = infected(1.5, 0.4) + 0.002 * np.random.default_rng(0).standard_normal(len(TIMES))

    def log_density(beta, gamma):
        return -0.5 * np.sum((infected(beta, gamma) - data) ** 2) / 0.002**2

    params = {"beta": fm.interval(0, 5), "gamma": fm.interval(0, 2)}
    draws = fm.sample(log_density, params, seed=1)
    assert draws.compile_note == ""
    assert abs(draws["beta"].mean() - 1.5) < 4 * draws["beta"].std() < 0.05


def test_the_check_allows_for_our_own_error_and_for_odeints_garbage():
    times = np.append(0, np.logspace(-2, 4, 20))

    def function(x):
        y = odeint(robertson, [1, 0, 0], times, (np.exp(x),))
        return -1e12 * np.sum((y[:, 1] - 2e-5) ** 2)

    target = target_of(function, 3)
    points = np.log([[0.04, 3e7, 1e4], [0.05, 2e7, 1e4]])
    target.check(points, target.evaluate(points))
    target = target_of(lambda x: odeint(predation, [9, 5], [0, 900], (x[0], 1, 1, 1)).sum(), 1)
    target.check(np.ones((1, 1)), target.evaluate(np.ones((1, 1))))


def test_a_span_may_be_as_short_as_floats_allow():
    target = target_of(lambda x: solve_ivp(lambda t, y: -t * y, (0, x[0]), [1.0]).y[0, -1], 1)
    assert target.evaluate(np.array([[2e-322], [1e-310], [0.0]])).tolist() == [1.0] * 3


def test_the_first_check_spares_guesses_too_stiff_for_the_users_method(monkeypatch):
    def neuron(t, y, b, c):
        return [c * (y[0] - y[0] ** 3 / 3 + y[1]), -(y[0] - 0.2 + b * y[1]) / c]

    def path(b, c):
        return solve_ivp(neuron, (0, 20), [-1, 1], t_eval=2 * TIMES, args=(b, c)).y

    def check(self, points, *args, **kwargs):
        assert (points["b"] > 0).all(), "RK45 might never end"
        original(self, points, *args, **kwargs)

    seen, original = path(0.2, 3), Function.check
    monkeypatch.setattr(Function, "check", check)
    found = fm.mode(
        lambda b, c: -np.sum((path(b, c) - seen) ** 2),
        {"b": fm.real(), "c": fm.interval(0.1, 5)},
        start={"b": [-2, 0.1, 0.2, 0.3, 0.4], "c": [0.5, 3, 3, 3, 3]},
    )
    np.testing.assert_allclose([found["b"], found["c"]], [0.2, 3], atol=0.05)


def test_a_dose_that_scipy_steps_over_passes_the_check():
    def function(x):
        return odeint(lambda y, t: x[1] * (5 < t < 5.2) - x[0] * y, 0.0, 2 * TIMES)[3, 0]

    point = np.array([[0.3, 10.0]])
    target = target_of(function, 2)
    target.check(point, values := target.evaluate(point))
    assert function(point[0]) == 0
    np.testing.assert_allclose(values, 10 / 0.3 * (np.exp(-0.24) - np.exp(-0.3)), rtol=1e-6)
