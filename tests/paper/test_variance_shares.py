"""Each route to variance shares, against an analysis of variance of enumerated functions."""

import itertools

import brute
import numpy as np
import pandas as pd
import pytest
from paper import cases

import gaugewise as gw
from gaugewise.core import variance_shares

SPACE = cases.space_of([3, 2, 4, 3])
DRAWS = 1000
ROUTES = {
    "grid": ({}, "Exact for each"),
    "joint": ({"_MAX_GRID": 0, "_MAX_JOINT": 70}, "the rest is from"),
    "independent pairs": ({"_MAX_GRID": 0, "_MAX_JOINT": 0}, "as independent"),
    "no pairs": ({"_MAX_GRID": 0, "_MAX_JOINT": 0, "_MAX_PAIR_WEIGHTS": 0}, "left out"),
}


def enumerated(mean, covariance, pi, rng):
    """Draws of each share, by the name of its part."""
    draws, variances = rng.multivariate_normal(mean, covariance, 8 * DRAWS), {}
    averages = [np.outer(np.ones(len(site)), site) for site in pi]
    for order in range(1, 5):
        for sites in itertools.combinations(range(4), order):
            part = brute.kron(
                [np.eye(len(a)) - a if p in sites else a for p, a in enumerate(averages)]
            )
            variances[sites] = np.square(draws @ part.T) @ cases.chances(SPACE, pi)
    shares = {
        ("site" if len(s) == 1 else "pair", " ".join(str(p + 1) for p in s)): v
        for s, v in variances.items()
    }
    for name, orders in {
        **{str(k): [k] for k in range(1, 5)},
        "2+": [2, 3, 4],
        "3+": [3, 4],
    }.items():
        shares["order", name] = sum(v for s, v in variances.items() if len(s) in orders)
    return pd.DataFrame(shares).div(sum(variances.values()), axis=0)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("name", "kind"), [("jenga", "uneven"), ("pairwise", "uniform")])
def test_shares_against_enumeration(route, name, kind, monkeypatch):
    limits, method = ROUTES[route]
    for limit, value in limits.items():
        monkeypatch.setattr(variance_shares, limit, value)
    rng = np.random.default_rng(0)
    fit, mean, covariance = cases.fitted(SPACE, name, rng, n=120)
    pi = cases.make_pi(SPACE, kind, rng)
    table = fit.variance_shares(pi, DRAWS).set_index(["kind", "part"])
    assert method in table.attrs["method"]
    assert len(table) == {"grid": 14, "no pairs": 6}.get(route, 13)
    assert table.loc["order", "mean"].sum() == pytest.approx(1)
    truth = enumerated(mean, covariance, pi, rng)[table.index]

    # Off the grid, one set of random sequences serves all draws. Their mean square, of whatever is
    # not drawn as weights, has relative error sqrt(2 / n), which the last order takes up.
    share, last = truth.mean(), table.index.get_level_values("part").str.endswith("+")
    sampled = share[last].sum()
    if route == "independent pairs" and name != "pairwise":
        sampled += share["order", "2"]
    sampled *= np.sqrt(2 / variance_shares._SAMPLED_SEQUENCES) * np.abs(last - share)
    error = np.hypot(truth.std() * np.sqrt(1.125 / DRAWS), sampled) + 1e-12
    assert ((table["mean"] - share).abs() < 4 * error).all()
    wrong = enumerated(mean, covariance, cases.make_pi(SPACE, "uneven", rng), rng)[table.index]
    assert ((table["mean"] - wrong.mean()).abs() > 4 * error).any()
    if route == "grid":
        below = (truth < table["lower"]).mean()[share > 1e-9]
        above = (truth > table["upper"]).mean()[share > 1e-9]
        assert np.abs(np.r_[below, above] - 0.025).max() < 4.5 * np.sqrt(0.025 * 1.125 / DRAWS)


def test_sites_held_by_pi_have_no_share():
    fit, *_ = cases.fitted(brute.MIXED, "jenga", np.random.default_rng(0))
    table = fit.variance_shares([[1, 0, 0], [0, 1], [0.5, 0.5, 0, 0]], draws=10)
    assert table[["kind", "part"]].to_numpy().tolist() == [["order", "1"], ["site", "3"]]
    assert list(table["mean"]) == pytest.approx([1, 1])
    with pytest.raises(gw.InputError, match="two letters"):
        fit.variance_shares([[1, 0, 0], [0, 1], [1, 0, 0, 0]])
