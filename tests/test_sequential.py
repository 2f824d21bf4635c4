"""The verdict's error rates, by a quick form of the benchmark's simulation."""

import numpy as np
import pytest

from benchmarks.experiments import CASES, LIFT, flagged, looks, single_look, winners
from broaden.evaluation.sequential import Contrast, Rate


@pytest.mark.parametrize("case", CASES)
def test_daily_looks_name_few_false_winners(case):
    assert sum(winners(case, 3000, lift=0, runs=100)) <= 0.05


def test_a_lift_is_found_with_twice_the_users_of_a_single_look():
    case = "returning users, some very active"
    assert winners(case, 2 * single_look(case), LIFT, runs=100)[0] >= 0.8


def test_the_users_said_to_be_needed_do_find_the_lift():
    traffic, _ = CASES["10% click"]
    rng = np.random.default_rng(0)
    lift, times = Contrast.of(*(looks(rng, traffic, 3000, 0)[-1] for _ in "ab")).growth_needed()
    assert lift == LIFT and 1.5 < 6000 * times / single_look("10% click") < 2.5


def test_a_rare_rate_is_within_its_interval_at_every_look():
    traffic, rng = CASES["1% buy"][0], np.random.default_rng(0)
    runs = [[Rate.of(sums).estimate() for sums in looks(rng, traffic, 400, 0)] for _ in range(100)]
    assert np.mean([all(one.low <= 0.01 <= one.high for one in run) for run in runs]) >= 0.95


def test_only_an_uneven_split_is_flagged():
    assert flagged(20_000, 0.5, runs=200) <= 0.01 and flagged(20_000, 0.48, runs=200) > 0.9
