"""Who is refused, and what is too much."""

import json

import pytest
from support.serving import in_process, ok, refusal

from broaden.cli import main
from broaden.service import messages

JSON = {"content-type": "application/json"}
EVENT = {"user": "v", "item": "i1"}


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("n=201", "n: Input should be less than or equal to 200"),
        ("n=0", "n: "),
        ("page=51", "page: "),
        ("pool=10001", "pool: "),
        ("variety=1.5", "variety: "),
        ("reach=nan", "reach: "),
        ("method=best", "unknown method 'best'"),
        ("varity=0.5", "did you mean 'variety'"),
        ("user_id=u1", "did you mean 'user'"),
        ("limit=5", "did you mean 'n'"),
        ("n=5&topK=3", "did you mean 'n'"),
        ("diversity=0.5", "did you mean 'variety'"),
        ("Genres=Drama", "where=genres=VALUE"),
        ("max_price=20", "where=price=VALUE"),
        ("price<20", "where=price=VALUE"),
        ("boost=i1", "a boost looks like CONDITION=AMOUNT"),
        ("&".join(f"x{k}=1" for k in range(201)), "more than 200 unknown names"),
        ("user=u1&user=u2", "given twice"),
        ("user=" + "x" * 201, "user: it is longer than 200"),
        ("where=colour=red", "no column 'colour'"),
        ("cap=brand", "a cap looks like"),
        ("allow=", "missing id"),
        ("pin=nothing", "cannot pin"),
        ("&".join(["exclude=1"] * 1001), "exclude: "),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_query_names_its_cause(shared, query, cause):
    assert cause in refusal(shared.get(f"/v1/recommendations?{query}"))


@pytest.mark.parametrize(
    ("method", "path", "body", "name"),
    [
        ("POST", "events", [EVENT | {"event_type": "dislike"}], "event_type"),
        ("POST", "events", [EVENT, EVENT | {"Action": "dislike"}], "Action"),
        ("POST", "events", [EVENT | {"stars": 1}], "stars"),
        ("POST", "events", [EVENT | {"timestamp": 1.7e9}], "timestamp"),
        ("POST", "events", [EVENT | {"qty": 3}], "quantity"),
        ("POST", "events", [EVENT | {f"x{k}": 1 for k in range(30)} | {"ratng": 1}], "ratng"),
        ("POST", "rerank", {"candidates": [{"item": 1, "score": 1, "embedding": [1, 0]}]}, "embedding"),
        ("POST", "rerank", {"candidates": [{"item": 1, "score": 1, "brand": "a"}]}, "brand"),
        ("POST", "rerank?variety=0.5", {"candidates": []}, "variety"),
        ("POST", "availability", {"out_of_stock": ["i1"]}, "out_of_stock"),
        ("PUT", "users/v/dials", {"variety": 0.5, "n": 5}, "n"),
        ("GET", "similar?item=i1&candidates=i2", None, "candidates"),
        ("GET", "search?query=drama", None, "query"),
    ],
)
def test_a_name_that_looks_meant_for_us_is_refused(shared, method, path, body, name):
    assert repr(name) in refusal(shared.request(method, f"/v1/{path}", json=body))
    assert ok(shared.get("/v1/users/v"))["seen"] == 0


def test_other_names_are_accepted_and_reported(client):
    tracked = EVENT | {"event": "click", "type": "track", "duration": 3, "page": "/", "price": 5}
    receipt = ok(client.post("/v1/events?source=app", json=[tracked, tracked]))
    assert (receipt["accepted"], receipt["ignored"]) == (2, ["source", "type", "duration", "page", "price"])
    assert ok(client.get("/v1/recommendations?utm_source=a&_=1"))["ignored"] == ["utm_source", "_"]
    body = {"candidates": [{"item": "i1", "score": 1, "ranker": "a"}], "trace": "b"}
    assert ok(client.post("/v1/rerank", json=body))["ignored"] == ["trace", "ranker"]
    assert "ignored" not in ok(client.get("/v1/recommendations"))


def test_limits_on_size(shared):
    assert "longer than" in refusal(shared.get("/v1/search?q=" + "x" * messages.MAX_QUERY), 414)
    assert "1000" in refusal(shared.post("/v1/events", json=[EVENT] * 1001))
    candidates = [{"item": k, "score": k} for k in range(messages.MAX_POOL + 1)]
    assert "10000" in refusal(shared.post("/v1/rerank", json={"candidates": candidates}))
    large = b" " * (messages.MAX_BODY + 1)
    for body in (large, iter([large[:10], large[10:]])):
        assert shared.post("/v1/events", content=body, headers=JSON).status_code == 413


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"\xff\xfe\xfd",
        b"[" * 100_000,
        b'[{"user": "v", "item": "i1", "rating": NaN}]',
        b'[{"user": "\\ud800", "item": "i1"}]',
        b'[{"user": "v", "item": "i1", "time": 1e300}]',
        b'[{"user": true, "item": ["i1"]}]',
        b'[{"user": ' + b"9" * 5000 + b', "item": "i1"}]',
    ],
    ids=lambda body: repr(body[:40]),
)
def test_a_broken_body(shared, body):
    response = shared.post("/v1/events", content=body, headers=JSON)
    assert response.status_code in (400, 422) and isinstance(response.json()["detail"], str)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://shop.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"host": "shop.example", "sec-fetch-site": "same-origin"}, 403),
        ({"content-type": "text/plain"}, 415),
    ],
)
def test_another_sites_page_is_refused(shared, headers, status):
    response = shared.post("/v1/events", content=json.dumps([EVENT]), headers=JSON | headers)
    assert response.status_code == status and "access-control-allow-origin" not in response.headers
    assert ok(shared.get("/v1/users/v", headers={"origin": "http://localhost"}))["seen"] == 0


def test_the_key(model_file, tmp_path):
    with in_process(model_file, tmp_path / "events.db", api_key="sesame") as client:
        for path in ("/v1/recommendations", "/v1/model", "/metrics"):
            for headers in ({}, {"authorization": "Bearer wrong"}, {"x-api-key": ""}):
                assert "API key" in refusal(client.get(path, headers=headers), 401)
            for headers in (
                {"authorization": "Bearer sesame"},
                {"x-api-key": "sesame", "host": "shop.example"},
            ):
                assert client.get(path, headers=headers).status_code == 200
        assert all(client.get(path).status_code == 200 for path in ("/", "/healthz", "/readyz", "/docs"))
        assert ok(client.get("/openapi.json"))["paths"]["/v1/events"]["post"]["security"] == [{"key": []}]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--host", "0.0.0.0"], "BROADEN_API_KEY"),
        (["--host", "", "--api-key", ""], "BROADEN_API_KEY"),
        (["--arm", "wide:varity=1"], "arm 'wide': unknown setting 'varity'"),
        (["--arm", "variety=1"], "an arm looks like"),
        (["--arm", "long:n=500"], "arm 'long': n: Input should be less than or equal to 200"),
        (["--arm", "wide:variety=2"], "arm 'wide': variety must be"),
        (["--arm", "a", "--arm", "a"], "same name"),
        (["--events", "mysql://shop/events"], "SQLite file or a postgresql"),
    ],
)
def test_the_command_refuses_before_it_listens(model_file, monkeypatch, capsys, arguments, cause):
    monkeypatch.delenv("BROADEN_API_KEY", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    assert main(["serve", str(model_file), *arguments]) == 2
    assert cause in capsys.readouterr().err


def test_without_the_extra(model_file, monkeypatch, capsys):
    monkeypatch.setattr("broaden.store.find_spec", lambda name: None)
    assert main(["serve", str(model_file)]) == 2
    assert "pip install '.[serve]'" in capsys.readouterr().err
