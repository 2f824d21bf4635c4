"""Schemathesis on our own OpenAPI document: no request gives a 500, and replies are as it says."""

import random
import subprocess
import sys

import pytest
from support.serving import as_process, ok

from broaden.variety import METHODS

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis(model_file, tmp_path):
    pytest.importorskip("schemathesis")
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.item" = "i1"\n')
    with as_process("serve", model_file, "--events", tmp_path / "events.db") as client:
        command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
        options = ["--checks", CHECKS, "--max-examples", "25", "--seed", "1", "--phases", "coverage,fuzzing"]
        url = str(client.base_url.join("/openapi.json"))
        done = subprocess.run([*command, url, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_references_own_examples_are_accepted(client):
    document, tried = ok(client.get("/openapi.json")), 0
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if body := operation.get("requestBody"):
                [example] = body["content"]["application/json"]["schema"]["examples"]
                example = example | {"item": "i1"} if path == "/v1/similar" else example  # it must exist
                assert "ignored" not in ok(client.request(method, path.format(user="v"), json=example))
                tried += 1
    assert tried >= 4


def test_odd_mixtures_of_sound_values(shared):
    """Generated text seldom names a real item or column, so it seldom gets as far as the pipeline."""
    ids = ["i0", "i1", "i7", "i209", "stranger"]
    choices = {
        "user": ["u1", "stranger"],
        "n": [1, 3, 200],
        "page": [2, 50],
        "variety": [1e-300, 0.5, 1],
        "reach": [1e-300, 0.5, 1],
        "method": list(METHODS),
        "reach_method": ["popularity"],
        "where": [["price<0"], ["price>=nan"], ["genres=Drama|Horror"], ["title<3"]],
        "cap": [["genres=0"], ["brand=1", "genres=2"], ["price=1"], ["title=" + "9" * 30], ["brand=²"]],
        "min_score": [-1e30, 0, 1e30],
        "pool": [1, 10_000],
        "bound": [1, 10_000],
        "seed": [2**63 - 1],
        "weight": [0, 1e6],
        "key": ["price", "-price", "title", "-"],
        "cluster_cap": [1],
        "rank_threshold": [0, 1e30],
    }
    choices |= {name: [ids[:1], ids[:4], ids[4:], ids] for name in ("allow", "exclude", "pin", "history")}
    choices |= {name: [True, False] for name in ("explain", "repeats", "fallback")}
    rng, answered = random.Random(0), 0
    for _ in range(200):
        query = {name: rng.choice(choices[name]) for name in rng.sample(list(choices), rng.randint(1, 7))}
        scored = [
            {"item": item, "score": rng.choice([0, -1e30, 1e30, 1])} for item in ids[rng.randint(0, 5) :]
        ]
        for response in (
            shared.get("/v1/recommendations", params=query),
            shared.get("/v1/similar", params=query | {"item": rng.choice(ids[:4])}),
            shared.post("/v1/rerank", json=query | {"candidates": scored}),
        ):
            assert response.status_code in (200, 422), query
            rows = response.json().get("items", [])
            assert len({row["item"] for row in rows}) == len(rows), query
            assert all(isinstance(row["score"], float) for row in rows), query
            answered += response.status_code == 200
    assert answered > 300
