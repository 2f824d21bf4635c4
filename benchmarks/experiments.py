"""False winners and power of an experiment's verdict, on simulated users who are looked at once a day."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.stats import norm

from benchmarks.harness import print_table
from broaden.evaluation.arm_tallies import GROUPS
from broaden.evaluation.sequential import Contrast, departs

LOOKS = 14
LIFT = 0.1
RUNS = 1000

# Takes the day on which each user came, and a lift, to their events' users, days and values.
Events = tuple[np.ndarray, np.ndarray, np.ndarray]
Traffic = Callable[[np.random.Generator, np.ndarray, float], Events]


def one_visit(early: float, late: float, tail: float = 0.0) -> Traffic:
    """A share of each week's users act, once, for a log-normal value."""

    def traffic(rng: np.random.Generator, came: np.ndarray, lift: float) -> Events:
        rates = np.where(came < LOOKS // 2, early, late) * (1 + lift)
        users = np.flatnonzero(rng.random(len(came)) < rates)
        return users, came[users], rng.lognormal(0, tail, len(users))

    return traffic


def returning(rng: np.random.Generator, came: np.ndarray, lift: float) -> Events:
    """A few users are far more active than the rest, and all go on after their first day."""
    daily = rng.gamma(0.5, 0.4 * (1 + lift), len(came))
    users = np.repeat(np.arange(len(came)), rng.poisson(daily * (LOOKS - came)))
    return users, rng.integers(came[users], LOOKS), np.ones(len(users))


# Each one's traffic, and the control's share of the users.
CASES: dict[str, tuple[Traffic, float]] = {
    "10% click": (one_visit(0.1, 0.1), 0.5),
    "1% buy": (one_visit(0.01, 0.01), 0.5),
    "10% and then 15% click, split 9 to 1": (one_visit(0.1, 0.15), 0.9),
    "returning users, some very active": (returning, 0.5),
    "10% spend, with a long tail, split 9 to 1": (one_visit(0.1, 0.1, tail=1.25), 0.9),
}


def looks(rng: np.random.Generator, traffic: Traffic, users: int, lift: float) -> np.ndarray:
    """Return one arm's sums at each look, as `audit` keeps them: looks × 2 × groups."""
    came, width = rng.integers(0, LOOKS, users), min(users, GROUPS)
    daily = [
        np.bincount(days * width + who % width, values, LOOKS * width).reshape(LOOKS, width)
        for who, days, values in (traffic(rng, came, lift), (np.arange(users), came, None))
    ]
    return np.stack(daily, axis=1).cumsum(axis=0)


def winners(case: str, users: int, lift: float, runs: int, seed: int = 0) -> tuple[float, float]:
    """Return the shares of the runs in which some look calls the arm better, and some look calls it worse."""
    (traffic, share), rng = CASES[case], np.random.default_rng(seed)
    found = np.zeros((runs, 2), bool)
    for called in found:
        own = rng.binomial(users, share)
        for sums in zip(looks(rng, traffic, own, 0), looks(rng, traffic, users - own, lift), strict=True):
            change = Contrast.of(*sums).change()
            called |= change.low > 0, change.high < 0
    better, worse = found.mean(axis=0).tolist()
    return better, worse


def single_look(case: str) -> int:
    """Return the users with whom one z-test at the end finds the lift four times in five."""
    (traffic, share), rng = CASES[case], np.random.default_rng(0)
    came = rng.integers(0, LOOKS, 4 * 10**6)
    control, arm = (np.bincount(*traffic(rng, came, lift)[::2], len(came)) for lift in (0, LIFT))
    variance = control.var() / share + arm.var() / (1 - share)
    return round((norm.ppf(0.975) + norm.ppf(0.8)) ** 2 * variance / (LIFT * control.mean()) ** 2)


def flagged(users: int, true_share: float, runs: int) -> float:
    """Return the share of the runs in which some look flags a split that was meant to be even."""
    daily = np.random.default_rng(0).multinomial(users // LOOKS, [true_share, 1 - true_share], (runs, LOOKS))
    return float(
        np.mean([any(departs(so_far, np.full(2, 0.5)) for so_far in run) for run in daily.cumsum(1)])
    )


def run(data: Path) -> None:
    rows = []
    for case in CASES:
        users = single_look(case)
        false = [sum(winners(case, size, 0, RUNS)) for size in (500, 2 * users)]
        found = winners(case, 2 * users, LIFT, RUNS)[0]
        rows.append([case, f"{users:,}", *(f"{share:.1%}" for share in (*false, found))])
    header = ["Traffic", "Users for one look", "False winners: 500 users", "Twice one look's", "Lift found"]
    print_table(header, rows)
    rows = [[f"{share:.0%}", f"{flagged(20_000, share, RUNS):.1%}"] for share in (0.5, 0.48)]
    print_table(["True share of 20,000 users", "Flagged"], rows)
