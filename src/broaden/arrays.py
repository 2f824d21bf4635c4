"""`diversify`: lists from arrays, by the pipeline's variety methods and none of its table handling."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.coverage import bound_for, cover, weight_for
from broaden._numeric.units import dot_products, require_finite, units
from broaden.data.settings import SCREENFUL, Settings
from broaden.errors import InputError, check_number, choose, full_installation

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from broaden.options import MethodOptions, SparseMatrix

__all__ = ["diversify"]

DEFAULT_VARIETY = 0.5
_MOST = 2**24  # of a cap or a spacing; no list is longer
_OPTIONS = ("seed", "cluster_cap", "bound", "weight")
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
_Chooser = Callable[..., np.ndarray]


def diversify(
    scores: "ArrayLike | None" = None,
    vectors: "ArrayLike | SparseMatrix | None" = None,
    n: int = 20,
    method: str | None = None,
    variety: float | None = None,
    *,
    query: "ArrayLike | None" = None,
    groups: Iterable[Hashable] | Iterable[Iterable[Hashable]] | None = None,
    cap: int | None = None,
    spacing: int | None = None,
    after: "ArrayLike | SparseMatrix | None" = None,
    **options: "Unpack[MethodOptions]",
) -> np.ndarray:
    """Choose a varied list from a query's candidates, or one for each query of a batch.

    Parameters
    ----------
    scores : array of shape (k,), or one for each query
        One number a candidate, on any scale. Higher is better.
    vectors : array of shape (k, d), or one for each query
        Similarity is their cosine. A batch may share one array. A zero vector is never lifted.
    n : int
        How many to choose.
    method : str, optional
        By default "cover"; or "mmr", "dpp", "max-sum" and so on.
    variety : float, optional
        The dial, from 0 (the best scores) to 1. The default, 0.5, is safe for precise questions; 0.7 suits
        ambiguous queries.
    query : array of shape (d,), or one for each query, optional
        In place of `scores`, which are then its cosines with the vectors.
    groups : k labels, or so many for each query, optional
        Such as each chunk's document. A label of None or NaN is in no group.
    cap : int, optional
        The most that a list holds of one group; by default 1, unless there is `spacing`. It holds even if the
        list is then short.
    spacing : int, optional
        No group comes twice in so many places in a row. It gives way before the list runs short.
    after : array of shape (m, d), or one for each query, optional
        The vectors of what is on screen already, top first. Candidates with one of these vectors are not
        listed again, and tell `spacing` their groups.
    **options
        The methods' own `seed`, `cluster_cap`, `bound` and `weight`.

    Returns
    -------
    array of int
        The positions of the chosen candidates, best first. A batch gives one row a query, or where the lists
        differ in length, an array of arrays.

    Examples
    --------
    >>> broaden.diversify([0.9, 0.89, 0.88], [[1, 0], [1, 0], [0, 1]], n=2)
    array([0, 2])
    >>> broaden.diversify(query=[1, 0], vectors=[[9, 1], [8, 1], [1, 1]], n=2, groups=["a", "a", "b"])
    array([0, 2])
    >>> broaden.diversify(query=[[1, 0], [0, 1]], vectors=[[9, 1], [8, 1], [1, 1]], n=2).tolist()
    [[0, 2], [2, 1]]
    """
    try:
        pick = _chooser(n, method, variety, **options) if options else _chooser(n, method, variety)
    except TypeError:
        raise InputError("n, method, variety and the options are each one number or name") from None
    is_plain = query is None and groups is None and cap is None and spacing is None and after is None
    if is_plain and _is_ready(scores, 1) and _is_ready(vectors, 2):
        ready: Any = scores, vectors  # the usual call, which is spared the checks below
        if 0 < len(ready[0]) == len(ready[1]):
            return pick(*ready)
    if vectors is None or (scores is None) == (query is None):
        raise InputError("diversify takes vectors, and either scores or a query")
    for rule, number in ("cap", cap), ("spacing", spacing):
        if groups is None and number is not None:
            raise InputError(f"{rule} needs groups: one label a candidate")
        check_number(rule, number, Integral, 1, np.inf)
    given, name = (scores, "scores") if query is None else (query, "query")
    one = partial(
        _one_list, pick, name, min(cap or (_MOST if spacing else 1), _MOST), min(spacing or 1, _MOST)
    )
    if _depth(given) < 2:
        return one(given, vectors, groups, after)
    return _batch(one, name, _rows(given), vectors, groups, after)


@lru_cache(maxsize=256, typed=True)
def _chooser(n: int, method: str | None, variety: float | None, **options: Any) -> _Chooser:
    for name in options:
        if name not in _OPTIONS:
            raise InputError(f"diversify has no option {name!r}; it takes {', '.join(_OPTIONS)}")
    asked = {"n": n if n is not None else -1, "method": method, "variety": variety, **options}
    settings = Settings.of(asked, {"method": "cover"})
    if variety is None:  # set last, since a bare `bound` names a method only where there is no dial
        settings = replace(settings, variety=DEFAULT_VARIETY)
    if settings.method == "cover":
        return partial(_by_cover, settings)
    with full_installation(f"method {settings.method!r}"):
        from broaden.variety import METHODS  # it imports Numba, which the default does without

    choose("method", settings.method, METHODS)
    return partial(_by_method if settings.varies else _by_cover, settings)


def _by_method(
    settings: Settings,
    scores: np.ndarray,
    vectors: np.ndarray,
    groups: np.ndarray | None = None,
    cap: int = 0,
    spacing: int = 1,
) -> np.ndarray:
    from broaden.pipeline.vector_list import group_limits, vector_list

    return vector_list(settings, scores, vectors, group_limits(groups, len(scores), cap, spacing))


@serial_blas
def _by_cover(
    settings: Settings,
    scores: np.ndarray,
    vectors: np.ndarray,
    groups: np.ndarray | None = None,
    cap: int = 0,
    spacing: int = 1,
) -> np.ndarray:
    """Return what `cover` picks, if the dial is up, then the rest by score: at most `cap` of a group."""
    if spacing > 1:  # the greedy loop keeps it
        with full_installation("spacing"):
            return _by_method(settings, scores, vectors, groups, cap, spacing)
    require_finite(scores, vectors)
    n, order = min(settings.n, len(scores)), (-scores).argsort(kind="stable")
    if settings.varies:
        bound = bound_for(n, settings.bound)
        best = _capped(order, groups, max(cap * bound // n, cap))[:bound]  # enough groups to fill the list
        closed = None if groups is None else partial(_at_the_cap, groups[best], cap)
        weight = weight_for(settings.variety, settings.weight)
        rows = best if len(vectors) == len(scores) else np.r_[len(scores) : len(vectors), best]
        picks = best.take(cover(scores[best], dot_products(vectors.take(rows, 0)), n, weight, closed=closed))
        if len(picks) == n:
            return picks
        order = np.concatenate([picks, order[~np.isin(order, picks)]])
    return _capped(order, groups, cap)[:n]


def _at_the_cap(groups: np.ndarray, cap: int, picks: list[int]) -> np.ndarray:
    return (groups[:, None] == groups[picks]).sum(axis=1) >= cap


def _capped(order: np.ndarray, groups: np.ndarray | None, cap: int) -> np.ndarray:
    """Keep the first `cap` of each group."""
    if groups is None:
        return order
    by_group = np.argsort(groups[order], kind="stable")
    labels = groups[order[by_group]]
    return order[np.sort(by_group[np.arange(len(order)) - np.searchsorted(labels, labels) < cap])]


def _one_list(
    pick: _Chooser, name: str, cap: int, spacing: int, given: Any, vectors: Any, groups: Any, after: Any
) -> np.ndarray:
    given, vectors = _numbers(given, name), _numbers(vectors, "vectors")
    if vectors.shape[:1] == (0,) and given.ndim == 1 and (name == "query" or not given.size):
        return np.empty(0, np.int64)
    axis, shape = (0, "(k,)") if name == "scores" else (1, "(d,)")
    if vectors.ndim != 2 or given.shape != (vectors.shape[axis],):
        hint = (
            "; give a query's vector as query=" if not axis and given.shape == vectors.shape[1:] != () else ""
        )
        raise InputError(
            f"{name} must have shape {shape} and vectors (k, d), not {given.shape} and {vectors.shape}{hint}"
        )
    scores = given if name == "scores" else _cosines(given, vectors)
    codes = None if groups is None else _codes(groups, len(scores))
    if after is None or not len(shown := _numbers(after, "after")):
        return pick(scores, vectors, codes, cap, spacing)
    if shown.shape[1:] != vectors.shape[1:]:
        raise InputError(f"after must be vectors, of shape (m, {vectors.shape[1]}), not {shown.shape}")
    if not np.isfinite(shown := shown.astype(vectors.dtype, copy=False)).all():
        raise InputError("after must be finite")
    require_finite(scores, vectors)
    left, same = _not_shown(scores, vectors, shown)
    above = min(len(shown), max(SCREENFUL, spacing - 1))
    if codes is not None:  # an item that is no candidate gets a group that none has
        codes = np.append(codes, np.int32(len(codes)))[np.append(left, same[-above:])]
    rest = np.vstack([vectors[left], shown[-above:]])
    return left[pick(scores[left], rest, codes, cap, spacing)] if len(left) else left


def _not_shown(scores: np.ndarray, vectors: np.ndarray, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the candidates whose vectors were not shown, and the best that has each shown one, or -1."""
    keys, seen = [row.tobytes() for row in vectors], [row.tobytes() for row in shown]
    best, gone = {keys[at]: at for at in (-scores).argsort(kind="stable")[::-1].tolist()}, set(seen)
    return np.flatnonzero([key not in gone for key in keys]), np.array([best.get(key, -1) for key in seen])


def _batch(
    one: _Chooser, name: str, given: Sequence[Any], vectors: Any, groups: Any, after: Any
) -> np.ndarray:
    """Return each query's list. Vectors, groups and `after` that are given once are shared."""
    count, groups = len(given), groups if groups is None or _depth(groups) else list(groups)
    vectors = _rows(vectors) if _depth(vectors) > 2 else [_numbers(vectors, "vectors")] * count
    groups = _rows(groups) if groups is not None and _depth(groups) > 1 else [groups] * count
    after = _rows(after) if _depth(after) > 2 else [after] * count
    for other, rows in ("vectors", vectors), ("groups", groups), ("after", after):
        if len(rows) != count:
            raise InputError(f"{name} has {count} queries, and {other} has {len(rows)}")
    lists = np.empty(count, object)
    for row in range(count):
        try:
            lists[row] = one(given[row], vectors[row], groups[row], after[row])
        except InputError as error:
            raise InputError(f"query {row}: {error}") from None
    if len(set(map(len, lists))) > 1:
        return lists
    return np.stack(list(lists)) if count else np.empty((0, 0), np.int64)


def _depth(values: Any) -> int:
    """Return how many axes an array has, or how deeply lists of arrays are nested."""
    axes = getattr(values, "ndim", 0)
    if isinstance(values, list | tuple) or (axes == 1 and getattr(values, "dtype", None) == "O"):
        filled = (row for row in values if not isinstance(row, list | tuple) or row)
        return 1 + _depth(next(filled, [])) if len(values) else 1
    return axes


def _rows(values: Any) -> Sequence[Any]:
    if isinstance(values, list | tuple):
        return values
    return values.toarray() if hasattr(values, "toarray") else list(np.asarray(values))


def _is_ready(values: Any, axes: int) -> bool:
    """Tell whether an array is of one of the few types that the kernels are compiled for."""
    return (
        type(values) is np.ndarray and values.ndim == axes and values.dtype in _FLOATS and values.flags.carray
    )


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        if getattr(values, "dtype", None) == "O":  # such as a data frame's column of arrays
            values = values.tolist()
        array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        if array.dtype == "O":
            array = np.array(array.tolist(), np.float64)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"they are {array.dtype}")
        return np.require(
            array, np.float32 if array.dtype in (np.float16, np.float32) else np.float64, ["C", "A", "W"]
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None


def _cosines(query: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return the cosines with the query. A zero vector has the lowest of the others'."""
    if not np.isfinite(query).all() or not query.any():
        raise InputError("query must be finite, and not all zeros")
    unit = units(query).astype(vectors.dtype)
    with np.errstate(all="ignore"):
        squares = np.vecdot(vectors, vectors)
    if squares.min() > 1e-30 and squares.max() < 1e30:
        return np.vecdot(vectors, unit) / np.sqrt(squares)
    require_finite(query, vectors)
    cosines = units(vectors) @ unit
    return np.where(vectors.any(axis=1), cosines, cosines.min())


def _is_missing(label: Any) -> bool:
    return label is None or type(label).__name__ == "NAType" or label != label


def _codes(groups: Any, count: int) -> np.ndarray:
    """Number the groups, each by its first member. One with no label is a group of its own."""
    first: dict[Hashable, int] = {}
    try:
        labels = groups.tolist() if hasattr(groups, "tolist") else groups
        codes = [at if _is_missing(label) else first.setdefault(label, at) for at, label in enumerate(labels)]
    except (TypeError, ValueError):
        raise InputError("groups must be one label a candidate, such as text or a number") from None
    if len(codes) != count:
        raise InputError(f"groups has {len(codes)} labels, for {count} candidates")
    return np.array(codes, np.int32)
