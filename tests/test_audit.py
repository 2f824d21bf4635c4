import json
import pickle
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import polars as pl
import pytest

import broaden
from broaden import InputError
from broaden.evaluation.audit import Auditor
from broaden.io.demo import demo_tables
from broaden.io.interactions import read_against, read_dataset
from broaden.io.lists import read_lists

approx = pytest.approx


def frame(rows, columns="user item rank"):
    return pd.DataFrame(rows, columns=columns.split())


# x and y have the same two users, and z has a third.
HISTORY = frame(
    [("a", "x"), ("a", "y"), ("b", "x"), ("b", "y"), ("c", "z"), ("d", "w"), ("e", "w")], "user item"
)
LISTS = frame([("d", "x", 1), ("d", "y", 2), ("e", "x", 1), ("e", "z", 2)])
HELD_OUT = frame([("d", "y"), ("e", "x"), ("e", "unheard of")], "user item")
ITEMS = frame(
    [("x", "A", 10), ("y", "B", 3), ("z", "A", 1), ("w", "B", 1), ("v", "B", 1)], "item genre price"
)


def test_an_audit_by_hand():
    found = broaden.audit(LISTS, HISTORY, HELD_OUT, ITEMS, value="price")
    second = 1 / np.log2(3)
    expected = {
        "users": 2,
        "n": 2,
        "ndcg": (second + 1 / (1 + second)) / 2,
        "precision": 0.5,
        "recall": 0.75,
        "value": 6.5,
        "ild": 0.5,
        "category_ild": 0.5,
        "novelty": (3 * np.log2(2.5) + np.log2(5)) / 4,
        "coverage": 0.6,
        "evenness": 0.5,
        "overlap": 0.5,
        "seen": 0,
        "top_item": "x",
        "top_category_share": 0.75,
    }
    assert {name: found[name] for name in expected} == approx(expected, abs=1e-6)
    assert found.top_categories[0] == approx(
        {"category": "A", "slots": 0.75, "history": 3 / 7, "catalogue": 0.4}
    )
    assert found.per_user.set_index("user").ild.to_dict() == approx({"d": 0, "e": 1}, abs=1e-6)
    assert broaden.audit(LISTS, HISTORY, HELD_OUT, value={"x": 4})["value"] == 2


def test_figures_are_flat_json_with_no_accuracy_unless_held_out():
    found = json.loads(json.dumps(broaden.audit(LISTS, HISTORY, n=1, full=True), allow_nan=False))
    assert found["ndcg"] is None and found["ild"] is None and found["coverage"] == 0.25
    assert not any(isinstance(value, dict | list) for value in found.values())


@pytest.mark.parametrize(
    "lists",
    [
        LISTS.iloc[[3, 1, 2, 0]],
        LISTS.assign(rank=LISTS["rank"] - 1),
        LISTS.assign(score=-LISTS["rank"]).drop(columns="rank").iloc[::-1],
        LISTS.assign(score=LISTS["rank"]),
        LISTS.drop(columns="rank"),
        LISTS.set_axis(["UserID", "productId", "Position"], axis=1),
        pl.from_pandas(LISTS),
    ],
)
def test_lists_in_any_form_give_the_same_figures(lists):
    assert broaden.audit(lists, HISTORY, HELD_OUT) == approx(broaden.audit(LISTS, HISTORY, HELD_OUT))


def test_a_file_without_a_header_needs_ranks_in_order(tmp_path):
    path = tmp_path / "lists.csv"
    LISTS.to_csv(path, header=False, index=False)
    assert broaden.audit(path, HISTORY) == broaden.audit(LISTS, HISTORY)
    LISTS.assign(rank=3 - LISTS["rank"]).to_csv(path, header=False, index=False)
    with pytest.raises(InputError, match="rank or a score"):
        broaden.audit(path, HISTORY)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("d", "x", 1), ("d", "x", 2)], "item 'x' is listed twice for user 'd'"),
        ([("d", "x", 1), ("d", "y", 3)], "user 'd' has rank 3 where 2 is due"),
        ([("d", "x", 1), ("d", "y", 1)], "has rank 1 where 2 is due"),
        ([("d", "x", 2), ("d", "y", 3)], "has rank 2 where 1 is due"),
        ([("d", "x", 1), ("d", "q", 2)], "1 of 2 listed items are not in the history, such as 'q'"),
        ([("a", "z", 1)], "no user in common"),
    ],
)
def test_broken_lists_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        broaden.audit(frame(rows), HISTORY, HELD_OUT)


def test_held_out_data_that_cannot_judge_is_refused():
    with pytest.raises(InputError, match="no item in common"):
        broaden.audit(LISTS, HISTORY, HELD_OUT.assign(item=["1", "2", "3"]))
    with pytest.raises(InputError, match="liked a held-out item"):
        broaden.audit(LISTS, HISTORY.assign(rating=5), HELD_OUT.assign(rating=1))
    with pytest.raises(InputError, match="nothing is held out"):
        broaden.audit(LISTS, HISTORY, HISTORY)
    with pytest.raises(InputError, match="needs held-out"):
        broaden.audit(LISTS, HISTORY, value={"x": 1})


def test_new_items_count_in_coverage_but_not_in_distances(caplog):
    found = broaden.audit(frame([("d", "x", 1), ("d", "y", 2), ("d", "new", 3)]), HISTORY, new_items=True)
    assert found["ild"] == approx(0, abs=1e-6) and found["coverage"] == 3 / 5
    assert "left out of distances: 1" in caplog.text


def test_whatever_is_left_out_or_leaks_is_said(caplog):
    lists = frame([("d", "x", 1), ("d", "w", 2), ("stranger", "x", 1)])
    found = broaden.audit(lists, HISTORY, frame([("d", "w"), ("a", "z")], "user item"))
    assert found["users_judged"] == 2 and found["seen"] == approx(1 / 3)
    for phrase in ("shorter than 2", "no history", "no liked held-out", "but no list", "history too"):
        assert phrase in caplog.text


def test_held_out_users_with_no_list_count_as_misses():
    later = frame([("d", "x"), ("a", "z"), ("b", "w"), ("stranger", "x")], "user item")
    found = broaden.audit(LISTS[:1], HISTORY, later, ITEMS)
    assert (found["ndcg"], found["recall"], found["interests_covered"]) == approx((0.25, 0.25, 0.25))
    assert (found["users"], found["users_judged"], len(found.per_user)) == (1, 4, 4)


def test_variety_is_judged_by_content_and_by_what_came_next():
    later = frame([("d", "z"), ("d", "v"), ("e", "y"), ("e", "x")], "user item")
    found = broaden.audit(LISTS, HISTORY, later, ITEMS)
    figures = found.per_user.set_index("user")[["interests_covered", "sameness", "near_duplicates"]]
    assert figures.to_numpy() == approx(np.array([[1, 0, 0], [0.5, 1, 1]]), abs=1e-6)
    assert (found["judged_by"], found["interests_by"]) == ("content", "categories")
    assert "dial's own" in broaden.audit(LISTS, HISTORY)["judged_by"]


def test_obscure_lists_win_the_raw_distance_and_are_shown_up():
    ratings, items = demo_tables()
    held = np.random.default_rng(0).random(len(ratings)) < 0.25
    history, later = ratings.filter(~held), ratings.filter(held)
    model = broaden.fit(history)
    usual, obscure = (
        broaden.audit(lists, history, later, items)
        for lists in (model.recommend(n=5), model.recommend(n=5, rank_threshold=-1e9))
    )
    assert obscure["ild"] > usual["ild"] and obscure["barely_known"] > 0.5 > 0.05 > usual["barely_known"]


def test_one_endless_list_is_refused_before_it_is_padded():
    users = np.append(np.zeros(6000, int), np.arange(1, 6000))
    lists = pd.DataFrame({"user": users, "item": np.arange(len(users))})
    with pytest.raises(InputError, match="cut them all with -n"):
        broaden.audit(lists, lists)
    assert broaden.audit(lists, lists, n=1)["users"] == 6000


def test_tallies_of_parts_add_up_to_the_whole(planted, planted_items):
    rng, ratings = np.random.default_rng(0), planted.to_pandas()
    hidden = rng.random(len(ratings)) < 0.3
    history, held = ratings[~hidden], ratings[hidden]
    rows = [(f"u{user}", f"i{item}") for user in range(300) for item in rng.choice(210, 6, replace=False)]
    lists = frame(rows, "user item")
    whole = broaden.audit(lists, history, held, planted_items, value="price", full=True)

    auditor = pickle.loads(pickle.dumps(Auditor(read_dataset(history, planted_items), "price", full=True)))
    tallies = [
        auditor.tally(
            read_lists(lists[lists.user.str[-1].isin(list(digits))], auditor.data.items, 6),
            read_against(held[held.user.str[-1].isin(list(digits))], auditor.data),
        )
        for digits in ("7", "0123", "45689")
    ]
    assert auditor.summary(reduce(add, tallies), 6, held_out=True) == approx(whole)
    assert None not in whole.values() and whole["ild_low"] < whole["ild"] < whole["ild_high"]
    assert {"z_diversity", "history_distance", "half_life_utility", "auc"} <= whole.keys()


def test_the_leading_figures_by_hand():
    lists = frame([("d", "x", 1), ("d", "z", 2), ("d", "y", 3), ("e", "x", 1), ("e", "y", 2), ("e", "z", 3)])
    found, (second, third) = broaden.audit(lists, HISTORY, HELD_OUT, ITEMS), 1 / np.log2([3, 4])
    assert found["sameness"] == approx(1 / 3)  # x and z share a genre
    assert found["seen_sameness"] == approx((second + third / 2) / (second + third) / 2)
    seen = np.array([2, second + third, second + third, 0, 0])
    assert found["seen_evenness"] == approx(broaden.metrics.evenness(seen)) and found["evenness"] == approx(
        0.6
    )
    assert found["items_taken"] == 2 and "items_taken" not in broaden.audit(lists, HISTORY)


def test_providers_by_hand():
    items = ITEMS.assign(seller=["Ann|Bo", "Ann", None, "Cy", "Di"], in_stock=[1, 1, 1, 0, 0])
    found = broaden.audit(LISTS, HISTORY, items=items, reach_by="seller")
    assert (found["providers"], found["providers_shown"], found["provider_coverage"]) == (4, 2, 0.5)
    assert found["provider_evenness"] == approx(broaden.metrics.evenness(np.array([3, 2, 0, 0])))
    assert found.providers[0] == approx(
        {"provider": "Bo", "items": 1, "slots": 0.5, "history": 2 / 7, "gain": 0.5 - 2 / 7}
    )
    assert [row["provider"] for row in found.never_shown] == ["Cy", "Di"] and found["top_provider"] == "Ann"
    assert found["coverage_on_offer"] == 1 and found["evenness_on_offer"] == approx(5 / 6)
    with pytest.raises(InputError, match="no column 'shop'"):
        broaden.audit(LISTS, HISTORY, items=items, reach_by="shop")


@pytest.mark.parametrize(("column", "asked"), [("UnitPrice", "price"), ("margin", "Margin")])
@pytest.mark.parametrize("items", [None, ITEMS[["item", "genre"]]])
def test_value_may_be_a_column_of_the_log(column, asked, items):
    history = HISTORY.assign(**{column: [10, 3, 10, 3, 1, 1, 1]})
    assert broaden.audit(LISTS, history, HELD_OUT, items, value=asked)["value"] == 6.5
