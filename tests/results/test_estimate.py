import pickle

import numpy as np
import pytest

from fermiac.errors import InputError
from fermiac.results.estimate import Estimate


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (np.pi, 5e-4, "3.1416 ± 0.0005"),
        (np.pi, 1.4e-3, "3.1416 ± 0.0014"),
        (-1e-5, 0.04, "0.00 ± 0.04"),
        (1e6, 4e-4, "1000000.0000 ± 0.0004"),
        (5.00031e-201, 4e-205, "5.0003e-201 ± 4e-205"),
        (5.00031e199, 4e195, "5.0003e+199 ± 4e+195"),
        (0.0, 4e-20, "0 ± 4e-20"),
        (0.5, 0.0, "0.5 ± 0"),
        (0.5, np.nan, "0.5 ± nan"),
    ],
)
def test_digits_follow_the_error(value, error, text):
    assert repr(Estimate(value, error)) == text


def test_a_scalar_is_made_of_floats():
    estimate = Estimate(np.array(2), np.float64(0.5))
    assert type(estimate.value) is type(estimate.error) is float
    assert float(estimate) == 2
    assert f"{estimate:.2f}" == "2.00 ± 0.50"
    assert pickle.loads(pickle.dumps(estimate)).error == 0.5


def test_intervals():
    assert Estimate(1, 2).interval() == pytest.approx((1 - 2 * 1.959964, 1 + 2 * 1.959964))
    assert Estimate(0, 1, degrees_of_freedom=7).interval(0.99)[1] == pytest.approx(3.499483)
    with pytest.raises(InputError, match="between 0 and 1"):
        Estimate(0, 1).interval(95)


def test_arrays():
    estimate = Estimate(np.arange(100).reshape(50, 2), 0.5)
    assert estimate.interval()[0].shape == estimate.error.shape == np.asarray(estimate).shape
    assert repr(estimate).splitlines()[2].split() == ["[0,1]", "1.0", "0.5"]
    assert "70 more" in repr(estimate)
    with pytest.raises(TypeError, match="shape"):
        float(estimate)


def test_problems_are_always_shown_as_text():
    estimate = Estimate(1, 0.1, problems=["x<y is never true."])
    assert "Problem: x<y is never true." in str(estimate)
    assert "x&lt;y is never true." in estimate._repr_html_()
