"""HTTP gives the library's lists."""

import asyncio
from dataclasses import replace

import httpx
import numpy as np
import pyarrow as pa
import pytest
from support.serving import ask, in_process, listed, ok, post, refusal

import broaden
from broaden import metrics
from broaden.data.totals import Totals
from broaden.pipeline.results import result_rows
from broaden.variety import METHODS

BOTH = {"variety": 0.6, "reach": 0.4}
CASES = [
    {},
    *(BOTH | {"method": method} for method in METHODS),
    BOTH | {"reach_method": "popularity"},
    BOTH | {"n": 7, "page": 3},
    BOTH | {"n": 150},
    BOTH | {"pin": ["i201", "i3"], "exclude": ["i1", "i6"], "where": ["price<15", "genres!=Horror"]},
    {"allow": ["i5", "i205", "nothing"], "fallback": False},
    {"cluster_cap": 2, "repeats": True},
    {"min_score": 0.05, "pool": 30, "weight": 2.0},
]
CANDIDATES = [{"item": f"i{k}", "score": 100 - k + 3.0 * (k % 5 == 0)} for k in range(80)]


def same(rows, table, *more):
    names = ["item", "rank", "score", *more]
    assert [{name: row[name] for name in names} for row in rows] == table.select(names).to_pylist()


def table_of(candidates, user):
    return pa.Table.from_pylist([{"user": user} | row for row in candidates])


@pytest.mark.parametrize("settings", CASES, ids=str)
def test_each_setting(shared, model, settings):
    for user in ("u1", "u42", "stranger"):
        same(ask(shared, user, **settings)["items"], model.recommend(user, **settings), "fallback")


async def together(client, queries):
    transport = httpx.ASGITransport(client.app)
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as many:
        return await asyncio.gather(*(many.get("/v1/recommendations", params=one) for one in queries))


def test_requests_that_arrive_together_share_one_run(shared, monkeypatch):
    ask(shared, log=False)  # waits for the warming
    sizes = []

    def counted(source, requests, plan):
        sizes.append(len(requests))
        return result_rows(source, requests, plan)

    monkeypatch.setattr("broaden.service.lists.result_rows", counted)
    shared.portal.call(together, shared, [BOTH | {"user": f"u{k}", "log": False} for k in range(1, 17)])
    assert sizes == [16]


@pytest.mark.parametrize("predictor", [None, "svd", "item-knn", "als"])
def test_requests_that_arrive_together_get_their_own_lists(planted, planted_items, tmp_path, predictor):
    broaden.fit(planted, predictor, items=planted_items).save(tmp_path / "model")
    queries = [
        BOTH | {"user": user, "log": False} | more
        for user in ("u1", "u2", "u3", "visitor", "stranger")
        for more in ({}, {"explain": True}, {"history": "i9"}, {"method": "calibrated"}, {"method": "x"})
    ] * 2
    queries.insert(3, {"user": "u1", "cap": "brand"})

    with in_process(tmp_path / "model", tmp_path / "events.db") as client:
        post(
            client,
            {"user": "u2", "item": "i1", "event": "buy"},
            {"user": "visitor", "item": "i4", "rating": 5},
        )
        alone = [client.get("/v1/recommendations", params=one).json() for one in queries]
        assert [response.json() for response in client.portal.call(together, client, queries)] == alone
    assert sum("detail" in reply for reply in alone) == 11


def test_ids_between_commas(shared):
    first = listed(shared, "u1")
    assert listed(shared, "u1", exclude=",".join(first[:3]), n=17) == first[3:]


def test_caps(shared, model):
    same(ask(shared, "u1", cap="brand=1", **BOTH)["items"], model.recommend("u1", caps={"brand": 1}, **BOTH))


def test_a_history_in_the_request(shared, model):
    history = ["i2", "i7", "unknown"]
    same(ask(shared, history=history, **BOTH)["items"], model.recommend(history=history, **BOTH))
    same(ask(shared, "u1", history=history)["items"], model.recommend("u1", history=history))
    assert all(row["fallback"] for row in ask(shared)["items"])


def test_explanations_and_measures(shared, model):
    reply, table = ask(shared, "u3", explain=True, **BOTH), model.recommend("u3", explain=True, **BOTH)
    same(reply["items"], table, "source")
    assert [[one["item"] for one in row["because"]] for row in reply["items"]] == table["because"].to_pylist()
    assert all(row["title"].split()[0] in row["groups"] for row in reply["items"])
    codes, histories = model.data.items.encode(table["item"])[None], model.data.histories
    bits = metrics.self_information(*metrics.audience(histories))
    assert reply["measures"]["novelty"] == pytest.approx(bits[codes].mean())
    audited = broaden.audit(table, model.data)
    for name in ("seen_sameness", "sameness", "near_duplicates", "barely_known", "judged_by"):
        assert reply["measures"][name] == pytest.approx(audited[name], abs=1e-5)
    assert reply["measures"]["diversity"] > ask(shared, "u3", explain=True)["measures"]["diversity"]


def test_repeats_and_a_slider_drag_change_nothing(shared, model):
    for step in range(60):
        listed(shared, "u9", variety=step / 60, reach=0.5)
    same(ask(shared, "u9", **BOTH)["items"], model.recommend("u9", **BOTH))


def test_similar(shared, model):
    same(ok(shared.get("/v1/similar", params=BOTH | {"item": "i4"}))["items"], model.similar("i4", **BOTH))
    assert "no item 'x'" in refusal(shared.get("/v1/similar?item=x"), 404)


@pytest.mark.parametrize("settings", [{}, BOTH, {"variety": 0.5, "method": "calibrated", "pin": ["other"]}])
def test_rerank_with_a_model(shared, model, settings):
    candidates = [*CANDIDATES, {"item": "new", "score": 99.5}]
    reply = ok(shared.post("/v1/rerank", json={"user": "u1", "candidates": candidates} | settings))
    same(reply["items"], model.rerank(table_of(candidates, "u1"), **settings))


@pytest.mark.parametrize("method", [None, "mmr"])
def test_rerank_takes_vectors_for_items_that_nothing_knows(shared, method):
    rng = np.random.default_rng(0)
    scores, vectors = rng.random(100), rng.normal(size=(100, 768))  # more than another route's body may hold
    vectors[7] = 0
    found = [{"item": f"doc{k}", "score": scores[k], "vector": vectors[k].tolist()} for k in range(100)]
    del found[7]["vector"]
    asked = {"candidates": found, "n": 10, "variety": 0.5, "method": method}
    reply = ok(shared.post("/v1/rerank", json=asked))
    expected = broaden.diversify(scores, vectors, 10, method, 0.5)
    assert [row["item"] for row in reply["items"]] == [f"doc{k}" for k in expected]
    assert reply["dials"]["method"] == (method or "cover")
    found[3]["vector"] = [1, 2]
    assert "candidates.3.vector: 2 numbers" in refusal(shared.post("/v1/rerank", json=asked))
    large = {"content": b" " * (2**23 + 1), "headers": {"content-type": "application/json"}}
    assert "8,388,608" in refusal(shared.post("/v1/rerank", **large), 413)


def test_rerank_edges(shared):
    assert ok(shared.post("/v1/rerank", json={"candidates": []} | BOTH))["items"] == []
    not_a_number = b'{"candidates": [{"item": 1, "score": NaN}]}'
    response = shared.post("/v1/rerank", content=not_a_number, headers={"content-type": "application/json"})
    assert "candidates.0.score" in refusal(response)
    twice = {"candidates": [*CANDIDATES[:3], CANDIDATES[1]]}
    assert "candidates.3: item 'i1'" in refusal(shared.post("/v1/rerank", json=twice))


@pytest.mark.parametrize("beside", [False, True])
def test_a_reranker_file(model, model_file, planted, tmp_path, beside):
    reranker, path = broaden.fit_reranker(model.recommend(n=60), planted), tmp_path / "reranker.broaden"
    reranker.save(path)
    files = {"model": model_file, "reranker": str(path)} if beside else {"model": path}
    with in_process(events=tmp_path / "events.db", **files) as client:
        body = {"user": "u1", "candidates": CANDIDATES} | BOTH
        rows = ok(client.post("/v1/rerank", json=body))["items"]
        same(rows, reranker.rerank(table_of(CANDIDATES, "u1"), **BOTH))
        post(client, {"user": "u1", "item": rows[0]["item"]})
        ok(client.post("/v1/availability", json={"unavailable": [rows[1]["item"], "new"]}))
        body["candidates"] = [*CANDIDATES, {"item": "new", "score": 500}]
        after = {row["item"] for row in ok(client.post("/v1/rerank", json=body))["items"]}
        assert len(after) == 20 and not after & {rows[0]["item"], rows[1]["item"], "new"}
        assert client.get("/v1/recommendations?user=u1").status_code == (200 if beside else 422)


def test_integer_ids_and_no_item_table(tmp_path):
    model = broaden.fit([{"user": u, "item": (u * k) % 40} for u in range(50) for k in range(1, 6)])
    model.save(tmp_path / "model")
    with in_process(tmp_path / "model", tmp_path / "events.db") as client:
        first = listed(client, 7)
        assert first == model.recommend(7)["item"].to_pylist()
        post(client, {"user": 7.0, "item": str(first[0])})
        assert first[0] not in listed(client, "7")
        assert ask(client, 7, explain=True)["items"][0]["groups"][0].startswith("Cluster")
        assert ok(client.get("/v1/search?q=3"))["items"][0] == {"item": 3}


def test_search(tmp_path):
    titles = [
        "Lone Star",
        "Amélie",
        "Mustard",
        "Star Wars",
        "Schindler's List",
        "千と千尋の神隠し",
        "C++ (a.b)",
    ]
    items = [{"item": f"i{k}", "title": title} for k, title in enumerate(titles)]
    rows = [{"user": user, "item": f"i{k}"} for k in range(7) for user in range(9 - k)]
    broaden.fit(rows, items=items).save(tmp_path / "model")
    with in_process(tmp_path / "model", tmp_path / "events.db") as client:
        for query, expected in {
            "STA": ["Star Wars", "Lone Star", "Mustard"],
            "wars, st": ["Star Wars"],
            "amel": ["Amélie"],
            "schindlers": ["Schindler's List"],
            "千尋": [titles[5]],
            "c++ (a": [titles[6]],
            "i2": ["Mustard"],
            ".*": [],
            "zz": [],
            "": titles,
        }.items():
            assert [
                row["title"] for row in ok(client.get("/v1/search", params={"q": query}))["items"]
            ] == expected
        post(client, {"user": "new", "item": "i3", "event": "like"})
        post(client, {"user": "new", "item": "i0", "event": "dismiss"})
        found = ok(client.get("/v1/search?q=sta&user=new"))["items"]
        assert [row.get("liked") for row in found] == [True, None, None]


def test_search_finds_what_people_type(tmp_path):
    films = {
        2001: "Lethal Weapon 2 (1989)",
        2: "There's Something About Mary (1998)",
        3: "That Thing You Do! (1996)",
        4: "Aliens (1986)",
        5: "Godfather, The (1972)",
        6: "Thomas Hardy (2001)",
        7: "Thing From Another World, The (1951)",
        8: "2001: A Space Odyssey (1968)",
        9: "Thing, The (1982)",
        10: "L.A. Confidential (1997)",
        11: "M*A*S*H (1970)",
        12: "Thelma & Louise (1991)",
        13: "Alien (1979)",
        14: "Godfather: Part II, The (1974)",
        15: "Life Is Beautiful (Vita è bella, La) (1997)",
        16: "Spiderman",
        17: "Kill Bill: Vol. 1 (2003)",
        18: "Kill Bill: Vol. 2 (2004)",
        19: "Star Wars: Episode IV - A New Hope (1977)",
        20: "Star Wars: Episode I - The Phantom Menace (1999)",
        21: "I, Robot (2004)",
        22: "One Fine Day (1996)",
    }
    items = [{"item": item, "title": title} for item, title in films.items()]
    rows = [{"user": user, "item": item} for k, item in enumerate(films) for user in range(30 - k)]
    broaden.fit(rows, "popular", items=items).save(tmp_path / "model")
    with in_process(tmp_path / "model", tmp_path / "events.db") as client:
        for query, expected in {
            "2001": [8, 2001, 6],
            "The Thing": [9, 7],
            "thing, the": [9],
            "LA Confidential": [10],
            "MASH": [11],
            "Thelma and Louise": [12],
            "thelma louise": [12],
            "alien": [13, 4],
            "the godfather 2": [14],
            "lethal weapon II": [2001],
            "la vita e bella": [15],
            "spider-man": [16],
            "godfahter": [5, 14],
            "13": [13],
            "kill bill 2": [18],
            "star wars episode 1": [20],
            "star wars one": [20],
            "one": [22],
        }.items():
            found = [row["item"] for row in ok(client.get("/v1/search", params={"q": query}))["items"]]
            assert found[: len(expected)] == expected, query


def test_a_merchants_rules_come_in_a_query_or_a_body(shared, model):
    rules = {"boost": {"price>15": 0.5}, "floors": {"genres=Horror": 9}, "shares": {"brand=brand1": 0.3}}
    texts = {name: [f"{key}={amount}" for key, amount in rule.items()] for name, rule in rules.items()}
    dials = {"variety": 0.3, "reach": 0.3, "reach_by": "brand"}
    reply = ask(shared, "u1", **texts, **dials, explain=True)
    same(reply["items"], model.recommend("u1", **rules, **dials, explain=True), "source")
    assert reply.get("notes") is None
    assert "floor" in {row["source"] for row in reply["items"]}
    body = {
        "candidates": [{"item": "i1", "score": 2}, {"item": "i3", "score": 1}],
        "n": 2,
        "floors": {"genres=Horror": 2},
    }
    assert ok(shared.post("/v1/rerank", json=body))["notes"] == [
        "the floor 'genres=Horror' is not met in the list"
    ]


@pytest.mark.parametrize(
    ("python", "texts"),
    [
        ({"boost": {"price>15": 5e-05}}, {"boost": ["price>15=5e-05"]}),
        ({"caps": {"brand": 1}}, {"cap": ["brand=1"]}),
        ({"floors": {"genres=Horror": 3}}, {"floors": ["genres=Horror:3"]}),
        ({"where": {"brand": ["brand1", "brand2"]}}, {"where": ["brand=brand1|brand2"]}),
        ({"where": "price<20", "pin": "i7"}, {"where": ["price<20"], "pin": ["i7"]}),
    ],
)
def test_a_body_takes_a_rule_in_its_python_form_or_as_text(shared, model, python, texts):
    candidates = [{"item": f"i{k}", "score": -k} for k in range(60)]
    expected = model.rerank([row | {"user": "v"} for row in candidates], n=5, **python)["item"].to_pylist()
    for rules in (python, texts):
        reply = ok(shared.post("/v1/rerank", json={"candidates": candidates, "n": 5} | rules))
        assert [row["item"] for row in reply["items"]] == expected
    same(ask(shared, "u1", **texts)["items"], model.recommend("u1", **python))


@pytest.mark.parametrize("tabled_items", [50, 500])
def test_sameness_of_a_cluster_s_file_that_holds_only_cosines(planted, tmp_path, monkeypatch, tabled_items):
    """The first release's Spark fit wrote such files."""
    monkeypatch.setattr("broaden.similarity.space.TABLE_LIMIT", tabled_items)
    local = broaden.fit(planted.drop_columns("time"), "ease", similarity="cosine")
    local.save(tmp_path / "local")
    data, calibration = local.data, local._fitted.calibration
    alike, totals = calibration.similarity, Totals.of(data.histories, data.feedback)
    bare = replace(data, users=data.users.empty(), histories=data.histories.span(0, 0), totals=totals)
    alike = replace(alike, data=bare, given_space=alike.space, given_clusters=alike.clusters)
    broaden.Model(replace(local._fitted, calibration=replace(calibration, similarity=alike))).save(
        tmp_path / "cluster"
    )

    def sameness(name):
        queries = [{"history": f"i{k}", "variety": k % 2, "n": 8, "explain": True} for k in range(30)]
        with in_process(tmp_path / name, tmp_path / "events.db") as client:
            return [ask(client, **query)["measures"]["sameness"] for query in queries]

    assert np.corrcoef(sameness("cluster"), sameness("local"))[0, 1] > 0.9
