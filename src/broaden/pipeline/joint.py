"""Solves the two dials together: how each item's bonus must move once variety chooses among the lifted.

Much reach leaves the long tail level, so variety alone then decides, and it prefers the same items for many
users. Lists are made with both dials on, and each bonus is moved until its item's count calls for no more.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from broaden._numeric.compute import parallel
from broaden._numeric.pool import Pool
from broaden._numeric.top_k import Top, gathered
from broaden.data.histories import Histories
from broaden.data.settings import Settings
from broaden.pipeline.calibration import Calibration
from broaden.pipeline.candidates import Ranking
from broaden.pipeline.mask import Mask
from broaden.pipeline.plan import make_plan
from broaden.pipeline.select import choose_lists, rescored
from broaden.reach.exposure import JOINT_REACH, JOINT_VARIETY, largest_bonus

_ROUNDS = 5
_DEPTH = 1.5  # times the shortlist; no shift would bring a deeper candidate in
_FIRST_STEP = 0.15  # in units of relevance


def variety_shift(calibration: Calibration, ranked: Callable[[Callable], list], n: int) -> np.ndarray | None:
    """Return what to add to each item's bonus, or None where there is no variety or nothing to even out.

    `ranked` applies a function to each block of a sample's plain rankings and histories.
    """
    exposure, size = calibration.exposure.get(), len(calibration.data.items) + 1
    if calibration.similarity.is_blank or not calibration.similarity.space.known.any():
        return None
    if not np.ptp(exposure.bonuses(JOINT_REACH)):
        return None
    plan = make_plan(calibration, Settings(n=n, variety=JOINT_VARIETY, reach=JOINT_REACH))
    depth, unordered = int(_DEPTH * (plan.shortlist or n)), replace(plan, reach=None)

    def lifted(best: Top, histories: Histories) -> tuple[Ranking, Pool]:
        ranking = Ranking(best, best.sizes, histories, Mask.seen(histories, None))
        return ranking, rescored(plan, ranking).head(depth)._replace(places=None, unlifted=None)

    def varied(block: tuple[Ranking, Pool]) -> np.ndarray:
        ranking, pool = block
        pool = pool.reranked(pool.relevance + shift.take(pool.items))
        return gathered(ranking.best.items, choose_lists(unordered, ranking, pool, None, None)[1])

    def called_for(lists: list[np.ndarray]) -> np.ndarray:
        shown = np.concatenate([each[each >= 0] for each in lists])
        counts = np.bincount(shown, minlength=size) * (exposure.slots / len(shown))
        return largest_bonus(JOINT_REACH) * exposure.offset / (counts + exposure.offset)

    blocks, shift = ranked(lifted), np.zeros(size, np.float32)
    # Comparing with the same users' lists without variety cancels much of a small sample's chance.
    without = called_for([pool.items[:, : plan.n] for _, pool in blocks])
    steps, directions = np.full(size, _FIRST_STEP), np.zeros(size)
    for _ in range(_ROUNDS):
        gaps = called_for(parallel(varied, blocks)) - without - shift
        steps[np.sign(gaps) * directions < 0] /= 2
        directions = np.sign(gaps)
        shift += directions * np.minimum(steps, np.abs(gaps))
    return shift
