"""The bounded cache and its keys."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from broaden._numeric.cache import Cache, frozen


def test_the_values_used_last_stay_and_a_failure_is_not_kept():
    cache, made = Cache(2), []
    for key in "abacab":
        cache.get(key, lambda key=key: made.append(key))
    assert "".join(made) == "abcb"
    with pytest.raises(ZeroDivisionError):
        cache.get("d", lambda: 1 / 0)
    assert cache.get("d", lambda: 4) == 4
    assert pickle.loads(pickle.dumps(cache)).get("d", lambda: 5) == 5


def test_threads_that_want_one_value_make_it_once():
    cache = Cache(2)

    def slowly():
        time.sleep(0.05)
        return object()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: cache.get("a", slowly), range(4)))) == 1


def test_a_key_tells_apart_what_python_calls_equal():
    values = [1, 1.0, True, "1", None, [1], [True], [[1]], [1, 2], {1: 2}, {"a": [1]}, {"a": ["1"]}]
    values += [np.zeros(2), np.zeros(2, np.int64), np.zeros((1, 2)), np.ones(2)]
    assert len(set(map(frozen, values)) - {None}) == len(values)
    assert list(map(frozen, values)) == list(map(frozen, pickle.loads(pickle.dumps(values))))
    assert frozen({"allow": [Path("stock.csv")]}) is None
