"""Complex equations, and the class `ode`."""

import numpy as np
import pytest
from scipy.integrate import ode, solve_ivp
from solving import differences

import fermiac as fm
from fermiac.model.calling import Calling, MismatchError
from fermiac.model.space import Space
from fermiac.model.target import Target

POINTS = np.array([[1.1, 0.9], [0.8, 1.2]])
TIGHT = {"rtol": 1e-10, "atol": 1e-12}
TIMES = np.linspace(0, 4, 21)
INTEGRATORS = ["vode", "lsoda", "dopri5", "dop853"]


def target_of(function):
    return Target(function, Space({"x": fm.real(2)}), Calling())


def compare(function):
    target = target_of(function)
    assert target.note == ""
    values, gradients = target.values_and_gradients(None, POINTS)
    np.testing.assert_allclose(values, list(map(function, POINTS)), 1e-7)
    np.testing.assert_allclose(gradients, differences(function, POINTS, 1e-4), 1e-4, 1e-5)


def rabi(t, c, detuning, drive):
    return -1j * np.array([[detuning, drive], [drive, -0.1j]]) @ c


def pendulum(t, y, pull, drag):
    return [y[1], -pull * np.sin(y[0]) - 0.2 * drag * y[1]]


def test_a_complex_state_at_given_times_at_the_end_and_between():
    def function(x):
        y0, tight = [1, 0.3j * x[1]], {"rtol": 1e-10, "atol": [1e-12, 1e-11]}
        given = solve_ivp(rabi, (0, 4), y0, t_eval=TIMES, args=x, **tight)
        own = solve_ivp(rabi, (0, 4), y0, "DOP853", dense_output=True, args=x, **tight)
        ends = own.y[:, -1].imag.sum() + own.y[1][-1].imag
        return np.sum(abs(given.y[0]) ** 2) + ends + own.sol(x[0])[1].imag + own.t[-1]

    compare(function)


def test_a_complex_state_that_an_event_stops():
    def emptied(t, c, *_):
        return abs(c[0]) ** 2 - 0.6

    emptied.terminal = True

    def function(x):
        sol = solve_ivp(rabi, (0, 4), [1 + 0j, 0], t_eval=TIMES, events=emptied, args=x, **TIGHT)
        return sol.t_events[0][0] + sol.y_events[0][0][1].imag + sol.y[1].imag.sum()

    compare(function)


def test_a_method_for_real_states_is_left_to_refuse_a_complex_one():
    assert not target_of(
        lambda x: abs(solve_ivp(rabi, (0, 1), [1j, 0], "LSODA", args=x).y[0, -1])
    ).compiled


@pytest.mark.parametrize("name", INTEGRATORS)
def test_the_class_in_a_for_loop(name):
    def function(x):
        r = ode(pendulum).set_integrator(name, **TIGHT)
        r.set_initial_value([x[1], 0], 0).set_f_params(*x)
        path = np.zeros((len(TIMES), 2))
        for i in range(1, len(TIMES)):
            path[i] = r.integrate(TIMES[i])
            if not r.successful():
                return -np.inf
        return np.sum(path**2) + r.t

    compare(function)


@pytest.mark.parametrize(("name", "dt"), [("vode", 0.002), ("dopri5", 0.1), ("lsoda", 1.0)])
def test_the_class_in_a_while_loop(name, dt):
    """Some releases of LSODA write every result into one array."""

    def function(x):
        r = ode(lambda t, y: pendulum(t, y, *x))
        r.set_initial_value([1, 0]).set_integrator(name, **TIGHT)
        times, path = [], []
        while r.successful() and r.t < 4:
            r.integrate(r.t + dt)
            times.append(r.t)
            path.append(r.y)
        return np.array(times) @ np.array(path)[:, 0] * dt

    compare(function)


def test_zvode():
    def function(x):
        r = ode(rabi).set_integrator("zvode", method="bdf", **TIGHT)
        r.set_initial_value([1, 0]).set_f_params(*x)
        return sum(abs(r.integrate(t)[0]) ** 2 for t in TIMES[1:])

    compare(function)


def dosed(name, restarts):
    def function(x):
        r = ode(lambda t, y, rate: rate - x[0] * y).set_integrator(name, **TIGHT)
        r.set_initial_value(x[1])
        for i in range(3):
            if restarts:
                r.set_initial_value(r.y + 1, r.t)
            r.set_f_params(i % 2).integrate(i + 1)
        return r.y[0]

    return function


@pytest.mark.parametrize(("name", "restarts"), [("dopri5", False), ("vode", True)])
def test_a_problem_that_changes_between_calls(name, restarts):
    compare(dosed(name, restarts))


def test_a_change_behind_a_multistep_method_is_left_to_python():
    with pytest.raises(MismatchError, match="has changed"):
        target_of(dosed("vode", restarts=False)).evaluate(POINTS)


@pytest.mark.parametrize("name", [*INTEGRATORS, "RK45"])
def test_the_check_allows_for_default_tolerances(name):
    def function(x):
        if name == "RK45":
            return abs(solve_ivp(rabi, (0, 9), [1, 0j], t_eval=TIMES, args=x).y[0]).sum()
        r = ode(pendulum).set_integrator(name).set_initial_value([2, 0]).set_f_params(*x)
        return sum(r.integrate(t)[0] ** 2 for t in 3 * TIMES[1:])

    target = target_of(function)
    target.check(POINTS, target.evaluate(POINTS))
    assert target.note == ""
