"""`odeint` and `solve_ivp`, by one solver that each lane runs with its own steps."""

from fermiac.tracing.scipy.ode import ivp, odeint

__all__ = ["ivp", "odeint"]
