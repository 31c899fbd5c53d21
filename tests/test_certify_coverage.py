"""The certificate's intervals reach their confidence, by exact sums and by simulation."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nidt
from nidt.evaluation.certify.gaps import gap_interval
from nidt.evaluation.certify.means import Sample, amount_interval, rate_interval, share_interval


def sample(values, weight=None):
    ones = np.ones(len(values))
    return Sample(np.asarray(values, float), ones if weight is None else weight, ones)


def coverage(intervals, truth):
    """Giving no interval makes no false claim."""
    return np.mean([ends is None or ends[0] <= truth <= ends[1] for ends in intervals])


@pytest.mark.parametrize("n_true", [0, 1, 7, 50, 99, 100])
def test_flags_get_the_exact_binomial_interval(n_true):
    expected = stats.binomtest(n_true, 100).proportion_ci(0.95, "exact")
    assert share_interval(sample(np.arange(100) < n_true), 0.95) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("sizes", [(30, 30), (30, 100)], ids=str)
def test_a_gap_in_decisions_is_covered_at_every_pair_of_rates(sizes):
    groups, counts = np.repeat([0, 1], sizes), [np.arange(size + 1) for size in sizes]
    position = np.concatenate([np.arange(size) for size in sizes])
    intervals = [
        gap_interval(groups, sample(position < np.repeat(n_true, sizes)), 0.95, is_share=True)
        for n_true in itertools.product(*counts)
    ]
    lower, upper = np.transpose(intervals)
    for rates in itertools.product([0, 0.005, 0.02, 0.035, 0.05, 0.1, 0.2, 0.5, 0.9, 0.97, 1], repeat=2):
        chance = np.outer(*map(stats.binom.pmf, counts, sizes, rates)).ravel()
        gap = abs(rates[0] - rates[1])
        assert chance @ ((lower <= gap) & (gap <= upper)) >= 0.95, rates


def test_groups_that_are_all_refused_do_not_prove_equal_decisions():
    upper = gap_interval(np.arange(200) % 2, sample(np.zeros(200)), 0.95, is_share=True)[1]
    assert upper == pytest.approx(1 - 0.025 ** (1 / 100))


@pytest.mark.parametrize("draw", ["normal", "skewed", "rare"])
def test_a_gap_in_predictions_is_covered(draw):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], [30, 60, 400])
    noise = {"normal": rng.normal, "skewed": rng.lognormal, "rare": lambda size: rng.random(size) < 0.03}
    values = noise[draw](size=(400, len(groups))) + 1.0 * (groups == 0)
    assert coverage([gap_interval(groups, sample(each), 0.95) for each in values], 1) >= 0.95


@pytest.mark.parametrize("rate", [0.005, 0.03, 0.3])
@pytest.mark.parametrize("heavy_rows_differ", [False, True])
def test_weighted_flags_are_covered(rate, heavy_rows_differ):
    rng = np.random.default_rng(0)
    weight = rng.lognormal(0, 1, 300)
    chance = rate * (weight / weight.mean() if heavy_rows_differ else np.ones(300)).clip(None, 3)
    intervals = [share_interval(sample(rng.random(300) < chance, weight), 0.95) for _ in range(500)]
    assert None not in intervals
    assert coverage(intervals, np.average(chance, weights=weight)) >= 0.95


@pytest.mark.parametrize("rate", [0.01, 0.05, 0.1, 0.5, 20])
@pytest.mark.parametrize("weighted", [False, True])
def test_claim_rates_are_covered(rate, weighted):
    rng = np.random.default_rng(0)
    exposure, weight = rng.uniform(0.05, 1, 100), rng.lognormal(0, 0.5 * weighted, 100)
    intervals = [
        rate_interval(sample(claims / exposure, weight * exposure), weight.max(), 0.95)
        for claims in rng.poisson(rate * exposure, (500, 100))
    ]
    assert None not in intervals
    assert coverage(intervals, rate) >= 0.95


def test_a_claim_on_a_tiny_exposure_leaves_the_interval_narrow():
    exposure = np.r_[0.003, np.linspace(0.1, 1, 999)]
    claims = np.r_[1, np.random.default_rng(0).poisson(0.2 * exposure[1:])]
    assert np.ptp(rate_interval(sample(claims / exposure, exposure), 1, 0.95)) < 0.1


@pytest.mark.parametrize("frequency", [0.01, 0.07, 0.3, 3])
@pytest.mark.parametrize("sigma", [0.3, 1.5])
def test_claim_amounts_are_covered(frequency, sigma):
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.5, 1, 200)
    amounts = rng.poisson(frequency * exposure, (600, 200)) * rng.lognormal(
        -(sigma**2) / 2, sigma, (600, 200)
    )
    intervals = [amount_interval(sample(each / exposure, exposure), 0.95) for each in amounts]
    assert frequency < 0.3 or None not in intervals
    assert coverage(intervals, frequency) >= 0.95


def test_a_resampled_table_is_no_surer_than_its_people():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(20, 60, 500), "sex": rng.choice(["f", "m"], 500)})
    X["shop"], y = rng.choice(list("abcde"), 500), rng.random(500) < 0.3
    model = nidt.TreeClassifier(constraints=[nidt.Bounds(upper=0.9)]).fit(X, y)
    drawn = rng.integers(0, 500, 5000)
    once, resampled = (model.certify(X.iloc[rows], y[rows]).findings[0] for rows in (slice(None), drawn))
    assert np.ptp(resampled.mean_outcome.interval) > 0.8 * np.ptp(once.mean_outcome.interval)
