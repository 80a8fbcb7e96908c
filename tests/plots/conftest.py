import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def headless(monkeypatch):
    """A plot must neither open a window nor change the user's settings."""
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("a plot called show()"))
    plt.close("all")
    before = dict(plt.rcParams)
    yield
    plt.close("all")
    assert dict(plt.rcParams) == before
