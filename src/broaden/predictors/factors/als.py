"""`als`: factors of implicit feedback by alternating least squares (Hu, Koren & Volinsky 2008)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.compute import aligned_zeros, parallel, run_spans, spans
from broaden._numeric.machine import require_memory
from broaden._numeric.progress import track
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import Sparse
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.errors import InputError
from broaden.predictors.base import Predictor
from broaden.predictors.factors.factor_table import FactorTable
from broaden.predictors.factors.least_squares import Equations, random_factors
from broaden.predictors.influence import each_history

_FIRST_SIZE = 0.1  # of the random factors
_STEPS = 2  # of conjugate gradients a round, from the last round's answer
_TASKS = 16


@dataclass(frozen=True, eq=False)
class Als(Predictor):
    """Matrix factorisation of implicit feedback.

    It minimises Σ c_ui (p_ui − x_u·y_i)² + λ(‖X‖² + ‖Y‖²) over all pairs, seen or not. With weight w,
    c = 1 + α|w|, and p is 1 where w > 0 and else 0. So a dislike is a confident 0.
    """

    name: ClassVar[str] = "als"

    item_factors: np.ndarray  # float32 Y, rotated so that YᵀY is diagonal
    spectrum: np.ndarray  # float32: that diagonal
    user_factors: np.ndarray  # float32: the fitted histories folded in ahead of time, or no rows
    regularisation: float
    confidence: float
    per_liking: bool  # λ is multiplied by the number of a history's positives, as in Spark

    @classmethod
    def fit(
        cls,
        data: Dataset,
        seed: int,
        factors: int = 64,
        rounds: int = 15,
        regularisation: float | None = None,
        confidence: float | None = None,
    ) -> Self:
        by_user = data.histories.preferences().where(data.histories.weights != 0)
        require_memory(8 * factors * (len(by_user) + by_user.width), "als", "use fewer factors")
        by_item = by_user.transposed()
        penalty, confidence = _settings(by_user, by_item, regularisation, confidence)
        users, items = (_equations(rows, penalty, confidence, False) for rows in (by_user, by_item))
        y = random_factors(by_item.sizes > 0, factors, _FIRST_SIZE, np.random.default_rng(seed))
        x = aligned_zeros(len(by_user), factors)
        with serial_blas:
            for _ in track(range(rounds), "Learning factors", rounds):
                _improve(users, x, y)
                _improve(items, y, x)
        als, histories = cls.from_item_factors(y, penalty, confidence), data.histories
        # Every fitted user is folded in now, so that scoring them is one product.
        parts = parallel(lambda span: als._fold_in(histories.span(*span)), spans(len(histories), 512))
        return replace(als, user_factors=np.concatenate([als.user_factors, *parts]))

    @classmethod
    def from_item_factors(
        cls, item_factors: np.ndarray, regularisation: float, confidence: float, per_liking: bool = False
    ) -> Self:
        """Build from factors learned elsewhere: one row an item code, zeros for an item without any."""
        y = np.array(item_factors, np.float32, order="C")
        if not np.isfinite(y).all():
            raise InputError("item factors must be finite numbers")
        with serial_blas:
            spectrum = _diagonalise(y)
        return cls(y, spectrum, np.empty((0, y.shape[1]), np.float32), regularisation, confidence, per_liking)

    def _equations(self, histories: Histories) -> Equations:
        return _equations(histories.preferences(), self.regularisation, self.confidence, self.per_liking)

    def _fold_in(self, histories: Histories) -> np.ndarray:
        return self._equations(histories).solve(self.item_factors, self.spectrum)

    @cached_property
    def _table(self) -> FactorTable:
        return FactorTable.of(self.item_factors, np.where(self.item_factors.any(axis=1), 0, UNSCORED))

    def score(self, histories: Histories) -> Scores:
        if len(self.user_factors):
            vectors, fresh = self.user_factors[histories.users], np.flatnonzero(histories.users < 0)
            if len(fresh):
                vectors[fresh] = self._fold_in(histories.take(fresh))
        else:
            vectors = self._fold_in(histories)
        scores = self._table.scores(vectors)
        scores[np.flatnonzero(~vectors.any(axis=1))] = UNSCORED
        return Scores.dense(scores)

    @each_history
    def influence(self, history: Histories, items: np.ndarray) -> np.ndarray:
        """Split each score into a sum over the positives, as in section 5 of the paper."""
        equations = self._equations(history)
        y = self.item_factors[history.items].astype(np.float64)
        matrix = np.diag(self.spectrum + equations.ridges[0]) + y.T * equations.rows.values @ y
        return (y * equations.targets[:, None]) @ np.linalg.solve(matrix, self.item_factors[items].T)

    def alternatives(self) -> list[dict[str, Any]]:
        return [{"regularisation": self.regularisation * factor} for factor in (0.4, 2.5)]


def _settings(
    by_user: Sparse, by_item: Sparse, regularisation: float | None, confidence: float | None
) -> tuple[float, float]:
    """Return λ and α: as given, or else by rules that were chosen on validation data."""
    entries, users, items = (
        int(np.count_nonzero(a)) or 1 for a in (by_user.values, by_user.sizes, by_item.sizes)
    )
    mean_weight = float(np.abs(by_user.values).sum(dtype=np.float64)) / entries or 1.0
    if confidence is None:  # the sparser the data, the more the unseen pairs outweigh a positive
        confidence = 0.35 * (users * items / entries) ** 0.5 / mean_weight
    if regularisation is None:  # a share of the largest singular value that chance alone would give
        noise = (entries / users) ** 0.5 + (entries / items) ** 0.5
        regularisation = 0.6 * noise * (1 + confidence * mean_weight)
    return regularisation, confidence


def _equations(weights: Sparse, regularisation: float, confidence: float, per_liking: bool) -> Equations:
    extra, liked = np.float32(confidence) * np.abs(weights.values), weights.values > 0
    ridges = regularisation * (weights.row_sums(liked) if per_liking else np.ones(len(weights)))
    return Equations(weights.with_values(extra), (1 + extra) * liked, ridges.astype(np.float32))


def _diagonalise(factors: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Rotate all the factors alike, so that the first's Gram matrix is diagonal, and return that diagonal.

    Scores do not change. The sum over unseen pairs then costs one multiplication a factor, and dividing by
    it speeds up conjugate gradients.
    """
    spectrum, axes = np.linalg.eigh(factors.T @ factors)
    pieces = [matrix[slice(*span)] for matrix in (factors, *others) for span in spans(len(matrix), 2048)]
    parallel(lambda piece: np.copyto(piece, piece @ axes), pieces)
    return spectrum.clip(1e-6 * spectrum.max() + 1e-12)


def _improve(equations: Equations, solutions: np.ndarray, fixed: np.ndarray) -> None:
    spectrum = _diagonalise(fixed, solutions)
    rows_a_task = max(128, len(solutions) // _TASKS)
    run_spans(equations.improve, len(solutions), rows_a_task, fixed, spectrum, _STEPS, solutions)
