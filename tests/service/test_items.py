"""Items that are put meet the rules at once and are scored soon, on every worker, and reach the next fit."""

import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support.serving import ask, in_process, listed, ok, post, refusal, until
from support.timed import DAY, START, news

import broaden
from broaden import reach, variety
from broaden.modelfile.schema import check
from broaden.pipeline.live_catalogue import LiveCatalogue

RELEASED = Path(__file__).parents[1] / "released" / "format-1"
TWIN = {"item": "twin", "title": "Drama story 12", "genres": "Drama", "brand": "brand4", "price": 99}


def put(client, *items):
    """Put the items, and do the background's work now."""
    reply = ok(client.put("/v1/items", json=list(items)))
    client.service.rebuild()
    return reply


def similar(client, item, **query):
    return [row["item"] for row in ok(client.get("/v1/similar", params={"item": item} | query))["items"]]


def reranked(client, ids, **more):
    candidates = [{"item": item, "score": -place} for place, item in enumerate(ids)]
    return [
        row["item"] for row in ok(client.post("/v1/rerank", json={"candidates": candidates} | more))["items"]
    ]


def saved(model, folder):
    model.save(folder / "model.broaden")
    return folder / "model.broaden"


def every_kind_of_list(client, item):
    check(
        fitted := client.service.deployments[0].fitted, len(fitted.data.users), len(fitted.data.items)
    )  # every array has grown with the catalogue
    for dials in [{"method": name} for name in variety.METHODS] + [
        {"reach_method": m} for m in reach.METHODS
    ]:
        asked = dials | {"variety": 0.5, "reach": 0.5, "explain": True, "n": 5}
        assert len(listed(client, history=[item], **asked)) == len(similar(client, item, **asked)) == 5


def test_a_new_item_is_listed_through_its_content(client):
    assert put(client, TWIN) == {"added": 1, "changed": 0, "new_columns": [], "taken_as": {}}
    rows = ask(client, history=["i12"], explain=True)["items"]
    twin = next(row for row in rows if row["item"] == "twin")
    assert (twin["title"], twin["groups"], twin["because"][0]["item"]) == (TWIN["title"], ["Drama"], "i12")
    assert "twin" not in listed(client, history=["i10", "i15"])
    assert "i12" in similar(client, "twin", n=3) and "twin" in similar(client, "i12", n=10)
    assert post(client, {"user": "fan", "item": "twin"})["unknown_items"] == []
    rows = ask(client, "fan", n=10)["items"]
    assert not any(row["fallback"] for row in rows) and "i12" in [row["item"] for row in rows]
    assert sum(row["title"].startswith("Drama") for row in rows) >= 8
    assert ok(client.get("/v1/search?q=drama story 12&n=2"))["items"][1]["item"] == "twin"
    assert ok(client.get("/v1/model"))["items"] == 211
    every_kind_of_list(client, "twin")


def test_a_click_on_a_new_item_leads_to_those_most_like_it(client):
    put(client, {"item": "plain", "title": "Drama story", "genres": "Drama|Classic"})
    closest = {f"i{item}" for item in range(7, 200, 35)}  # the other classic dramas
    assert set(listed(client, history=["plain"], n=2)) <= closest


def test_changes_shape_every_rule_and_keep_the_other_fields(client):
    top = listed(client, "u1")
    put(client, TWIN, {"item": top[0], "price": 0.5, "seller": "local"})
    reply = put(client, {"item": "twin", "seller": "local"}, {"item": top[1], "categories": ["A, B", "New"]})
    assert reply == {"added": 0, "changed": 2, "new_columns": [], "taken_as": {"categories": "genres"}}
    assert listed(client, "u1", where="price<1") == top[:1]
    assert listed(client, "u1", where=["price>50", "genres=Drama"]) == ["twin"]
    assert listed(client, "u1", where="genres=A, B") == top[1:2]
    assert "twin" in listed(client, "u1", floors="seller=local=2", n=5)
    assert "twin" in listed(client, "u1", shares="price>50=0.2", n=5)
    assert listed(client, "u1", boost="genres=New=9")[0] == top[1]
    assert reranked(client, ["twin", "i12", "i1"], cap=["brand=1"]) == ["twin", "i1"]
    assert len(listed(client, "u1", reach=0.5, reach_by="brand")) == 20
    put(client, {"item": top[0], "price": None})
    assert listed(client, "u1", where="price<1") == []


def test_an_order_by_a_column_follows_its_changes(client):
    by_price = {"reach": 1, "reach_method": "popularity", "key": "price", "n": 5}
    cheapest = listed(client, "u1", **by_price)
    put(client, *({"item": item, "price": 999} for item in cheapest))
    assert not set(cheapest) & set(listed(client, "u1", **by_price))


def test_it_is_on_offer_unless_it_says_otherwise(client):
    for change, shown in (
        (TWIN, True),
        ({"available": False}, False),
        ({"price": 3}, False),
        ({"available": True}, True),
        ({"stock": 0}, False),
    ):
        put(client, change | {"item": "twin"})
        assert ("twin" in listed(client, history=["i12"])) == shown
    ok(client.post("/v1/availability", json={"available": ["twin"], "unavailable": ["later"]}))
    put(client, TWIN | {"item": "later"})
    assert {"twin", "later"} & set(listed(client, history=["i12"])) == {"twin"}


def test_other_lists_do_not_move(client, planted_items):
    def lists():
        asked = [(f"u{user}", dial) for user in range(8) for dial in (0, 0.5)]
        return [listed(client, user, variety=dial, reach=dial) for user, dial in asked], similar(client, "i3")

    before = lists()
    put(client, *planted_items.to_pylist())
    put(client, {"item": "odd", "title": "Unheard of", "genres": "Polka"}, {"item": "i205", "price": 1})
    assert lists() == before


def test_workers_and_restarts_agree_however_the_changes_were_batched(model_file, events, tmp_path):
    def lists(client):
        asked = [listed(client, history=[item], variety=0.4, reach=0.3) for item in ("i12", "twin", "b")]
        return asked, similar(client, "b"), listed(client, "u2", cap="genres=3")

    path = shutil.copy(model_file, tmp_path / "served.broaden")
    with in_process(path, events) as one, in_process(path, events) as other:
        put(one, TWIN)
        put(other, {"item": "b", "title": "Quiet Comedy story 6", "genres": "Comedy|Quiet"})
        put(one, {"item": "i7", "title": "Quiet story"}, {"item": "i203", "title": "Comedy story 6"})
        other.service.rebuild()
        expected = lists(one)
        assert lists(other) == expected
        shutil.copy(model_file, path)
        ok(one.post("/v1/model/reload"))
        assert lists(one) == expected
    with in_process(path, events) as again:
        assert lists(again) == expected


def test_dropping_the_changes_brings_the_table_back(model_file, events):
    with in_process(model_file, events) as one, in_process(model_file, events) as other:
        put(one, TWIN, TWIN | {"item": "a/b", "available": False}, {"item": "i1", "price": 99})
        assert set(listed(other, where="price>50")) == {"twin", "i1"}
        assert ok(one.delete("/v1/items/twin/changes")) == {"dropped": True, "in_model": False}
        assert listed(other, where="price>50") == ["i1"]
        assert all(ok(one.delete(f"/v1/items/{item}/changes"))["dropped"] for item in ("i1", "a/b"))
        assert listed(other, where="price>50") == [] and ok(other.get("/v1/model"))["items"] == 210


def test_they_reach_the_next_fit_and_win_over_the_table(client, events, planted, planted_items, tmp_path):
    put(client, TWIN | {"vector": [1, 2]}, {"item": "i1", "price": 77, "title": "=SUM(A1) <b>'; --"})
    post(client, {"user": "fan", "item": "twin"}, {"user": "fan", "item": "i1"})
    refitted = broaden.fit(planted.drop_columns("time"), items=planted_items, events=events)
    assert refitted._fitted.calibration.similarity.source == "both"  # one vector says little of the rest
    for model in refitted, broaden.fit(events):
        dear = broaden.load(saved(model, tmp_path)).recommend("nobody", where="price>50", titles=True)
        assert sorted(dear["title"].to_pylist()) == ["=SUM(A1) <b>'; --", TWIN["title"]]
    with in_process(saved(refitted, tmp_path), events) as swapped:
        assert listed(swapped, "u1", variety=0.4) == refitted.recommend("u1", variety=0.4)["item"].to_pylist()


def test_bad_input_gets_one_line_and_stores_nothing(client):
    put(client, {"item": "i0", "vector": [1, 0], "organic": True})
    before = client.service.store.state(None)
    for bad, said in (
        ({"price": "cheap"}, "'price' holds a number, not 'cheap'"),
        ({"price": True}, "holds a number"),
        ({"price": 10**30}, "finite number"),
        ({"organic": 7}, "true or false"),
        ({"available": "perhaps"}, "true or false"),
        ({"prcie": 3}, "did you mean 'price'"),
        ({"embedding": [1, 2]}, "did you mean 'vector'"),
        ({"vector": [1, 2, 3]}, "3 numbers, and the others 2"),
        ({"vector": ["a", 2]}, "vector"),
        ({"title": "x" * 10_001}, "longer than"),
        ({"title": "a\0"}, "not text"),
        ({"title": ["a"]}, "list"),
        ({"size": {"eu": 40}}, "must be text"),
        ({"": 1}, "name"),
        ({"a=b": 1}, "sign"),
        ({"genres": "A", "categories": "B"}, "the column 'genres'"),
        ({"item": "twin"}, "twice"),
        ({"item": None}, "item"),
        ({f"field{k}": 1 for k in range(101)}, "100 columns"),
    ):
        reply = client.put("/v1/items", json=[TWIN, {"item": "bad"} | bad])
        assert reply.status_code == 422 and said in reply.json()["detail"], (bad, reply.text)
    assert client.put("/v1/items", json=[{"item": k} for k in range(1001)]).status_code == 422
    assert client.service.store.state(None) == before and ok(client.get("/v1/model"))["items"] == 210


def test_the_key_guards_it(model_file, tmp_path):
    with in_process(model_file, tmp_path / "events.db", api_key="a-long-enough-secret") as client:
        assert client.put("/v1/items", json=[TWIN]).status_code == 401
        assert client.delete("/v1/items/i1/changes").status_code == 401


@pytest.mark.parametrize(
    ("predictor", "similarity"),
    [(None, None), ("neighbours", "cosine"), ("als", "content"), ("svd", "behaviour"), ("item-knn", "text")],
)
def test_with_any_predictor_and_similarity(planted, planted_items, tmp_path, predictor, similarity):
    model = broaden.fit(planted, predictor, items=planted_items, similarity=similarity)
    with in_process(saved(model, tmp_path), tmp_path / "events.db") as client:
        put(client, TWIN)
        assert "twin" in listed(client, history=["i12"], n=50) and "twin" in similar(client, "i12")
        assert "i12" in similar(client, "twin")
        every_kind_of_list(client, "twin")


def test_pairs_that_outgrow_their_table(planted, planted_items, tmp_path, monkeypatch):
    monkeypatch.setattr("broaden.pipeline.live_catalogue.TABLE_LIMIT", 211)
    model = broaden.fit(planted, "ease", items=planted_items, similarity="cosine")
    monkeypatch.setattr("broaden.similarity.space.TABLE_LIMIT", 211)
    with in_process(saved(model, tmp_path), tmp_path / "events.db") as client:
        before = similar(client, "i10", n=5)
        put(client, TWIN)
        ok(client.put("/v1/items", json=[{"item": "bare"}]))
        assert "twin" in similar(client, "i12") and "i12" in similar(client, "twin")
        assert similar(client, "i10", n=5) == before


def test_a_model_with_no_item_table(planted, tmp_path):
    with in_process(saved(broaden.fit(planted, "ease"), tmp_path), tmp_path / "events.db") as client:
        assert put(client, TWIN)["new_columns"] == ["title", "price", "genres", "brand"]
        assert listed(client, "u1", where="genres=Drama") == ["twin"]
        put(client, TWIN | {"item": "i12"})
        assert "twin" in listed(client, history=["i12"]) and similar(client, "twin")[0] == "i12"
        every_kind_of_list(client, "twin")


def test_vectors_alone(planted, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(200, 16))
    table = pa.table({"item": [f"i{k}" for k in range(200)], "vector": vectors.tolist()})
    with in_process(saved(broaden.fit(planted, "ease", items=table), tmp_path), tmp_path / "e.db") as client:
        put(
            client,
            {"item": "twin", "vector": vectors[12].tolist()},
            {"item": "i3", "vector": vectors[4].tolist()},
        )
        assert [similar(client, item)[0] for item in ("twin", "i12", "i4")] == ["i12", "twin", "i3"]
        assert "twin" in listed(client, history=["i12"])


def test_variants(planted, planted_items, events, tmp_path):
    table = planted_items.append_column("handle", pa.array([f"p{k % 105}" for k in range(210)]))
    model = broaden.fit(planted.drop_columns("time"), items=table, variants="handle")
    with in_process(saved(model, tmp_path), events) as client:
        sizes = [TWIN | {"item": f"twin-{size}", "handle": "twin", "size": size} for size in "SM"]
        put(client, *sizes, {"item": "extra", "handle": "p3", "price": 0.1}, {"item": "i110", "price": 0.2})
        assert set(listed(client, where="price<1")) == {"extra", "i110"}
        assert "extra" not in listed(client, history=["i3"], where="price<1")
        assert listed(client, where="price>50") == ["twin-S"] and listed(client, where="size=M") == ["twin-M"]
        put(client, {"item": "twin-S", "available": False})
        assert listed(client, where="price>50") == ["twin-M"] and "twin-M" in similar(client, "i12")
        assert client.put("/v1/items", json=[{"item": "i3", "handle": "p4"}]).status_code == 422
    refitted = broaden.fit(planted, "ease", items=table, variants="handle", events=events)
    assert len(broaden.load(saved(refitted, tmp_path)).data.items) == 106


def test_items_that_events_brought_keep_their_trend(tmp_path):
    with in_process(saved(broaden.fit(news()), tmp_path), tmp_path / "events.db") as client:
        for item, readers in (9001, 60), (9002, 40):
            post(
                client,
                *({"user": f"r{k}", "item": item, "time": START + 4 * DAY + k} for k in range(readers)),
            )
        client.service.follow_trend()
        before = listed(client, 7), listed(client, "stranger")
        put(client, {"item": 9003}, {"item": 9002, "section": "sport"})
        assert (listed(client, 7), listed(client, "stranger")) == before and before[1][:2] == [9001, 9002]
        assert listed(client, 7, where="section=sport") == [9002]
        assert not {9001, 9002} & set(listed(client, "r0", variety=0.5, reach=0.5, explain=True))


@pytest.mark.parametrize("known", [True, False])
def test_a_reranker(model, planted, planted_items, tmp_path, known):
    history = {"history": planted, "items": planted_items} if known else {}
    reranker = broaden.fit_reranker(model.recommend(n=30).select(["user", "item", "score"]), **history)
    with in_process(saved(reranker, tmp_path), tmp_path / "events.db") as client:
        copies = [TWIN | {"item": f"copy{k}"} for k in range(6)]
        put(client, *copies, {"item": "other", "title": "Horror story 3", "genres": "Horror"})
        ids = [*(one["item"] for one in copies), "other"]
        assert "other" in reranked(client, ids, n=3, variety=1, reach=0.2)
        assert reranked(client, ids, cap=["genres=1"]) == ["copy0", "other"]


@pytest.mark.parametrize("name", ["ease", "content-fill", "totals", "tuned", "vectors", "reranker"])
def test_files_of_the_first_release(tmp_path, name):
    with in_process(RELEASED / f"{name}.broaden", tmp_path / "events.db") as client:
        data = client.service.deployments[0].data
        best = data.items.plain([data.total("likers").argmax()])[0]
        put(client, *({"item": item, "title": "Singular zebra", "shelf": 4} for item in (best, "twin")))
        assert reranked(client, ["x", "twin"], where=["shelf=4"], variety=0.5, reach=0.5) == ["twin"]
        if name != "reranker":
            assert "twin" in listed(client, history=[best], n=30) and "twin" in similar(client, best, n=30)
            every_kind_of_list(client, "twin")


def test_lists_go_on_while_a_put_is_taken_up(client, monkeypatch):
    before, changed = listed(client, "u1"), LiveCatalogue.changed
    has_begun, may_finish = threading.Event(), threading.Event()

    def slowly(*arguments):
        has_begun.set()
        assert may_finish.wait(20)
        return changed(*arguments)

    monkeypatch.setattr(LiveCatalogue, "changed", slowly)
    with ThreadPoolExecutor() as pool:
        putting = pool.submit(put, client, {"item": before[0], "available": False})
        assert has_begun.wait(20)
        assert listed(client, "u1") == before
        may_finish.set()
        putting.result()
    assert before[0] not in listed(client, "u1")


def test_a_big_batch_floods_no_list(model_file, tmp_path):
    with in_process(model_file, tmp_path / "events.db") as client:
        put(client, *(TWIN | {"item": f"twin{k}"} for k in range(100)))
        assert 1 <= sum(item.startswith("twin") for item in listed(client, history=["i12"])) <= 4
        assert not any(row["fallback"] for row in ask(client, history=["i12"], where="price>50")["items"])


@pytest.mark.parametrize("described", [True, False])
def test_random_changes_are_taken_or_refused_and_survive_a_restart(
    planted, planted_items, tmp_path, described
):
    def state(client):
        data = client.service.deployments[0].data
        rows = zip(data.items.plain(np.arange(len(data.items))), data.catalogue.text(), strict=True)
        return {item: sorted(text.replace("|", " ").split()) for item, text in rows}, similar(
            client, "i1", n=3
        )

    choices = {
        "title": ["", None, "Drama story", "…", 1984],
        "categories": [[], None, "", "A;B", ["Drama", 3], "Home > Kitchen"],
        "price": [None, 0, 2.5, "£3.50", 1e18],
        "size": ["M", "L", 40],
        "tags": [["a", "b"], "c", None],
        "available": [True, False, 1],
        "vector": [None, [0, 0], [1e18, 1], [1e-40, 0]],
    }
    path = saved(broaden.fit(planted, "ease", items=planted_items if described else None), tmp_path)
    rng = random.Random(int(described))
    with in_process(path, tmp_path / "events.db") as client:
        put(client, {"item": "late"}, {"item": "first", "size": "S"})
        for _ in range(40):
            batch = [
                {"item": item} | {name: rng.choice(choices[name]) for name in rng.sample(list(choices), 2)}
                for item in rng.sample(["i1", "i2", "i205", "late", "007", 7], 2)
            ]
            put(client, *batch)
            assert len(listed(client, history=["late", "i2"], variety=0.4, reach=0.4, explain=True)) == 20
        expected = state(client)
    with in_process(path, tmp_path / "events.db") as again:
        ok(again.get("/v1/model"))  # waits for the warm-up
        assert state(again) == expected


def test_a_worker_that_took_a_column_for_numbers_loses_no_text(model_file, tmp_path):
    with in_process(model_file, tmp_path / "events.db") as one:
        for size in "M", 40:
            put(one, {"item": "i1", "size": size})
        with in_process(model_file, tmp_path / "events.db") as later:
            assert listed(later, where="size=40") == ["i1"]
            put(one, {"item": "i2", "size": "L"})
            assert listed(later, where="size=L") == ["i2"]


def test_a_share_follows_the_stock_and_the_items(client):
    asked, brand = {"shares": "brand=brand1=0.3", "n": 5}, [f"i{item}" for item in range(1, 210, 8)]
    assert "notes" not in ask(client, "u1", **asked)
    put(client, *({"item": item, "available": False} for item in brand))
    assert "comes to about 0.0%" in ask(client, "u1", **asked)["notes"][0]
    put(client, *({"item": f"i{item}", "brand": "brand1"} for item in range(2, 210, 8)))
    assert "notes" not in ask(client, "u1", **asked)


def test_rules_and_search_do_not_wait_for_the_rebuild_which_takes_many_puts(client, monkeypatch):
    before, latest_build, may_build = listed(client, "u1"), LiveCatalogue.latest_build, threading.Event()

    def held(catalogue):
        assert may_build.wait(60)
        return latest_build(catalogue)

    monkeypatch.setattr(LiveCatalogue, "latest_build", held)
    for item in "twin", "triplet":
        ok(client.put("/v1/items", json=[TWIN | {"item": item, "title": f"Drama story 12 {item}"}]))
    rows = ask(client, history=["i12"], where="price>50")["items"]
    assert [(row["item"], row["fallback"]) for row in rows] == [("twin", True), ("triplet", True)]
    assert ok(client.get("/v1/search?q=triplet"))["items"][0]["item"] == "triplet"
    assert listed(client, "u1") == before
    check(fitted := client.service.deployments[0].fitted, len(fitted.data.users), len(fitted.data.items))
    may_build.set()
    until(lambda: {"twin", "triplet"} <= set(listed(client, history=["i12"])))


def test_only_a_change_of_content_rebuilds(client):
    put(client, TWIN)
    build = client.service.deployments[0].catalogue.build
    put(client, TWIN | {"price": 5}, {"item": "i1", "available": False})
    assert client.service.deployments[0].catalogue.build is build
    put(client, {"item": "i1", "title": "Another story"})
    assert client.service.deployments[0].catalogue.build is not build


def test_a_worker_is_ready_once_the_stored_items_are_scored(model_file, events):
    with in_process(model_file, events) as first:
        ok(first.put("/v1/items", json=[TWIN]))
    with in_process(model_file, events) as again:
        until(lambda: again.get("/readyz").status_code == 200)
        assert "twin" in listed(again, history=["i12"])


def test_a_thousand_single_puts(model_file):
    catalogue = LiveCatalogue.of(broaden.load(model_file)._fitted)
    for item in range(1100):
        catalogue = catalogue.changed({f"new{item}": {}}, pytest.fail)
    assert catalogue.fitted.data.items.positions(["i0", "new1099"]).min() >= 0


def test_availability_by_store_is_refused(client):
    best = listed(client, "u1")[0]
    assert "`where`" in refusal(client.post("/v1/availability", json={"unavailable": [best], "store": 330}))
    assert listed(client, "u1")[0] == best
    put(client, {"item": best, "stores": [330, 331]}, {"item": "i3", "stores": [331]})
    assert listed(client, "u1", where="stores=330") == [best]


def test_availability_as_feeds_spell_it(client):
    best = listed(client, "u1")[0]
    for said, shown in (
        ("https://schema.org/OutOfStock", False),
        ("http://schema.org/LimitedAvailability", True),
        ("out_of_stock", False),
        ("InStock", True),
    ):
        put(client, {"item": best, "availability": said})
        assert (best in listed(client, "u1")) == shown
    assert "'ask us'" in refusal(client.put("/v1/items", json=[{"item": best, "availability": "ask us"}]))


@pytest.mark.parametrize("variants", [None, "handle"])
def test_dropped_changes_bring_the_table_back_after_a_refit(planted, planted_items, tmp_path, variants):
    table = planted_items.append_column("handle", pa.array([f"p{k % 105}" for k in range(210)]))
    events, log, row = tmp_path / "events.db", planted.drop_columns("time"), table.to_pylist()[1]
    with in_process(saved(broaden.fit(log, items=table, variants=variants), tmp_path), events) as client:
        put(client, {"item": "i1", "price": 999, "seller": "local", "categories": ["Polka"]})
    refitted = broaden.fit(log, items=table, variants=variants, events=events)
    own = {"where": [f"price={row['price']}", f"genres={row['genres']}"], "allow": "i1"}
    with in_process(saved(refitted, tmp_path), events) as client:
        assert listed(client, where="price=999") == ["i1"] and listed(client, **own) == []
        assert ok(client.delete("/v1/items/i1/changes")) == {"dropped": True, "in_model": True}
        assert listed(client, **own) == ["i1"] and listed(client, where="seller=local") == []
    with in_process(tmp_path / "model.broaden", events) as again:
        assert listed(again, **own) == ["i1"]


def test_workers_that_see_or_miss_a_drop_agree(model_file, events):
    sale = [{"item": item, "price": 99} for item in "abc"]
    with in_process(model_file, events) as one:
        put(one, sale[0] | {"seller": "local"}, *sale[1:])
        unaware = one.service.deployments[0]
        ok(one.delete("/v1/items/a/changes"))
        put(one, sale[0])
        assert listed(one, where="price>50") == list("abc")
        one.service.deployments[0] = unaware
        assert listed(one, where="price>50") == list("abc")
        assert "no column 'seller'" in refusal(one.get("/v1/recommendations?where=seller=local"))


def test_nearly_tied_items_keep_their_order_after_a_restart(tmp_path):
    path, items = saved(broaden.fit(news()), tmp_path), range(9000, 9030)
    with in_process(path, tmp_path / "events.db") as client:
        put(client, *({"item": item, "section": "sport"} for item in items))
        for step, (reader, item) in enumerate((reader, item) for reader in "abc" for item in items):
            post(client, {"user": reader, "item": item, "time": START + 4 * DAY + step / 1e5})
            client.service.follow_trend()
        expected = listed(client, "stranger", where="section=sport", n=30)
    with in_process(path, tmp_path / "events.db") as again:
        assert listed(again, "stranger", where="section=sport", n=30) == expected
