"""Model files that earlier releases wrote still open, and still give the lists that they gave."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from pyarrow import csv
from support.lists import by_user, items_of

import broaden
from broaden.modelfile.migrations import MIGRATIONS

# Each folder was written by the release whose format it names, from generated data. Never write one again.
RELEASED = Path(__file__).parents[1] / "released"
FILES = sorted(RELEASED.glob("format-*/*.broaden"))


def lists_of(path, loaded):
    if path.stem == "reranker":
        return loaded.rerank(path.with_name("candidates.csv")).slice(0, 8)
    if path.stem == "totals":
        return loaded.recommend(history=["i1", "i4"], n=4)
    return loaded.recommend() if path.stem == "tuned" else loaded.recommend([0, 1], n=4)


def test_every_released_format_has_files():
    assert {path.parent.name for path in FILES} >= {f"format-{version}" for version in MIGRATIONS}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_file_gives_its_lists_and_can_be_saved_again(path, tmp_path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    loaded = broaden.load(path)
    lists = lists_of(path, loaded)
    pairs = [[row["user"], row["item"]] for row in lists.to_pylist()]
    if path.stem != "tuned":  # a dial's formula may change; the budget is tested below
        assert pairs == [row[:2] for row in expected]
        assert lists["score"].to_pylist() == pytest.approx([row[2] for row in expected], abs=1e-5)
    loaded.save(tmp_path / "again")
    assert lists_of(path, broaden.load(tmp_path / "again")).equals(lists)


@pytest.fixture
def samples(real_data):
    """Larger files of each release, which lie beside the real data."""
    folders = sorted((real_data.parent / "released").glob("*/"))
    return folders or pytest.skip("there is no folder `released` beside the real data")


def test_the_larger_samples_keep_their_settings_and_plain_lists(samples):
    for folder in samples:
        for name, expected in json.loads((folder / "expected.json").read_text())["files"].items():
            loaded = broaden.load(folder / name)
            stored = {key: getattr(loaded.settings(), key) for key in expected["settings"]}
            reach = pytest.approx(0.9 * expected["settings"]["reach"], abs=1e-3)
            assert stored == expected["settings"] | {"reach": reach}
            assert (loaded._fitted.calibration.learned is not None) == expected["learned_relevance"]
            plain = {"n": 10, "variety": 0, "reach": 0}
            if expected["kind"] == "model":
                assert loaded.predictor.name == expected["predictor"]
                rows = loaded.recommend(list(expected["plain"]), **plain).to_pylist()
            else:
                rows = loaded.rerank(folder / "candidates.csv", **plain).to_pylist()
            assert_lists(rows, "user", expected["plain"], name)
            if "similar" in expected:
                rows = loaded.similar(list(expected["similar"]), **plain).to_pylist()
                assert_lists(rows, "like", expected["similar"], name)


def assert_lists(rows, key, expected, name):
    for owner, wanted in expected.items():
        own = [row for row in rows if str(row[key]) == owner]
        assert [int(row["item"]) for row in own] == [int(item) for item in wanted["items"]], name
        assert [row["score"] for row in own] == pytest.approx(wanted["scores"], abs=1e-5), name


def test_the_larger_tuned_samples_keep_their_budget(samples):
    budgets = [
        (folder / name, expected["budget"])
        for folder in samples
        for name, expected in json.loads((folder / "expected.json").read_text())["files"].items()
        if "budget" in expected
    ]
    assert budgets
    for path, budget in budgets:
        loaded, held_out = broaden.load(path), path.with_name("held-out.csv")
        is_model = isinstance(loaded, broaden.Model)
        lists = loaded.recommend if is_model else partial(loaded.rerank, path.with_name("candidates.csv"))
        plain, tuned = lists(variety=0, reach=0), lists()
        assert 1 - ndcg(tuned, held_out) / ndcg(plain, held_out) <= budget["held_out_loss"] + 0.02
        assert len(set(items_of(tuned))) > len(set(items_of(plain)))


def ndcg(lists, held_out):
    table, lists = csv.read_csv(held_out), by_user(lists)
    liked = by_user(table.select([0, 1]).rename_columns(["user", "item"]))
    weights = 1 / np.log2(np.arange(max(map(len, lists.values()))) + 2)
    return np.mean(
        [np.isin(lists[user], own) @ weights / weights[: len(own)].sum() for user, own in liked.items()]
    )
