"""Stands for the class `ode`. It is interpreted, so that loops and branches can carry its state."""

from __future__ import annotations

from typing import Any

import numpy as np

from fermiac.tracing.scipy.functions import ask_python_if
from fermiac.tracing.scipy.ode.integrator import ASKED, advanced, chosen, refuse_own_steps


class Ode:
    def __init__(self, f: Any, jac: Any = None) -> None:
        self.f, self.jac, self.t = f, jac, 0.0
        self.f_params: tuple[Any, ...] = ()
        self.jac_params: tuple[Any, ...] = ()
        self._y: Any = np.zeros(1)
        self.set_integrator("vode")

    @property
    def y(self) -> Any:
        return self._y

    def set_integrator(self, name: str, **options: Any) -> Ode:
        self._chosen, self._junction, self._has_stalled = chosen(name, options), None, False
        return self

    def set_initial_value(self, y: Any, t: Any = 0.0) -> Ode:
        self._y = np.array(y, complex if self._chosen.method.is_complex else float, ndmin=1)
        self.t, self._junction, self._has_stalled = t, None, False
        return self

    def set_f_params(self, *args: Any) -> Ode:
        self.f_params = args
        return self

    def set_jac_params(self, *args: Any) -> Ode:
        self.jac_params = args
        return self

    def integrate(self, t: Any, step: Any = False, relax: Any = False) -> Any:
        if self._chosen.is_multistep:
            refuse_own_steps(step, relax)
        else:
            self._has_stalled = self._has_stalled | (t == self.t)  # SciPy calls that a failure
        y, self._junction = advanced(
            self._chosen, self.f, self.f_params, self._y, [self.t, t], self._junction
        )
        self.t = float(t)
        if self._chosen.overwrites:
            self._y[:] = y
        else:
            self._y = y
        return self._y

    def successful(self) -> bool:
        """Python is asked about every failure, so a loop that tests this keeps its length."""
        ask_python_if(self._has_stalled, ASKED)
        return True
