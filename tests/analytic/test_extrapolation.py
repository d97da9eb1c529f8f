import numpy as np
from numpy.testing import assert_allclose

import gaugewise as gw
from gaugewise.analytic.extrapolation import Extrapolation


def leap(*points):
    leaps = Extrapolation({"x": gw.Parameter("identity", np.zeros(2), (1.0, 1.0))})
    values = [{"x": np.asarray(point, float)} for point in points]
    assert not leaps.after(values[0], values[1])
    return leaps.after(values[1], values[2])


def test_a_geometric_series_is_taken_to_its_limit():
    limit, away = np.array([1.0, 2.0]), np.array([0.1, -0.2])
    assert_allclose(leap(*(limit + 0.9**k * away for k in range(3)))["x"], limit)


def test_steps_that_turn_or_grow_are_left_alone():
    assert not leap([0, 0], [0.1, 0], [0.15, 0.05])
    assert not leap([0, 0], [0.01, 0], [0.03, 0])


def test_a_leap_is_no_longer_than_its_cap():
    assert_allclose(leap([0, 0], [0.1, 0], [0.199, 0])["x"], [0.499, 0])
