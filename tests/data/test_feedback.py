"""Ratings and events become weights."""

import math

import numpy as np
import pandas as pd
import pytest
from support.data_views import entries, read

import broaden
from broaden import InputError
from broaden.data.events import merged
from broaden.data.feedback import EVENT_WEIGHTS
from broaden.io.history import histories_of
from broaden.io.interactions import read_against


def one_person(**columns):
    size = len(next(iter(columns.values())))
    return {"user": [1] * size, "item": list(range(size))} | columns


@pytest.mark.parametrize(
    ("disliked", "middling", "liked"),
    [
        ([1, 2], [3], [4, 5]),
        ([0.5, 2, 2.5], [3, 3.5], [4, 4.5, 5]),
        ([0, 1, 5], [6, 7], [8, 10]),
        ([-10, -0.5, 0], [2], [5, 10]),
        ([10, 50], [70], [80, 100]),
        ([0], [], [1]),
        ([False], [], [True]),
        ([-1], [], [1]),
        ([-1, 0, 2], [3], [5]),
        ([], [], [4, 5]),
        *(([], [], [same, same]) for same in (0.5, 1, 2, 3, 5, 40)),
    ],
)
@pytest.mark.parametrize("copies", [1, 200])
def test_rating_scales(disliked, middling, liked, copies):
    ratings = (disliked + middling + liked) * copies
    data = read(one_person(rating=ratings))
    weights = data.histories.weights
    assert (weights <= 0).tolist() == [rating in disliked for rating in ratings]
    assert (weights == 1).tolist() == [rating in liked for rating in ratings]
    assert data.feedback.relevant(data.histories).tolist() == [rating in liked for rating in ratings]
    assert data.histories.ratings.tolist() == ratings


def test_a_short_scale_is_trusted_once_there_are_many_ratings():
    assert read(one_person(rating=[1, 2, 3] * 100)).feedback.like_from == 2.4


@pytest.mark.parametrize("like_from", [1, 2, 3, 5])
def test_like_from(like_from):
    data = read(one_person(rating=[1, 2, 3, 4, 5]), like_from=like_from)
    assert (data.histories.weights == 1).tolist() == [rating >= like_from for rating in range(1, 6)]


def test_only_dislikes_get_a_warning(caplog):
    read(one_person(rating=[1, 2]))
    assert "no row counts as liked" in caplog.text


def test_the_later_rating_counts(caplog):
    table = {"user": [1, 1, 1], "item": ["a", "a", "a"], "rating": [5, 1, 4]}
    assert entries(read(table), "ratings") == {(1, "a"): 4}
    assert "2 repeated rating(s)" in caplog.text
    assert entries(read(table | {"time": [1, 3, 2]}), "ratings") == {(1, "a"): 1}


@pytest.mark.parametrize("column", ["plays", "play_count", "Quantity", "rating"])
def test_counts_are_not_ratings(column):
    counts = [1, 1, 2, 3, 3, 15, 31, 63, 127, 1023]
    data = read(one_person(**{column: counts}))
    assert data.histories.ratings is None
    np.testing.assert_allclose(data.histories.weights, np.log2(np.add(counts, 1)), rtol=1e-6)


def test_one_wild_rating_is_neither_a_count_nor_a_new_scale():
    with pytest.raises(InputError, match=r"row 4: the rating 55 is far above.*--quantity-column"):
        read(one_person(rating=[1, 4, 5, 55]))


def weight(*events):
    return read({"user": [1] * len(events), "item": [1] * len(events), "event": events}).histories.weights[0]


def test_events_add_up_with_diminishing_returns():
    assert weight("view") < weight("Add To Cart") < weight("favourite") < weight("PURCHASE")
    assert (weight("view"), weight(*["view"] * 3), weight(*["view"] * 7)) == (1, 2, 3)
    assert weight("view", "cart", "purchase", "return") < 0 < weight(*["purchase"] * 5, "return")


def test_a_dislike_stands_until_a_like():
    assert weight("dislike", *["click"] * 50) == weight("like", "dislike") < 0
    assert weight("dismiss", "like") > 0


def test_returns_count_against_however_they_are_signed():
    log = one_person(event=["purchase", "return", "return"], quantity=[-1, 1, -1])
    assert (read(log).histories.weights < 0).all()
    assert entries(read({"user": [1, 1], "item": [1, 1], "quantity": [12, -5]})) == {(1, 1): 3}


def receipts(litres=1):
    rows = [(user, "petrol", amount * litres) for user, amount in enumerate((20, 40, 40, 120))]
    rows += [(user, item, 1) for user in range(4) for item in ("bread", "milk")] + [(0, "figs", 3)]
    return [dict(zip(("user", "item", "quantity"), row, strict=True)) for row in rows]


def test_a_quantity_counts_against_the_items_usual_one():
    weights = entries(read(receipts()))
    assert [weights[pair] for pair in ((1, "petrol"), (1, "bread"), (3, "petrol"), (0, "figs"))] == [
        1,
        1,
        2,
        2,
    ]
    assert entries(read(receipts(litres=1000))) == weights


def test_a_saved_model_weighs_later_quantities_in_the_same_way(tmp_path):
    broaden.fit(receipts(), "popular").save(tmp_path / "m")
    model = broaden.load(tmp_path / "m")
    later = [{"item": "petrol", "quantity": 40}, {"item": "bread", "quantity": 3}]
    for history in (later, pd.DataFrame(later)):
        assert histories_of(history, model.data).weights.tolist() == [1, 2]


def test_a_saved_model_knows_its_columns_and_reading_options(tmp_path):
    log = {"Kunde": [1, 2], "sku": ["a", "b"], "kind": [0, 1], "date": ["2024-01-01", "2024-01-03"]}
    options = {"user_column": 1, "event_column": "kind", "event_weights": {np.int64(0): 1, 1: "buy"}}
    broaden.fit(log, "popular", half_life=pd.Timedelta(days=1), **options).save(tmp_path / "m")
    model = broaden.load(tmp_path / "m")
    assert model.columns == {"user": "Kunde", "item": "sku", "event": "kind", "time": "date"}
    assert entries(read(log, **model.data.reading)) == entries(model.data)


def test_unknown_events_are_listed():
    with pytest.raises(InputError, match=r"type\(s\) 'poke' \(found: 'view', 'poke'\).*--event-weights"):
        read(one_person(event=["view", "poke"]))


@pytest.mark.parametrize("weights", [{0: 1, 1: 3}, {"0": "click", 1.0: "favourite"}, "0=view, 1=3"])
def test_weights_for_codes(weights):
    assert read(one_person(type=[0, 1]), event_weights=weights).histories.weights.tolist() == [1, 2]


@pytest.mark.parametrize(
    "options",
    [
        {"event_weights": "view"},
        {"event_weights": {"view": math.nan}},
        {"half_life": 0},
        {"like_from": "high"},
    ],
)
def test_bad_options(options):
    with pytest.raises(InputError, match=r"weight|half_life|like_from"):
        read(one_person(time=[1, 2]), **options)


@pytest.mark.parametrize("half_life", [2, "48h", "2 days", pd.Timedelta(days=2)])
def test_half_life(half_life):
    data = read(one_person(time=[0, 2 * 86400, 4 * 86400]), half_life=half_life)
    np.testing.assert_allclose(data.histories.weights, np.log2([1.25, 1.5, 2]), rtol=1e-6)
    assert histories_of([{"item": 0, "time": 1.7e9}], data).weights.tolist() == [1]


def test_half_life_needs_times():
    with pytest.raises(InputError, match="needs a time column"):
        read(one_person(time=[0, 0]), half_life=7)


def test_a_rating_model_takes_events_and_an_event_model_takes_ratings():
    later = [{"item": 0, "event": "dislike"}, {"item": 1, "rating": 5}, {"item": 2}]
    for table in (one_person(rating=[5, 1, 4]), one_person(event=["buy", "dismiss", "view"])):
        data = read(table)
        history = merged(data.histories, histories_of(later, data))
        assert np.sign(history.weights).tolist() == [-1, 1, 1]
        assert np.isnan(history.ratings[0])
        assert history.users.tolist() == [-1]


def test_forms_of_one_history(caplog):
    data = read(one_person(rating=[1, 5, 3]))
    for history in (
        {"2": 1, 1: 5},
        [(2, 1), (1, 5), ("x", 3)],
        pd.DataFrame({"item": [2, 1], "rating": [1, 5]}),
    ):
        found = histories_of(history, data)
        assert (found.items.tolist(), found.weights.tolist()) == ([1, 2], [1, -1])
    assert "1 unknown item(s) left out: 'x'" in caplog.text
    assert histories_of(np.array([2, 2, 2, 0]), data).weights.tolist() == [1, 2]
    assert histories_of([], data).sizes.tolist() == [0]


@pytest.mark.parametrize(
    "history",
    [{0: math.nan}, {0: "good"}, [{"sku": 0}], [{"item": 0, "time": "soon"}], [{"item": 0, "event": "poke"}]],
)
def test_bad_histories(history):
    with pytest.raises(InputError, match=r"history, row 1|poke"):
        histories_of(history, read(one_person(rating=[5])))


def test_held_out_data_keeps_the_scale_and_unknown_items():
    data = read(one_person(rating=[1, 10]))
    users, held = read_against({"user": ["z", "z"], "item": ["new", "1"], "rating": [9, 5]}, data)
    assert (users.values.to_pylist(), held.items.tolist(), held.n_items) == (["z"], [1, 2], 3)
    assert data.feedback.relevant(held).tolist() == [False, True]


def random_log(seed, size):
    rng = np.random.default_rng(seed)
    kinds = ["view", "view", "buy", "return", "like", "dislike", None, None]
    rows = []
    for time in range(size):
        event = kinds[rng.integers(len(kinds))]
        rating = None if event else int(rng.integers(1, 6))
        user, item = rng.integers(size // 40, size=2).tolist()
        rows.append({"user": user, "item": item, "event": event, "rating": rating, "time": time})
    return rows


def plain_weights(rows):
    sums, verdicts = {}, {}
    for row in sorted(rows, key=lambda row: row["time"]):
        pair, event = (row["user"], row["item"]), row["event"]
        sums[pair] = sums.get(pair, 0) + (EVENT_WEIGHTS[event] if event in ("view", "buy", "return") else 0)
        if event in (None, "like", "dislike"):
            verdicts[pair] = {"like": 2, "dislike": -2}.get(event) or min(1, (row["rating"] - 2.5) / 1.5)
    weights = {pair: math.copysign(math.log2(1 + abs(total)), total) for pair, total in sums.items()}
    for pair, verdict in verdicts.items():
        weights[pair] = verdict if verdict <= 0 else math.log2(2**verdict + max(sums[pair], 0))
    return weights


@pytest.mark.parametrize("size", [400, 6000])
def test_a_mixed_log_in_any_order_matches_the_plain_reference(size, monkeypatch):
    monkeypatch.setattr("broaden.data.events._BLOCK_ROWS", 500)
    rows = random_log(1, size)
    data = read([rows[row] for row in np.random.default_rng(0).permutation(size)])
    assert entries(data) == pytest.approx(plain_weights(rows), abs=1e-5)
    assert data.histories.preferences().to_scipy().has_canonical_format


@pytest.mark.parametrize(
    "kept", [{None}, {"view", "buy", "return"}, {None, "view", "like", "dislike", "return"}]
)
@pytest.mark.parametrize("earlier", [999, 0, -999])
def test_merging_equals_reading_together(kept, earlier):
    later = [row | {"user": 0} for row in random_log(2, 240)[:12]]
    fitted = [
        row | {"user": 0, "time": row["time"] - earlier} for row in random_log(3, 240) if row["event"] in kept
    ]
    data, together = read(fitted), read(fitted + later)
    history = merged(data.histories, histories_of(later, data))
    for field in ("items", "weights", "ratings", "times"):
        np.testing.assert_allclose(getattr(history, field), getattr(together.histories, field), atol=1e-4)
